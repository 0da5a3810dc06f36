package sync

import "github.com/crdsync/crdsync/sync/internal/progress"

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
	Fetching  Stage = progress.Fetching
	Checking  Stage = progress.Checking
	Migrating Stage = progress.Migrating
	Applying  Stage = progress.Applying
	Repairing Stage = progress.Repairing
	Verifying Stage = progress.Verifying
	Pruning   Stage = progress.Pruning
	Finished  Stage = progress.Finished
	// Outdated comes after Finished, if a slow check has ended and its result is not the reported one.
	// Only a Syncer with WatchedCRDs finishes before such a check.
	Outdated Stage = progress.Outdated
)

func (s *Syncer) report(source string, step progress.Step) {
	if s.opts.Progress != nil {
		s.opts.Progress(Progress{Source: source, Stage: Stage(step.Stage), CRD: step.CRD, Done: step.Done, Total: step.Total})
	}
}
