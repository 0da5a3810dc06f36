package rbac

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/source"
)

// Survey renders sources to learn which CRDs they have.
type Survey struct {
	Loader      *source.Loader
	KubeVersion string
	// Inventories add the CRDs that a source no longer ships and has yet to prune.
	Inventories []*inventory.Inventory
	// Warn is told what the rights may lack.
	Warn func(error)
}

// AddTo adds all that the sources need.
func (s Survey) AddTo(ctx context.Context, rights *Rights, sources []config.Source) error {
	// Before expanding, so that a glob's rights cover the releases that come later.
	for _, src := range sources {
		reads, complete := s.Loader.Reads(ctx, src)
		if rights.AddSource(src, reads); !complete {
			s.Warn(fmt.Errorf("%s: a followed release could not be read, so the Secrets and ConfigMaps that it names are not covered", src.Name))
		}
	}
	for _, member := range s.Loader.Expand(ctx, sources) {
		if member.NotFollowed != "" {
			s.Warn(errors.New(member.NotFollowed))
			continue
		}
		names, err := s.shipped(ctx, member)
		switch {
		case err == nil:
		case ctx.Err() == nil && mayNotRenderYet(member.Source):
			s.Warn(fmt.Errorf("%s: its CRDs are covered only as far as its inventory lists them: %w", member.Name, err))
		default:
			return fmt.Errorf("%s: %w", member.Name, err)
		}
		for _, name := range append(names, s.recorded(member.Source)...) {
			if err := rights.AddCRD(member.Source, name); err != nil {
				return fmt.Errorf("%s: %w", member.Name, err)
			}
		}
	}
	return nil
}

// mayNotRenderYet is true of a source that waits for something in the cluster.
// Roles are often applied before that is there.
func mayNotRenderYet(src config.Source) bool {
	return src.Suspend || src.Follow != nil || src.Auth != nil && src.Auth.Secret != ""
}

func (s Survey) shipped(ctx context.Context, member source.Member) ([]string, error) {
	if member.Err != nil {
		return nil, member.Err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, member.Timeout, fmt.Errorf("timed out after %s; raise timeout", member.Timeout))
	defer cancel()
	var bundle *source.Bundle
	revision, err := s.Loader.Resolve(ctx, member.Source)
	if err == nil {
		bundle, err = s.Loader.Render(ctx, revision, s.KubeVersion)
	}
	if member.Pattern != "" && (errors.Is(err, source.ErrNoCRDs) || errors.Is(err, source.ErrUnfollowable)) {
		return nil, nil // A sync skips this match too.
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	var names []string
	for _, crd := range bundle.CRDs {
		names = append(names, crd.Name)
	}
	return names, nil
}

// recorded leaves out what is filtered out, which crdsync never checks or prunes.
func (s Survey) recorded(src config.Source) []string {
	at := slices.IndexFunc(s.Inventories, func(inv *inventory.Inventory) bool { return inv.Owner.Source == src.Name })
	if at < 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Inventories[at].CRDs)), func(name string) bool { return !src.Selects(name) })
}
