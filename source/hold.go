package source

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/source/internal/follow"
)

// HelmRelease is a Flux HelmRelease that deploys to this cluster.
type HelmRelease struct {
	// Object names the HelmRelease itself, Release the Helm release, and Records where Helm stores that.
	Object, Release, Records types.NamespacedName
}

// HelmReleases returns those that a source's follow matches.
func (l *Loader) HelmReleases(ctx context.Context, src config.Source) (releases []HelmRelease, err error) {
	if src.Follow == nil || src.Follow.HelmRelease == "" {
		return nil, nil
	}
	reader, _, err := l.followReader(ctx, src)
	if err != nil {
		return nil, err
	}
	found, err := reader.Names(ctx, follow.RefOf(src.Follow), src.Follow.Selector)
	for _, names := range found {
		releases = append(releases, HelmRelease(names))
	}
	return releases, err
}

// noteOwnRelease sets CoWriter for a held source that does not follow. Its own values are all that is known of the release's.
func noteOwnRelease(bundle *Bundle, s settings) {
	if bundle.ChartVersion == "" {
		return
	}
	for i, crd := range bundle.CRDs {
		bundle.CRDs[i].CoWriter = &inventory.CoWriter{HelmRelease: s.ReleaseNamespace + "/" + s.ReleaseName, Templated: !slices.Contains(bundle.Static, crd.Name)}
	}
}

// noteFollowedRelease sets CoWriter on the CRDs that the followed release writes too.
func (l *Loader) noteFollowedRelease(ctx context.Context, f *followed, crds []CRD, kubeVersion string) {
	n := neighbour{l, f.release, kubeVersion}
	for _, part := range f.parts {
		theirs, err := n.deploys(ctx, part, part.theirs.resolved.settings)
		if err != nil {
			// The source's values may be just what makes the chart render here.
			theirs, _ = n.deploys(ctx, part, part.ours.resolved.settings)
		}
		for i, crd := range crds {
			switch templated := theirs.templated.Has(crd.Name); {
			case !templated && !theirs.static.Has(crd.Name) && !theirs.manifests.Has(crd.Name):
			case f.release.Kind == follow.Application:
				crds[i].CoWriter = &inventory.CoWriter{WatchesDrift: true}
			default:
				crds[i].CoWriter = &inventory.CoWriter{HelmRelease: part.Namespace + "/" + part.ReleaseName, Templated: templated, WatchesDrift: templated && part.WatchesDrift}
			}
		}
	}
}
