// Package initconfig writes a first config for the Flux releases, Argo CD
// applications and Helm releases in a cluster.
package initconfig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/helmrecord"
	"github.com/crdsync/crdsync/internal/kube"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/internal/shipped"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/source"
)

const releasesAtOnce = 8

// entry is a release, and the source for it.
type entry struct {
	release marks.Claim
	source  config.Source
	// crds are those that it ships.
	crds []string
	// doubts say, by name, why a live CRD cannot be shown to be the release's.
	doubts map[string]string
	// taken are the CRDs that another source has, and doubted those that none may adopt unasked.
	taken, doubted []leftOut
	// obstacle, if set, says why the source is commented out.
	obstacle string
	// managed is set if the source exists already.
	managed *inventory.Inventory
}

// survey is what a cluster runs.
type survey struct {
	cfg         *config.Config
	loader      *source.Loader
	reader      *kube.Reader
	kubeVersion string
	live        map[string]metav1.Object
	records     *helmrecord.Store
	inventories *inventory.Store
	// fluxReleases holds the HelmRelease of each Helm release that Flux made, both as NAMESPACE/NAME.
	fluxReleases map[string]string

	entries []*entry
	// gaps say what could not be looked at.
	gaps []string
}

// Write prints the config, with cfg's namespace. It changes nothing in the cluster.
func Write(ctx context.Context, out io.Writer, restConfig *rest.Config, loader *source.Loader, cfg *config.Config) error {
	s := &survey{cfg: cfg, loader: loader, reader: kube.NewReader(func() (*rest.Config, error) { return restConfig, nil })}
	if err := s.look(ctx, restConfig); err != nil {
		return fmt.Errorf("reaching the cluster: %w; check the kubeconfig and its context", err)
	}
	var group errgroup.Group
	group.SetLimit(releasesAtOnce)
	examine := func(release marks.Claim, src config.Source, work func(context.Context, *entry)) {
		e := &entry{release: release, source: src, doubts: map[string]string{}}
		s.entries = append(s.entries, e)
		group.Go(func() error {
			limited, cancel := context.WithTimeout(ctx, cfg.Timeout)
			defer cancel()
			work(limited, e)
			return nil
		})
	}
	inventories, _, err := s.inventories.List(ctx)
	if err != nil {
		s.gaps = append(s.gaps, err.Error())
	}
	for _, inv := range inventories {
		examine(marks.Claim{Kind: byCrdsync, Name: inv.Owner.Source}, cfg.NewSource(), func(ctx context.Context, e *entry) { s.examineManaged(ctx, e, inv) })
	}
	flux, argo := cfg.NewSource(), cfg.NewSource()
	flux.Name, flux.Follow = "flux", &config.Follow{HelmRelease: "*/*"}
	argo.Name, argo.Follow = "argo", &config.Follow{Application: "*/*"}
	for _, member := range loader.Expand(ctx, []config.Source{flux, argo}) {
		switch {
		case member.Err != nil:
			s.gaps = append(s.gaps, member.Err.Error())
		case member.Follow.HelmRelease != "":
			examine(marks.Claim{Kind: marks.ByFluxHelmRelease, Name: member.Follow.HelmRelease}, member.Source, s.examineFollowed)
		default:
			examine(marks.Claim{Kind: marks.ByArgoApplication, Name: member.Follow.Application}, member.Source, s.examineFollowed)
		}
	}
	for _, release := range s.helmReleases(ctx) {
		claim := marks.Claim{Kind: marks.ByHelmRelease, Name: release.Namespace + "/" + release.Name}
		examine(claim, cfg.NewSource(), func(ctx context.Context, e *entry) { s.examineStored(ctx, e, release) })
	}
	if err := errors.Join(group.Wait(), context.Cause(ctx)); err != nil {
		return err
	}
	s.mergeManaged()
	s.assignNames()
	s.assignCRDs()
	_, err = io.WriteString(out, s.text())
	return err
}

