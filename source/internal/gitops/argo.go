package gitops

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/follow"
	"github.com/crdsync/crdsync/source/internal/render/form"
	"github.com/crdsync/crdsync/source/internal/render/helm"
	"github.com/crdsync/crdsync/source/internal/render/kustomize"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// application renders what an Application takes from this repository, for the Applications in that.
func (f *finder) application(ctx context.Context, m *follow.Manifest) work {
	own := slices.DeleteFunc(follow.Uses(m.Object), func(use follow.Use) bool { return !use.IsRendered || !f.folder.WorkTree.Holds(use.Git) })
	return work{[]any{m.Object["spec"], own}, func() (found []*follow.Manifest, err error) {
		if len(own) == 0 {
			return nil, nil
		}
		parts, err := f.reader().Parts(ctx, m.Ref, "")
		if errors.Is(err, follow.ErrElsewhere) {
			return nil, nil // Any Application that it deploys is another Argo CD's.
		}
		if err != nil {
			return nil, notFollowed{err, !errors.As(err, new(notFollowed))}
		}
		for _, part := range parts {
			if part.Origin.WorkTree == "" {
				continue
			}
			more, err := f.render(origin{m.Ref.String(), part.Namespace}, part)
			if found = append(found, more...); err != nil {
				return found, skip("%w", err)
			}
		}
		return found, nil
	}}
}

func (f *finder) render(from origin, part follow.Part) ([]*follow.Manifest, error) {
	dir := fetch.Clean(part.Origin.Git.Path)
	if _, _, err := f.Tree.Resolve(dir); err != nil {
		return nil, err
	}
	switch part.Form.Of(f.Tree, dir) {
	case form.Chart:
		return from.chart(f.Builder.Helm, f.Tree, dir, helm.Release{
			Name: part.ReleaseName, Namespace: part.Namespace, KubeVersion: cmp.Or(part.KubeVersion, f.Builder.KubeVersion), Values: part.Values,
		})
	case form.Kustomization:
		// Argo CD adds its patches to the kustomization just as Flux does.
		var spec map[string]any
		if err := follow.Decode(map[string]any{"patches": append([]kustomize.Patch{}, part.Patches...)}, &spec); err != nil {
			return nil, err
		}
		resources, err := f.build(f.Tree, dir, map[string]any{"spec": spec})
		if err != nil {
			return nil, err
		}
		found, err := from.built(resources, asItIs)
		if part.UnsupportedSetting != "" && slices.ContainsFunc(found, func(m *follow.Manifest) bool { return DeploysMore(m.Object) }) {
			return nil, skip("its %s may change the Applications that it deploys; move that into its kustomization", part.UnsupportedSetting)
		}
		return found, err
	default:
		names, _, err := part.Directory.Select(f.Tree, dir, f.Limits.Files)
		if err != nil {
			return nil, err
		}
		return from.read(f.Tree, names...)
	}
}

// checkout returns the work tree, or a download of any other repository or revision.
func (f *finder) checkout(git *config.Git) (*tree.Tree, error) {
	if f.folder.WorkTree.Holds(git) {
		return f.Tree, nil
	} else if git == nil || git.Version != "" {
		return nil, errors.New("it reads files from a chart, a registry or a range of tags, where crdsync does not look for Applications")
	}
	return f.Builder.FetchGit(git.URL, git.Ref)
}

func (f *finder) files(_ context.Context, from follow.Origin, pattern string) ([]follow.File, error) {
	t, err := f.checkout(from.Git)
	if err != nil {
		return nil, skip("%w", err)
	}
	return follow.FilesIn(t, pattern, f.Limits.Files)
}
