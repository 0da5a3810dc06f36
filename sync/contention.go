package sync

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/merge"
)

// So many repairs of one CRD in so short a time mean a rival, not an accident.
const (
	maxRepairs   = 3
	repairWindow = 10 * time.Minute
)

type repairHistory struct {
	times       []time.Time
	pausedUntil time.Time
}

// rewrites reports whether a write may be one that a rival has undone. One that
// is quick enough keeps a new revision from ever becoming Ready.
func (r *run) rewrites() bool {
	return r.repairing || r.resuming
}

func (r *run) countRepair(name string) {
	if !r.rewrites() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	history := r.repairs[name]
	history.times = append(history.times, time.Now())
	r.repairs[name] = history
}

// contention returns a finding while the repair of a CRD is paused.
func (r *run) contention(name string, live *crdspec.CRD) *report.Finding {
	if !r.rewrites() || !r.pauseRepair(name) {
		return nil
	}
	rival := "Something keeps deleting the CRD"
	if live != nil {
		rival = "Something keeps changing the CRD"
		if manager := merge.LastWriter(live); manager != "" {
			rival = fmt.Sprintf("The field manager %q keeps changing the CRD", manager)
		}
	}
	return ptr.To(check.Finding(report.Contended, name,
		"%s: it was repaired %d times in %.0f minutes, so its repair pauses for %s. Stop the other writer, or exclude the CRD.",
		rival, maxRepairs, repairWindow.Minutes(), r.src.Interval))
}

func (r *run) pauseRepair(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, history := time.Now(), r.repairs[name]
	history.times = slices.DeleteFunc(history.times, func(t time.Time) bool { return now.Sub(t) > repairWindow })
	if len(history.times) >= maxRepairs {
		history = repairHistory{pausedUntil: now.Add(r.src.Interval)}
	}
	r.repairs[name] = history
	return now.Before(history.pausedUntil)
}
