package sync

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/prune"
)

// departed returns the CRDs that the source owned, and no longer ships.
func (r *run) departed() []string {
	if r.inv == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.inv.CRDs)), r.target.Ships)
}

// markDepartures starts the clock for CRDs that have just left, and counts them
// before any guard has spoken.
func (r *run) markDepartures() {
	revision := r.target.revision.ID
	var cohort []string
	for _, name := range r.departed() {
		entry := r.inv.CRDs[name]
		switch {
		case !r.src.Selects(name):
			entry.Departure = nil
		case entry.Departure == nil:
			entry.Departure = &inventory.Departure{Time: time.Now().UTC().Truncate(time.Second), Revision: revision}
			fallthrough
		case entry.Departure.Revision == revision:
			cohort = append(cohort, name)
		}
		r.inv.CRDs[name] = entry
	}
	for _, name := range cohort {
		departure := r.inv.CRDs[name].Departure
		departure.Count = max(departure.Count, len(cohort))
	}
}

// settleDeparted prunes or retains each CRD that left the source.
func (r *run) settleDeparted(ctx context.Context) error {
	for name, entry := range r.inv.CRDs {
		if r.target.Ships(name) && entry.Departure != nil {
			entry.Departure = nil
			r.inv.CRDs[name] = entry
		}
	}
	if err := r.restoreDeleteGuard(ctx); err != nil {
		return err
	}
	ready := r.result.State == report.Ready || r.result.State == report.OutOfSync
	if r.planOnly && ready {
		r.markDepartures()
	}
	for _, name := range r.departed() {
		if err := r.settle(ctx, name, ready && !r.src.Observe && !r.held); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) settle(ctx context.Context, name string, ready bool) error {
	live := r.live[name]
	// The list may be older than a move in this very run. A watch brings such news by itself.
	if r.otherShipper(name) != nil && r.opts.WatchedCRDs == nil {
		var err error
		if live, err = r.client.GetMetadata(ctx, name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if live == nil || live.DeletionTimestamp != nil {
		r.forget(name, ready)
		return nil
	}
	if owner, marked := inventory.OwnerOf(live); marked && owner != r.inv.Owner {
		r.forget(name, ready)
		r.retain(name, fmt.Sprintf("another source, %q, has it", owner.Source))
		return nil
	}
	candidate := &prune.Candidate{
		Client: r.client, Refusals: &r.refusals, Source: r.src, Owner: r.inv.Owner, Live: live, Entry: r.inv.CRDs[name], Now: time.Now(),
		Ready: ready, Recorded: r.inv.Intact && !r.unrecorded.Has(name), OtherClaim: r.otherClaim,
	}
	held := prune.Hold(ctx, candidate)
	if held == "" && !r.planOnly {
		// Unless the revision is recorded first, a repair after a kill would bring the
		// CRD back. So may a later sync have done.
		err := r.store.Save(ctx, r.inv)
		if err == nil {
			err = r.store.Verify(ctx, r.inv)
		}
		if err == nil {
			held, err = prune.Delete(ctx, candidate)
		}
		if err != nil {
			return err
		}
	}
	if held != "" {
		r.retain(name, held)
		return nil
	}
	r.result.CRDs = append(r.result.CRDs, report.CRD{Name: name, Action: report.Prune})
	if r.planOnly {
		r.result.State = report.OutOfSync
		return nil
	}
	r.wrote = true
	r.forget(name, ready)
	r.tell(Progress{Source: r.src.Name, Stage: Pruning, CRD: name})
	return nil
}

// forget drops an entry, unless the Ready revision may still need it for a repair.
func (r *run) forget(name string, ready bool) {
	if ready || r.inv.CRDs[name].Digest == "" {
		delete(r.inv.CRDs, name)
	}
}

func (r *run) retain(name, reason string) {
	r.result.CRDs = append(r.result.CRDs, report.CRD{Name: name, Action: report.Retain})
	r.result.Findings = append(r.result.Findings, check.Finding(report.Retained, name, "The CRD is not in this revision, and stays: %s.", reason))
}

// restoreDeleteGuard cleans up after a run that was killed in the middle of a delete.
func (r *run) restoreDeleteGuard(ctx context.Context) error {
	for name := range r.inv.CRDs {
		if live := r.live[name]; live != nil && !r.readOnly() && prune.GuardLifted(live) {
			if err := prune.RestoreGuard(ctx, r.client, name); err != nil {
				return err
			}
		}
	}
	return nil
}
