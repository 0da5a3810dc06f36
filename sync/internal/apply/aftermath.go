package apply

import (
	"context"
	"slices"
	"time"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// aftermath is what can be known of a write only once it has taken effect.
type aftermath struct {
	crd *cluster.Metadata
	// changedAt is the resourceVersion that the new schemas got.
	changedAt   string
	resurfacing *scan.Resurfacing

	// The rest is set once done is closed.
	done           chan struct{}
	findings       []report.Finding
	mayNameRemoved bool
}

// begin takes over the check that is watching the objects, if there is one.
func (a *aftermath) begin(ctx context.Context, written *cluster.Metadata, watching *check.Change, backUp func(context.Context, *check.Change) error) {
	a.crd, a.changedAt, a.done = written, written.ResourceVersion, make(chan struct{})
	go func() {
		defer close(a.done)
		if watching != nil {
			arrived := watching.Scan.Finish(ctx)
			a.findings = slices.Concat(check.ValuesHidden(watching, arrived), check.LastMomentUnseen(watching, arrived),
				check.LateValuesNotBackedUp(written.Name, backUp(ctx, watching)))
			a.mayNameRemoved = arrived.Of(scan.NamesRemoved).Count > 0 || arrived.Unwatched != nil ||
				watching.Found().Unwatched != nil && watching.Source.Migrate
		}
	}()
}

// collectAftermath adds what came of the writes to their steps, and to the inventory.
func (a *Applier) collectAftermath(ctx context.Context, inv *inventory.Inventory, writes []*write) {
	known := len(inv.Incidents)
	for _, w := range writes {
		for _, after := range w.written {
			<-after.done
			for _, finding := range after.findings {
				if finding.Code.TellsOfLoss() {
					inv.Incidents = append(inv.Incidents, inventory.Incident{Time: time.Now().UTC().Truncate(time.Second), Finding: finding})
				} else {
					w.ObjectFindings = append(w.ObjectFindings, finding)
				}
			}
		}
	}
	if len(inv.Incidents) > known {
		// No later sync could find this out again. If this save fails, the one at the end says so.
		_ = a.Store.Save(ctx, inv)
	}
	// The CRDs are written, so a list that fails here is only a finding.
	_ = limit.Each(writes, limit.CRDsPerSource, func(w *write) error {
		for _, after := range w.written {
			if after.resurfacing != nil && w.Entry != nil {
				w.ObjectFindings = append(w.ObjectFindings, check.Resurfaced(w.Name, after.resurfacing.Run(ctx, after.changedAt))...)
			}
			after.resurfacing = nil
		}
		return nil
	})
}