func (s *survey) look(ctx context.Context, restConfig *rest.Config) error {
	discovery, err := kube.NewDiscovery(restConfig)
	if err != nil {
		return err
	}
	if s.kubeVersion, err = discovery.ServerVersion(ctx); err != nil {
		return err
	}
	client, err := metadata.NewForConfig(restConfig)
	if err != nil {
		return err
	}
	crds, err := client.Resource(crdspec.Resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	s.live = map[string]metav1.Object{}
	for _, crd := range crds.Items {
		s.live[crd.Name] = &crd
	}
	s.fluxReleases = s.releasesOfFlux(ctx)
	if s.records, err = helmrecord.NewStore(restConfig); err != nil {
		return err
	}
	s.inventories, err = inventory.NewStore(restConfig, s.cfg.Namespace)
	return err
}

func (s *survey) examineFollowed(ctx context.Context, e *entry) {
	switch bundle, err := s.render(ctx, e.source); {
	case errors.Is(err, source.ErrNoCRDs):
	case err != nil:
		e.obstacle = err.Error()
	default:
		e.crds = namesIn(bundle)
		for _, crd := range bundle.CRDs {
			s.weigh(ctx, e, shippedCopy{name: crd.Name, content: s.contentOf(crd), skipped: crd.NeighbourWrites == ""})
		}
	}
}

// examineStored goes by the CRDs that Helm has stored, and by the chart for those of subcharts.
func (s *survey) examineStored(ctx context.Context, e *entry, release *helmRelease) {
	e.source.Name, e.source.ReleaseName, e.source.ReleaseNamespace = release.Name, release.Name, release.Namespace
	e.source.Helm = &config.Helm{Chart: release.Chart.Metadata.Name, Version: release.Chart.Metadata.Version}
	e.crds = slices.Sorted(maps.Keys(release.crds))
	for name, stored := range release.crds {
		s.weigh(ctx, e, shippedCopy{name: name, content: stored})
	}
	for _, crd := range s.findRepository(ctx, e, release) {
		if release.crds[crd.Name] == nil {
			s.weigh(ctx, e, shippedCopy{name: crd.Name, content: s.contentOf(crd)})
		}
	}
}

func (s *survey) contentOf(crd source.CRD) content {
	return func() ([]byte, error) { return s.loader.Open(crd.Digest) }
}

func (s *survey) render(ctx context.Context, src config.Source) (*source.Bundle, error) {
	_, bundle, err := shipped.Finder{Loader: s.loader, KubeVersion: s.kubeVersion}.Render(ctx, src)
	if err == nil && len(bundle.Duplicates) > 0 {
		err = fmt.Errorf("it ships %s twice with different content; exclude that CRD", bundle.Duplicates[0].Name)
	}
	return bundle, err
}

func namesIn(bundle *source.Bundle) (names []string) {
	for _, crd := range bundle.CRDs {
		names = append(names, crd.Name)
	}
	return names
}

func (e *entry) isListed() bool { return len(e.crds) > 0 || e.obstacle != "" }

var notInLabel = regexp.MustCompile(`[^a-z0-9]`)

// assignNames names a source after its release, and after its namespace too if that is not enough.
func (s *survey) assignNames() {
	const room = 58 // A DNS label, less a number.
	listed := slices.DeleteFunc(slices.Clone(s.entries), func(e *entry) bool { return !e.isListed() })
	taken := sets.New[string]()
	for _, e := range listed {
		if e.managed != nil {
			e.source.Name = e.managed.Owner.Source
			taken.Insert(e.source.Name)
		}
	}
	for _, e := range listed {
		if e.managed != nil {
			continue
		}
		name := path.Base(e.release.Name)
		if slices.ContainsFunc(listed, func(o *entry) bool { return path.Base(o.release.Name) == name && o.release.Name != e.release.Name }) {
			name = e.release.Name
		}
		name = strings.Trim(notInLabel.ReplaceAllString(name[:min(len(name), room)], "-"), "-")
		e.source.Name = name
		for n := 2; taken.Has(e.source.Name); n++ {
			e.source.Name = fmt.Sprintf("%s-%d", name, n)
		}
		taken.Insert(e.source.Name)
	}
}
