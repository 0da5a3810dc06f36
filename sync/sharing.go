package sync

import (
	"fmt"
	"slices"

	"github.com/crdsync/crdsync/report"
)

// awaited returns a step whose CRD its owner has yet to write, or nil.
func (r *run) awaited() *step {
	if at := slices.IndexFunc(r.steps, r.isAwaiting); at >= 0 {
		return r.steps[at]
	}
	return nil
}

func (r *run) isAwaiting(s *step) bool {
	return s.awaits != nil && !r.plannedWriters.Has(s.awaits.src.Name)
}

// defersToOwner keeps a new revision whole: none of it is written until the
// owners of its shared CRDs have shown that they can write theirs. An owner
// cannot go first if it is in a later wave, or may be waiting for this source.
func (r *run) defersToOwner() bool {
	return r.awaited() != nil && !r.repairing && !r.awaitsLaterWave() && !r.writesSharedCRD()
}

func (r *run) awaitsLaterWave() bool {
	return slices.ContainsFunc(r.steps, func(s *step) bool { return s.awaits != nil && s.awaits.src.Wave > r.src.Wave })
}

func (r *run) writesSharedCRD() bool {
	return slices.ContainsFunc(r.steps, func(s *step) bool { return s.writes() && r.otherShipper(s.name) != nil })
}

func (r *run) otherShipper(name string) *Target {
	return r.firstPeer(func(p *Target) bool { return p.src.Name != r.src.Name && p.Ships(name) })
}

func (r *run) awaitOwner() report.State {
	s := r.awaited()
	r.awaitsOwner = true
	r.target.awaitsLaterWave.Store(r.awaitsLaterWave())
	r.result.Error = fmt.Sprintf("the source %q owns %s, and has not written it yet", s.awaits.src.Name, s.name)
	return report.Waiting
}

// HoldsLaterWaves reports whether the source, in this state, keeps later waves
// from being written. One that is Waiting for a CRD from one of them does not.
func (t *Target) HoldsLaterWaves(state report.State) bool {
	switch state {
	case report.Blocked, report.Failed, report.Progressing:
		return t.isActive()
	case report.Waiting:
		return t.isActive() && !t.awaitsLaterWave.Load()
	default:
		return false
	}
}
