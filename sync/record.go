package sync

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// addMarked completes an inventory from the marks on the CRDs, and returns
// those that it lacked. That rebuilds a lost one, and finds what a run created
// just before it was killed.
func addMarked(inv *inventory.Inventory, live map[string]*cluster.Metadata) sets.Set[string] {
	if !inv.Intact {
		clear(inv.CRDs)
	}
	added := sets.New[string]()
	for name, crd := range live {
		if _, known := inv.CRDs[name]; !known && crd.DeletionTimestamp == nil && inv.Owner.Owns(crd) {
			inv.CRDs[name] = inventory.Entry{UID: crd.UID}
			added.Insert(name)
		}
	}
	return added
}

// begin records the attempt before the first write, so that no gate opens and
// no older revision is repaired while the CRDs are of two revisions.
func (r *run) begin(ctx context.Context) error {
	if r.repairing {
		// The drift may be the work of a sync that began after the inventory was read.
		return r.store.Verify(ctx, r.inv)
	}
	r.inv.Attempt = ptr.To(r.target.revision)
	r.inv.Report = r.result
	r.inv.Report.State, r.inv.Report.CRDs, r.inv.Report.Findings = report.Progressing, nil, nil
	for _, s := range r.steps {
		r.inv.Report.CRDs = append(r.inv.Report.CRDs, report.CRD{Name: s.name, Action: s.action})
	}
	return r.store.Save(ctx, r.inv)
}

// commit makes the target the Ready revision.
func (r *run) commit() {
	r.inv.Ready, r.inv.Attempt = r.target.revision, nil
	clear(r.inv.Shared)
	for name, entry := range r.inv.CRDs {
		r.inv.CRDs[name] = inventory.Entry{UID: entry.UID, Departure: entry.Departure}
	}
	r.recordSteps()
	r.markDepartures()
}

// recordSteps enters the CRDs that are as the source wants them.
func (r *run) recordSteps() {
	for _, s := range r.steps {
		switch {
		case s.entry == nil:
		case s.shared:
			r.inv.Shared[s.name] = *s.entry
			delete(r.inv.CRDs, s.name)
		default:
			r.inv.CRDs[s.name] = *s.entry
			delete(r.inv.Shared, s.name)
		}
	}
}

// record saves the outcome. A run that was told to stop saves nothing, since it
// may have lost the right to write.
func (r *run) record(ctx context.Context) {
	if r.inv == nil || r.planOnly || r.overtaken || ctx.Err() != nil || r.goesUnrecorded(ctx) {
		return
	}
	if r.wrote || !r.inv.Intact || !reflect.DeepEqual(r.standing(r.inv.Report), r.standing(r.result)) {
		r.inv.Report = r.result
	}
	limited, _, cancel := withDeadline(ctx, r.src.Timeout, 0)
	defer cancel()
	err := r.store.Save(limited, r.inv)
	if err == nil {
		err = r.keepForRepair()
	}
	if err != nil && !strings.Contains(r.result.Error, err.Error()) {
		r.fail(err)
	}
}

// standing returns the part of a report that holds until something changes.
// What only told of a finished sync is left out, so that the next poll has
// nothing new to write.
func (r *run) standing(full report.Source) report.Source {
	standing := full
	standing.CRDs, standing.Findings = nil, nil
	if full.State != report.Ready {
		standing.CRDs = append(standing.CRDs, full.CRDs...)
	}
	for _, f := range full.Findings {
		_, listed := r.inv.CRDs[f.CRD]
		passing := f.Allowed || f.Code == report.BreakingChange || f.Code == report.Retained && !listed
		if full.State != report.Ready || !passing {
			f.Objects = append([]string{}, f.Objects...)
			standing.Findings = append(standing.Findings, f)
		}
	}
	return standing
}

func (r *run) keepForRepair() error {
	if r.opts.WatchedCRDs == nil {
		return nil
	}
	var digests []string
	for _, crd := range readyCRDs(r.inv) {
		digests = append(digests, crd.digest)
	}
	slices.Sort(digests)
	return r.opts.Loader.Keep(r.host+" "+r.inv.Owner.ID(), digests)
}
