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
	byCRD sync.Map // A CRD's name to its repairHistory. Only the CRD's owner changes that.
}

type repairHistory struct {
	times       []time.Time
	pausedUntil time.Time
}

func (r *Repairs) of(crd string) repairHistory {
	stored, _ := r.byCRD.Load(crd)
	history, _ := stored.(repairHistory)
	history.times = slices.DeleteFunc(slices.Clone(history.times), func(t time.Time) bool { return time.Since(t) > repairWindow })
	return history
}

// Count notes that a CRD was just put back.
func (r *Repairs) Count(crd string) {
	r.byCRD.Store(crd, repairHistory{times: append(r.of(crd).times, time.Now())})
}

// pause starts a pause if the CRD was repaired too often, and reports whether one is running.
func (r *Repairs) pause(crd string, length time.Duration) bool {
	if len(r.of(crd).times) >= maxRepairs {
		r.byCRD.Store(crd, repairHistory{pausedUntil: time.Now().Add(length)})
	}
	return time.Now().Before(r.of(crd).pausedUntil)
}

func contended(name string, live *crdspec.CRD, pause time.Duration) report.Finding {
	rival := "Something keeps changing the CRD"
	if live == nil {
		rival = "Something keeps deleting the CRD"
	} else if manager := merge.LastWriter(live); manager != "" {
		rival = fmt.Sprintf("The field manager %q keeps changing the CRD", manager)
	}
	return check.Finding(report.Contended, name,
		"%s: it was repaired %d times in %.0f minutes, so its repair pauses for %s. Stop the other writer, or exclude the CRD.",
		rival, maxRepairs, repairWindow.Minutes(), pause)
}
