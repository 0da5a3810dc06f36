package sync

import "sync/atomic"

// Progress is one step of a source's sync.
type Progress struct {
	Source string
	Stage  Stage
	// CRD is set where the step is about one.
	CRD string
	// Done of Total CRDs are through the stage. Migrating counts objects, and has no Total.
	Done, Total int
}

// Stage is a part of a sync. Later releases may add stages.
type Stage string

// The stages, in their order.
const (
	Fetching  Stage = "fetching"
	Checking  Stage = "checking"
	Migrating Stage = "migrating"
	Applying  Stage = "applying"
	Repairing Stage = "repairing"
	Verifying Stage = "verifying"
	Pruning   Stage = "pruning"
	Finished  Stage = "finished"
	// Outdated comes after Finished, if a slow check has ended and its result is not the reported one.
	// Only a Syncer with WatchedCRDs finishes before such a check.
	Outdated Stage = "outdated"
)

func (s *Syncer) tell(p Progress) {
	if s.opts.Progress != nil {
		s.opts.Progress(p)
	}
}

// counter returns a function that tells of one more CRD through a stage.
func (r *run) counter(stage Stage, total int) func(crd string) {
	var done atomic.Int64
	return func(crd string) {
		r.tell(Progress{Source: r.src.Name, Stage: stage, CRD: crd, Done: int(done.Add(1)), Total: total})
	}
}
