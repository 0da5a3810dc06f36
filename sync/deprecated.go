package sync

import (
	"context"
	"reflect"
	"sync/atomic"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/progress"
	"github.com/crdsync/crdsync/sync/internal/reconcile"
	"github.com/crdsync/crdsync/sync/internal/target"
	"github.com/crdsync/crdsync/sync/internal/waves"
)

// Target is what a source ships, as of one poll.
//
// Deprecated: Use Syncer.Sync, or package daemon.
type Target struct {
	polled          target.Target
	awaitsLaterWave atomic.Bool
}

// Err says why the source could not be resolved or rendered.
func (t *Target) Err() error { return t.polled.Err }

// IsNew reports whether the revision differed from the Ready one at the poll.
func (t *Target) IsNew() bool { return t.polled.IsNew }

// Fingerprint changes whenever the render may.
func (t *Target) Fingerprint() string { return t.polled.Revision.Fingerprint }

// Ships reports whether the source asks for the named CRD.
func (t *Target) Ships(crd string) bool { return t.polled.Ships(crd) }

// Overlaps reports whether the two sources ship a CRD of the same name.
func (t *Target) Overlaps(other *Target) bool { return t.polled.Overlaps(&other.polled) }

// IsHidden reports whether the target is a glob's match that is not known to ship CRDs.
func (t *Target) IsHidden() bool { return t.polled.Match.Hidden }

// As makes the target that of a member, and returns it.
func (t *Target) As(member source.Member) *Target {
	t.polled = *t.polled.As(member)
	return t
}

// HoldsLaterWaves reports whether the source, in this state, keeps later waves from being written.
func (t *Target) HoldsLaterWaves(state report.State) bool {
	return t.polled.IsActive() && waves.Holds(state, t.awaitsLaterWave.Load())
}

// Turn says how far Reconcile may go with a new revision.
//
// Deprecated: Use Syncer.Sync, or package daemon.
type Turn int

// The turns.
//
// Deprecated: Use Syncer.Sync, or package daemon.
const (
	// Write lets it be written: every earlier wave is Ready.
	Write Turn = iota
	// Hold has it planned and reported as Waiting: an earlier wave is not Ready.
	Hold
	// RepairOnly leaves it for later. Only the result's Error counts: it says why drift is left.
	RepairOnly
)

// Poll resolves a source, and renders it unless its inventory already has the result.
//
// Deprecated: Use Syncer.Sync, or package daemon.
func (s *Syncer) Poll(ctx context.Context, src config.Source) *Target {
	return &Target{polled: *s.reconciler.Poller.Poll(s.withProgress(ctx, src), s.reconciler.NewView(), src)}
}

// Recall returns what a source ships by its inventory alone.
//
// Deprecated: Use Syncer.Sync, or package daemon.
func (s *Syncer) Recall(ctx context.Context, src config.Source) *Target {
	recorded, _ := s.reconciler.Poller.FromInventory(ctx, s.reconciler.NewView(), src)
	return &Target{polled: *recorded}
}

// Reconcile syncs one polled source, or repairs drift from its last Ready revision. peers is
// every source of the config in the file's order, the target included. overtaken means that
// another sync has been at work since the poll, so that the result is void.
//
// Deprecated: Use Syncer.Sync, or package daemon.
func (s *Syncer) Reconcile(ctx context.Context, target *Target, peers []*Target, turn Turn) (result report.Source, overtaken bool) {
	src := target.polled.Source
	req := reconcile.Request{Target: &target.polled, View: s.reconciler.NewView(), Gate: waves.Open}
	for _, peer := range peers {
		req.Peers = append(req.Peers, &peer.polled)
	}
	if last, ok := s.previous.Load(src.Name); ok && reflect.DeepEqual(last.(reconcile.Result).Target.Source, src) {
		req.Previous = last.(reconcile.Result)
	}
	switch ctx = s.withProgress(ctx, src); turn {
	case RepairOnly:
		res := s.reconciler.Repair(ctx, req)
		return res.Report, res.Overtaken
	case Hold:
		req.Gate = waves.Closed
	}
	res := s.reconciler.Finish(ctx, req, s.reconciler.Sync(ctx, req))
	s.previous.Store(src.Name, res)
	target.awaitsLaterWave.Store(res.Awaited.LaterWave)
	return res.Report, res.Overtaken
}

func (s *Syncer) withProgress(ctx context.Context, src config.Source) context.Context {
	return progress.WithListener(ctx, func(step progress.Step) { s.report(src.Name, step) })
}
