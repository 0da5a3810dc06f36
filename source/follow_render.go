package source

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/crdsync/crdsync/source/internal/follow"
)

// renderFollowed renders each part. Where two ship a CRD the later wins, as in Argo CD.
func (l *Loader) renderFollowed(ctx context.Context, f *followed, kubeVersion string) (*Bundle, error) {
	var (
		whole  Bundle
		noCRDs error
		byName = map[string]CRD{}
	)
	for i, part := range f.parts {
		bundle, err := l.Render(ctx, part.ours, cmp.Or(part.KubeVersion, kubeVersion))
		switch err = cmp.Or(err, part.CheckSupported()); {
		case errors.Is(err, ErrNoCRDs):
			if noCRDs == nil || i == f.main {
				noCRDs = err
			}
			continue
		case err != nil:
			return nil, follow.About(f.release, err)
		case i == f.main:
			whole.Version = bundle.Version
		}
		whole.Skipped += bundle.Skipped
		whole.Duplicates, whole.Static = append(whole.Duplicates, bundle.Duplicates...), append(whole.Static, bundle.Static...)
		for _, crd := range bundle.CRDs {
			byName[crd.Name] = crd
		}
	}
	if len(byName) == 0 {
		return nil, follow.About(f.release, noCRDs)
	}
	whole.Version = cmp.Or(whole.Version, f.parts[f.main].ours.Version)
	whole.CRDs = slices.SortedFunc(maps.Values(byName), func(a, b CRD) int { return cmp.Compare(a.Name, b.Name) })
	l.noteNeighbourWrites(ctx, f, whole.CRDs, kubeVersion)
	if err := ctx.Err(); err != nil {
		return nil, follow.About(f.release, err)
	}
	return &whole, nil
}
