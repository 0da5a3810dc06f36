package sync

import (
	"context"
	"slices"
	"time"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

const (
	// An incident is reported for this long, so that someone who is away for a few days still sees it.
	incidentLifetime = 7 * 24 * time.Hour
	// This keeps an inventory within its ConfigMap.
	maxIncidents = 100
)

// aftermath is what can be known of a write only once it has taken effect.
type aftermath struct {
	crd *cluster.Metadata
	// changedAt is the resourceVersion that the new schemas got.
	changedAt   string
	resurfacing *scan.Resurfacing

	// The rest is set once done is closed.
	done           chan struct{}
	hidden, unseen []report.Finding
	mayNameRemoved bool
}

// begin takes over the check that is watching the objects, if there is one.
func (a *aftermath) begin(ctx context.Context, written *cluster.Metadata, watching *check.Change) {
	a.crd, a.changedAt, a.done = written, written.ResourceVersion, make(chan struct{})
	go func() {
		defer close(a.done)
		if watching != nil {
			arrived := watching.Scan.Finish(ctx)
			a.hidden, a.unseen = check.ValuesHidden(watching, arrived), check.LastMomentUnseen(watching, arrived)
			a.mayNameRemoved = arrived.Of(scan.NamesRemoved).Count > 0 || arrived.Unwatched != nil ||
				watching.Found().Unwatched != nil && watching.Source.Migrate
		}
	}()
}

// collectAftermath adds to the report what came of the steps that were written.
func (r *run) collectAftermath(ctx context.Context, steps []*step) {
	known := len(r.inv.Incidents)
	for _, s := range steps {
		for _, write := range s.written {
			<-write.done
			s.objectFindings = append(s.objectFindings, write.unseen...)
			for _, finding := range write.hidden {
				r.inv.Incidents = append(r.inv.Incidents, inventory.Incident{Time: time.Now().UTC().Truncate(time.Second), Finding: finding})
			}
		}
	}
	if len(r.inv.Incidents) > known {
		// No later run could find this out again. If this save fails, the one at the end says so.
		_ = r.store.Save(ctx, r.inv)
	}
	// The CRDs are written, so a list that fails here is only a finding.
	_ = each(steps, crdsPerSource, func(s *step) error {
		for _, write := range s.written {
			if write.resurfacing != nil && s.entry != nil {
				s.objectFindings = append(s.objectFindings, check.Resurfaced(s.name, write.resurfacing.Run(ctx, write.changedAt))...)
			}
			write.resurfacing = nil
		}
		return nil
	})
}

// incidents forgets those that are over, and returns the findings of the rest.
func (r *run) incidents() []report.Finding {
	if r.inv == nil {
		return nil
	}
	lasting := slices.DeleteFunc(r.inv.Incidents, func(i inventory.Incident) bool { return time.Since(i.Time) > incidentLifetime })
	r.inv.Incidents = lasting[max(len(lasting)-maxIncidents, 0):]
	var findings []report.Finding
	for _, incident := range r.inv.Incidents {
		findings = append(findings, incident.Finding)
	}
	return findings
}
