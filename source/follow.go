package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/helmvalues"
	"github.com/crdsync/crdsync/source/internal/archive"
	"github.com/crdsync/crdsync/source/internal/cache"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/follow"
	"github.com/crdsync/crdsync/source/internal/gitops"
	"github.com/crdsync/crdsync/source/internal/render"
)

// ErrUnfollowable matches the error of a release for another cluster, or of a
// form that cannot be rendered faithfully. Resolve and Render both return it.
var ErrUnfollowable = follow.ErrUnfollowable

// ErrUnresolved matches the error of a release whose controller has yet to resolve its version.
var ErrUnresolved = follow.ErrUnresolved

// ErrGone matches the error of a release that does not exist, or is being deleted.
var ErrGone = follow.ErrGone

// followed is a resolved release. The controller that deploys it, Flux or Argo CD,
// is called the neighbour.
type followed struct {
	release follow.Ref
	parts   []followedPart
	// main is the index of the part that gives the release its version.
	main      int
	fromFiles bool
}

type followedPart struct {
	follow.Part
	// ours is rendered with the source's settings on top of the release's.
	// theirs is rendered with the release's alone, as Flux or Argo CD would.
	ours, theirs *Revision
	// base has no settings. Trial renders start from it.
	base *Revision
}

// followReader also returns what a follow.path has that cannot be followed.
func (l *Loader) followReader(ctx context.Context, src config.Source) (follow.Reader, []gitops.NotFollowed, error) {
	f := src.Follow
	reader := follow.Reader{Objects: tracedCluster{l.opts.Cluster}, Artifact: f.Artifact, Destinations: follow.Destinations{Names: f.Destinations.List(), Only: f.OnlyDestinations}}
	switch {
	case f.Path != "":
		found, err := l.repositoryOf(ctx, src)
		if err != nil {
			return reader, nil, err
		}
		reader.Objects, reader.Folder = found.Folder, found.Folder
		return reader, found.notFollowed, nil
	case l.opts.Cluster == nil:
		return reader, nil, errors.New("follow needs a cluster; give a kubeconfig, or read the manifests with follow.path")
	}
	return reader, nil, nil
}

func (l *Loader) resolveFollowed(ctx context.Context, src config.Source) (*Revision, error) {
	release := follow.RefOf(src.Follow)
	if release.IsGlob() {
		return nil, fmt.Errorf("%s is a glob, which has no revision of its own; resolve its members", release)
	}
	reader, notFollowed, err := l.followReader(ctx, src)
	if err != nil {
		return nil, err
	}
	own, err := l.targetOf(ctx, src)
	if err != nil {
		return nil, err
	}
	origins := &origins{Loader: l, own: own, hasAuth: src.Auth != nil, loginOnlyIfAsked: release.Kind == follow.Application, resolved: map[string]*Revision{}}
	reader.Files = origins.files
	parts, err := reader.Parts(ctx, release, src.Follow.Selector)
	if errors.Is(err, ErrGone) {
		return nil, withNotFollowed(err, notFollowed)
	} else if err != nil {
		return nil, err
	}
	own.settings.SwitchOn = src.Follow.SwitchOnCRDs
	f := &followed{release: release, fromFiles: reader.Folder != nil, main: max(slices.IndexFunc(parts, func(p follow.Part) bool { return p.Directory == nil }), 0)}
	for _, part := range parts {
		if keysFor(part.Origin, own.verify, false) != nil {
			part.VerifiedBy = ""
		}
		content, err := origins.resolve(ctx, part.Origin, true, part.ValuesFiles...)
		if err == nil {
			err = f.add(content, part, src.ReleaseName, own.settings)
		}
		if err != nil {
			return nil, follow.About(release, err)
		}
	}
	return f.revision(), nil
}

func (f *followed) add(content *Revision, part follow.Part, releaseName string, own settings) error {
	fetched, trimmed := content.resolved.content, *content.resolved.content
	trimmed.Fetch = func(ctx context.Context, into archive.Folder) (fetch.Tree, error) {
		tree, err := fetched.Fetch(ctx, into)
		if err != nil {
			return tree, err
		}
		return tree, part.Trim(tree, content.resolved.env.Limits.Files)
	}
	base := *content
	// A digest of the inputs is in the inventory. The Secrets' UIDs salt it, so
	// that those who may read only that cannot test guesses at a password.
	base.Inputs, base.resolved = fmt.Sprint(content.Inputs, part.Directory, part.Secrets), &resolved{&trimmed, content.resolved.env, settings{}, content.resolved.locator}

	theirs := settings{
		Form: part.Form, ReleaseName: part.ReleaseName, ReleaseNamespace: part.Namespace, Values: part.Values, SecretValues: len(part.Secrets) > 0,
		ChartValuesFiles: part.ValuesFiles, IgnoreMissingValuesFiles: part.IgnoreMissingValuesFiles,
		PostRenderers: part.PostRenderers, Include: own.Include, Exclude: own.Exclude, RemoteBases: own.RemoteBases,
	}
	ours := theirs
	ours.ReleaseName, ours.Values, ours.Patches = cmp.Or(releaseName, part.ReleaseName), helmvalues.Merge(part.Values, own.Values), own.Patches
	ours.Unknown, ours.SwitchOn = part.Unknown(own.Values), own.SwitchOn
	// A config that sets the default namespace looks the same as one that sets none.
	if own.ReleaseNamespace != defaultReleaseNamespace {
		ours.ReleaseNamespace = own.ReleaseNamespace
	}
	asOurs, errOurs := base.with(ours)
	asTheirs, errTheirs := base.with(theirs)
	f.parts = append(f.parts, followedPart{Part: part, ours: asOurs, theirs: asTheirs, base: &base})
	return cmp.Or(errOurs, errTheirs)
}

