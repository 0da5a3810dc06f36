package plan

import (
	"fmt"
	"slices"
	"sync"
	"time"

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

// Repairs remembers when each CRD was put back, so that crdsync does not fight another writer for ever.
type Repairs struct {
	mu    sync.Mutex
	byCRD map[string]repairHistory
}

type repairHistory struct {
	times       []time.Time
	pausedUntil time.Time
}

// NewRepairs returns an empty history.
func NewRepairs() *Repairs { return &Repairs{byCRD: map[string]repairHistory{}} }

// Count notes that a CRD was just put back.
func (r *Repairs) Count(crd string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	history := r.byCRD[crd]
	history.times = append(history.times, time.Now())
	r.byCRD[crd] = history
}

// pause starts a pause if the CRD was repaired too often, and reports whether one is running.
func (r *Repairs) pause(crd string, length time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, history := time.Now(), r.byCRD[crd]
	history.times = slices.DeleteFunc(history.times, func(t time.Time) bool { return now.Sub(t) > repairWindow })
	if len(history.times) >= maxRepairs {
		history = repairHistory{pausedUntil: now.Add(length)}
	}
	r.byCRD[crd] = history
	return now.Before(history.pausedUntil)
}

func contended(name string, live *crdspec.CRD, pause time.Duration) report.Finding {
	rival := "Something keeps deleting the CRD"
	if live != nil {
		rival = "Something keeps changing the CRD"
		if manager := merge.LastWriter(live); manager != "" {
			rival = fmt.Sprintf("The field manager %q keeps changing the CRD", manager)
		}
	}
	return check.Finding(report.Contended, name,
		"%s: it was repaired %d times in %.0f minutes, so its repair pauses for %s. Stop the other writer, or exclude the CRD.",
		rival, maxRepairs, repairWindow.Minutes(), pause)
}
