package controller

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/progress"
	"github.com/crdsync/crdsync/sync/internal/reconcile"
)

// Status is a source as the metrics, the Events and the status page show it.
type Status struct {
	report.Source
	Wave int
	// LastReady is when this process last found it Ready.
	LastReady time.Time
	// Inventory is the object that its Events are about.
	Inventory corev1.ObjectReference
}

// Statuses returns the selected sources, in the file's order.
func (c *Controller) Statuses() (statuses []Status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.order {
		if t.Selected && !t.target.Match.Hidden {
			status := t.status
			status.State = cmp.Or(status.State, report.Progressing)
			statuses = append(statuses, status)
		}
	}
	return statuses
}

// setStatus takes in the result of a sync. The caller holds the lock.
func (t *tracked) setStatus(result reconcile.Result) (before report.Source, after Status) {
	before, t.status.Source = t.status.Source, result.Report
	if result.Inventory != nil {
		t.status.Inventory = result.Inventory.Reference()
	}
	if result.Report.State == report.Ready {
		t.status.LastReady = time.Now()
	}
	return before, t.status
}

func (c *Controller) onProgress(t *tracked, step progress.Step) {
	c.mu.Lock()
	switch step.Stage {
	case progress.Applying, progress.Migrating:
		t.status.State = report.Progressing
	case progress.Outdated:
		c.syncs.Add(t.Name)
	}
	status := t.status
	c.mu.Unlock()
	c.opts.OnProgress(status, step)
}
