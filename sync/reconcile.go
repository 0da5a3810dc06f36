package sync

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/merge"
)

// Turn says how far Reconcile may go with a new revision.
type Turn int

const (
	// Write lets it be written: every earlier wave is Ready.
	Write Turn = iota
	// Hold has it planned and reported as Waiting: an earlier wave is not Ready.
	Hold
	// RepairOnly leaves it for later, and the source's state as it is. Only the
	// result's Error counts: it says why drift is left.
	RepairOnly
)

// Reconcile syncs one polled source, and repairs drift from its last Ready
// revision when the target is that revision, or cannot be written. peers is
// every source of the config in the file's order, the target included.
//
// overtaken means that another sync has been at work since the poll. The result
// is then void, and the source has to be polled again.
func (s *Syncer) Reconcile(ctx context.Context, target *Target, peers []*Target, turn Turn) (result report.Source, overtaken bool) {
	r := &run{Syncer: s, src: target.src, target: target, peers: peers}
	result = r.reconcile(ctx, turn)
	return result, r.overtaken
}

func (r *run) reconcile(ctx context.Context, turn Turn) report.Source {
	var err error
	if r.live, err = r.liveCRDs(ctx); err != nil {
		return report.Source{Name: r.src.Name, State: report.Failed, Error: err.Error()}
	}
	syncable := r.open(ctx)
	if r.inv == nil {
		return r.result
	}
	r.repairing = syncable && !r.src.Observe && isCurrent(r.inv, r.target.revision)
	if turn == RepairOnly && !r.repairing && !r.src.Suspend {
		return r.repairOnly(ctx)
	}

	if syncable {
		r.held = turn == Hold && !r.repairing
		r.attempt(ctx)
	}
	if !r.repairing && r.result.State != report.Ready {
		r.repairLastReady(ctx)
	}
	r.finish(ctx)
	return r.result
}

func (r *run) repairOnly(ctx context.Context) report.Source {
	r.result = report.Source{Name: r.src.Name}
	r.repairLastReady(ctx)
	outcome := r.result
	if r.wrote {
		r.result = r.inv.Report
		r.record(ctx)
	}
	return outcome
}

// repairLastReady mends drift from the copies in the cache, and adds what it
// could not mend to the result.
func (r *run) repairLastReady(ctx context.Context) {
	if r.overtaken || r.src.Suspend || r.src.Observe || r.inv.Ready.Fingerprint == "" || ctx.Err() != nil {
		return
	}
	ready := &Target{src: r.src, revision: r.inv.Ready, ships: readyCRDs(r.inv), polled: r.target.polled}
	maps.DeleteFunc(ready.ships, func(name string, _ shipped) bool { return r.sharesWith(name) || !r.src.Selects(name) })
	if isPartlyWritten(r.inv) {
		if drifted := r.drifted(ready); len(drifted) > 0 {
			r.addError(fmt.Errorf("drift in %s was not repaired, since a newer revision is partly written", prose.List(drifted, 5)))
		}
		return
	}

	repair := &run{Syncer: r.Syncer, src: r.src, target: ready, peers: r.peers, live: r.live, inv: r.inv, repairing: true, mending: true}
	repair.attempt(ctx)
	r.wrote, r.overtaken = r.wrote || repair.wrote, repair.overtaken
	if repair.result.Error != "" {
		r.addError(fmt.Errorf("drift was not repaired: %s", repair.result.Error))
	}
	for _, f := range repair.result.Findings {
		if f.Blocking && !slices.ContainsFunc(r.result.Findings, func(g report.Finding) bool { return g.CRD == f.CRD && g.Code == f.Code }) {
			r.result.Findings = append(slices.Clip(r.result.Findings), f)
		}
	}
}

// drifted returns the CRDs that someone else changed, as far as metadata tells
// those from the ones that a newer revision reached.
func (r *run) drifted(ready *Target) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(ready.ships)), func(name string) bool {
		return r.live[name] != nil && !merge.VersionsRewritten(r.live[name])
	})
}
