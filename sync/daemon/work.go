package daemon

import (
	"runtime/debug"
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync"
)

func (s *scheduler) poll(t *tracked) {
	started := time.Now()
	s.mu.Lock()
	t.pollingSince = started
	s.mu.Unlock()

	target := s.syncer.Poll(s.follower.trace(t), t.src.Source).As(t.src)
	if t.ctx.Err() != nil {
		return
	}
	if target.IsHidden() {
		s.metrics.forget(t.src.Name)
	} else {
		s.metrics.pollDuration.WithLabelValues(t.src.Name).Observe(time.Since(started).Seconds())
	}
	s.polls.AddAfter(t.src.Name, wait.Jitter(t.src.Interval, jitter))

	s.mu.Lock()
	defer s.mu.Unlock()
	previous := t.target
	// A revision whose render failed has its fingerprint already, and its CRDs only now.
	if target.Fingerprint() != previous.Fingerprint() || target.Err() == nil && previous.Err() != nil {
		t.seenAt, t.knownAt = started, time.Now()
		s.wakeSharers(t, previous, target)
	}
	t.target, t.polledAt, t.pollingSince = target, started, time.Time{}
	t.pending = target.Err() == nil && target.IsNew()
	s.syncs.Add(t.src.Name)
	s.wakeWaiting()
}

func (s *scheduler) reconcile(t *tracked) {
	if !s.selected(t) {
		return
	}
	s.mu.Lock()
	t.turn = s.turnOf(t)
	turn, target, polledAt := t.turn, t.target, t.polledAt
	peers := make([]*sync.Target, len(s.order))
	for i, peer := range s.order {
		peers[i] = peer.target
	}
	s.mu.Unlock()

	started := time.Now()
	s.busy.Add(1)
	result, overtaken := s.syncer.Reconcile(t.ctx, target, peers, turn)
	last := s.busy.Add(-1) == 0
	if t.ctx.Err() != nil {
		return
	}
	if overtaken {
		s.Log.Info("another sync has been at work; polling again", zap.String("source", t.src.Name))
		s.polls.AddAfter(t.src.Name, firstBackoff)
		return
	}

	s.mu.Lock()
	previous, wrote := t.result, t.writing
	t.writing = false
	if turn != sync.RepairOnly {
		t.result, t.resultOf, t.settledAt, t.wasHeld = result, target, polledAt, turn == sync.Hold
		if result.State == report.Ready {
			t.pending, t.lastSuccess = t.pending && t.target != target, time.Now()
		}
		s.wakeWaiting()
	}
	s.mu.Unlock()

	switch {
	case target.IsHidden():
	case turn == sync.RepairOnly && result.Error != "":
		s.Log.Error("the repair failed", zap.String("source", t.src.Name), zap.String("error", result.Error))
		s.syncs.AddAfter(t.src.Name, wait.Jitter(s.backoff.When(t.src.Name), jitter))
	case turn != sync.RepairOnly:
		s.metrics.observeSync(result, time.Since(started))
		s.scheduleRetry(t, result)
		s.announce(t.ctx, previous, result)
	}
	// Schemas pass through memory in bursts, and the runtime is slow to hand that back.
	if wrote && last {
		debug.FreeOSMemory()
	}
}

// scheduleRetry brings the next poll forward after a failure. A Blocked source
// is tried again at its interval.
func (s *scheduler) scheduleRetry(t *tracked, result report.Source) {
	if result.State == report.Failed {
		s.polls.AddAfter(t.src.Name, wait.Jitter(s.backoff.When(t.src.Name), jitter))
	} else {
		s.backoff.Forget(t.src.Name)
	}
	if slices.ContainsFunc(result.Findings, func(f report.Finding) bool { return f.Code == report.Contended }) {
		s.syncs.AddAfter(t.src.Name, t.src.Interval)
	}
}

func (s *scheduler) progress(p sync.Progress) {
	t := s.lookup(p.Source)
	if t == nil {
		return
	}
	log := s.Log.With(zap.String("source", p.Source), zap.String("crd", p.CRD))
	switch p.Stage {
	case sync.Repairing:
		log.Info("repaired drift")
		s.metrics.repairs.WithLabelValues(p.Source).Inc()
		s.event(t.ctx, p.Source, corev1.EventTypeNormal, "Repaired", "Repaired drift in "+p.CRD)
	case sync.Pruning:
		log.Info("pruned")
		s.event(t.ctx, p.Source, corev1.EventTypeNormal, "Pruned", "Deleted the unused CRD "+p.CRD)
	case sync.Applying:
		log.Info("applied")
		s.markWriting(t)
	case sync.Migrating:
		if p.Done%1000 == 0 {
			log.Info("migrating", zap.Int("objects", p.Done))
		}
		s.markWriting(t)
	case sync.Outdated:
		s.syncs.Add(p.Source)
	default:
	}
}

func (s *scheduler) markWriting(t *tracked) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.writing, t.result.State = true, report.Progressing
}
