package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/sync/internal/prune"
)

// Prune is the plan for a CRD that left its source.
type Prune struct {
	Name string
	// Retained says why the CRD stays. It is empty if the CRD is to be deleted, or is gone already.
	Retained string
	// Candidate is nil if the CRD is gone or has moved, and so is no longer the source's.
	Candidate *prune.Candidate
}

// PruneInput is what prunes are planned from. They come after the steps, since
// the guards depend on how those ended, and on what other sources have taken.
type PruneInput struct {
	Input
	// Ready says that the source is Ready, and Held that an earlier wave is not.
	Ready, Held bool
	// Rebuilt is the entries that the inventory has from the marks alone.
	Rebuilt sets.Set[string]
}

// Departed returns the CRDs that the source owned, and no longer ships.
func (in Input) Departed() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(in.Inventory.CRDs)), in.Target.Ships)
}

// Prunes puts each departed CRD before the guards.
func (p *Planner) Prunes(ctx context.Context, in PruneInput) ([]Prune, error) {
	var prunes []Prune
	for _, name := range in.Departed() {
		live, planned := in.Live[name], Prune{Name: name}
		// The list may be older than a move that has just happened.
		if in.otherShipper(name) != nil {
			var err error
			if live, err = p.Client.GetMetadata(ctx, name); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
		if live == nil || live.DeletionTimestamp != nil {
			prunes = append(prunes, planned)
			continue
		}
		if owner, marked := inventory.OwnerOf(live); marked && owner != in.Inventory.Owner {
			planned.Retained = fmt.Sprintf("another source, %q, has it", owner.Source)
		} else {
			planned.Candidate = &prune.Candidate{
				Client: p.Client, Refusals: &p.refusals, Source: in.Target.Source, Owner: in.Inventory.Owner,
				Live: live, Entry: in.Inventory.CRDs[name], Now: time.Now(),
				Ready: in.Ready, Held: in.Held, Recorded: in.Inventory.Intact && !in.Rebuilt.Has(name),
				OtherClaim: func(ctx context.Context, crd string) (string, error) { return p.otherClaim(ctx, in.Input, crd) },
			}
			planned.Retained = prune.Hold(ctx, planned.Candidate)
		}
		prunes = append(prunes, planned)
	}
	return prunes, nil
}

// otherClaim names another source that ships a CRD, or another inventory that lists it.
func (p *Planner) otherClaim(ctx context.Context, in Input, name string) (string, error) {
	if peer := in.otherShipper(name); peer != nil {
		return peer.Source.Name, nil
	}
	inventories, unreadable, err := p.Store.List(ctx)
	if err != nil {
		return "", err
	}
	if len(unreadable) > 0 {
		return "", unreadable[0].Err
	}
	for _, other := range inventories {
		_, owns := other.CRDs[name]
		_, shares := other.Shared[name]
		// What a source shares is known better from its render.
		if peer := in.peer(other.Owner.Source); peer != nil && peer.Err == nil {
			shares = false
		}
		if other.Owner != in.Inventory.Owner && (owns || shares) {
			return other.Owner.Source, nil
		}
	}
	return "", nil
}