// with returns the same content under other settings.
func (r *Revision) with(s settings) (*Revision, error) {
	inputs, err := json.Marshal(s)
	if err != nil {
		return nil, errors.New("values hold something that is not JSON, such as a number that is not finite")
	}
	other := *r
	other.Inputs, other.resolved = cache.Digest(append(inputs, r.Inputs...)), &resolved{r.resolved.content, r.resolved.env, s, r.resolved.locator}
	return &other, nil
}

// revision changes whenever a part does, or anything that decides what the neighbour writes.
func (f *followed) revision() *Revision {
	main := f.parts[f.main].ours
	ids, inputs := []string{main.ID}, []string{f.release.String()}
	for i, part := range f.parts {
		if i != f.main {
			ids = append(ids, part.ours.ID)
		}
		inputs = append(inputs, part.ours.Locator, part.ours.Inputs, part.theirs.Inputs, part.KubeVersion, part.UnsupportedSetting, fmt.Sprint(part.SkipsCRDs, part.WatchesDrift)+part.VerifiedBy)
	}
	return &Revision{
		Version: main.Version, Locator: main.Locator, ID: strings.Join(ids, ","),
		Inputs: cache.Digest(fmt.Appendf(nil, "%q", inputs)), followed: f,
	}
}

// renderFollowed renders each part. Where two ship a CRD the later wins, as in Argo CD.
func (l *Loader) renderFollowed(ctx context.Context, f *followed, held bool, kubeVersion string) (*Bundle, error) {
	var (
		whole  Bundle
		noCRDs error
		byName = map[string]CRD{}
	)
	for i, part := range f.parts {
		bundle, err := l.Render(ctx, part.ours, cmp.Or(part.KubeVersion, kubeVersion))
		switch err = cmp.Or(err, part.CheckSupported()); {
		case errors.Is(err, ErrNoCRDs):
			if err = f.explainNone(part, err); noCRDs == nil || errors.Is(err, ErrHiddenCRDs) || i == f.main && !errors.Is(noCRDs, ErrHiddenCRDs) {
				noCRDs = err
			}
			continue
		case err != nil:
			return nil, follow.About(f.release, err)
		case i == f.main:
			whole.Version, whole.ChartVersion = bundle.Version, bundle.ChartVersion
		}
		whole.Skipped += bundle.Skipped
		whole.Duplicates, whole.Static = append(whole.Duplicates, bundle.Duplicates...), append(whole.Static, bundle.Static...)
		for _, crd := range bundle.CRDs {
			if part.VerifiedBy != "" {
				crd.NotVerified = fmt.Sprintf("The %s has Flux verify the chart's signature, and crdsync has read the chart without that. "+
					"Give the source its own verify, or follow the release in the cluster.", part.VerifiedBy)
			}
			byName[crd.Name] = crd
		}
	}
	if len(byName) == 0 {
		return nil, follow.About(f.release, noCRDs)
	}
	whole.Version = cmp.Or(whole.Version, f.parts[f.main].ours.Version)
	whole.CRDs = slices.SortedFunc(maps.Values(byName), func(a, b CRD) int { return cmp.Compare(a.Name, b.Name) })
	if held {
		l.noteFollowedRelease(ctx, f, whole.CRDs, kubeVersion)
	} else {
		l.noteNeighbourWrites(ctx, f, whole.CRDs, kubeVersion)
	}
	if err := ctx.Err(); err != nil {
		return nil, follow.About(f.release, err)
	}
	return &whole, nil
}

// hiddenError is an ErrNoCRDs with another message.
type hiddenError string

func (e hiddenError) Error() string { return string(e) }
func (hiddenError) Unwrap() []error { return []error{ErrNoCRDs, ErrHiddenCRDs} }

// explainNone tells of the releases that a part deploys, unless those are followed too: from the cluster, or from the work tree.
func (f *followed) explainNone(part followedPart, err error) error {
	switch none, ok := errors.AsType[*render.NoCRDsError](err); {
	case !ok || none.Hidden != render.InOtherReleases || !f.fromFiles:
	case f.release.Kind == follow.HelmRelease:
		return hiddenError("its chart has no CRDs, but deploys further releases; follow those in the cluster")
	case part.Origin.WorkTree == "":
		return hiddenError("it has no CRDs, but deploys further releases from another repository, branch or tag; " + gitops.AddRemote)
	}
	return err
}
