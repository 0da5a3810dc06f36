package apply

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/plan"
)

func clone(inv *inventory.Inventory) *inventory.Inventory {
	cloned := *inv
	cloned.CRDs, cloned.Shared, cloned.Incidents = maps.Clone(inv.CRDs), maps.Clone(inv.Shared), slices.Clone(inv.Incidents)
	return &cloned
}

// begin records the attempt before the first write, so that no gate opens and
// no older revision is repaired while the CRDs are of two revisions.
func (a *Applier) begin(ctx context.Context, p *plan.Plan, inv *inventory.Inventory) error {
	if p.IsRepair() {
		// The drift may be the work of a sync that began after the inventory was read.
		return a.Store.Verify(ctx, inv)
	}
	revision := p.Target.Revision
	if inv.Attempt == nil || inv.AttemptBegan.IsZero() {
		inv.AttemptBegan = time.Now().Truncate(time.Second)
	}
	inv.Attempt = &revision
	inv.Report = report.Source{Name: inv.Owner.Source, Version: revision.Version, InstalledVersion: inv.Ready.Version, Revision: revision.ID, State: report.Progressing}
	for _, s := range p.Steps {
		inv.Report.CRDs = append(inv.Report.CRDs, report.CRD{Name: s.Name, Action: s.Action})
	}
	return a.Store.Save(ctx, inv)
}

// Commit returns the inventory with the plan's revision as its Ready one. It saves nothing.
func Commit(p *plan.Plan, result Result) *inventory.Inventory {
	inv := clone(result.Inventory)
	inv.Ready, inv.Attempt = p.Target.Revision, nil
	clear(inv.Shared)
	for name, entry := range inv.CRDs {
		if p.Target.Ships(name) || !p.Target.Source.Selects(name) {
			entry.Departure = nil
		}
		inv.CRDs[name] = inventory.Entry{UID: entry.UID, Departure: entry.Departure}
	}
	enter(inv, result.Steps)

	// The clock starts for the CRDs that have just left. They are counted before any guard has spoken.
	justNow := inventory.Departure{Time: time.Now().UTC().Truncate(time.Second), Revision: inv.Ready.ID}
	leftTogether := slices.DeleteFunc(p.Departed(), func(name string) bool {
		return !p.Target.Source.Selects(name) || ptr.Deref(inv.CRDs[name].Departure, justNow).Revision != inv.Ready.ID
	})
	for _, name := range leftTogether {
		departure := ptr.Deref(inv.CRDs[name].Departure, justNow)
		departure.Count = max(departure.Count, len(leftTogether))
		inv.CRDs[name] = inventory.Entry{UID: inv.CRDs[name].UID, Departure: &departure}
	}
	return inv
}

// enter records the CRDs that are as the source wants them.
func enter(inv *inventory.Inventory, steps []plan.Step) {
	for _, s := range steps {
		switch {
		case s.Entry == nil:
		case s.Shared:
			inv.Shared[s.Name] = *s.Entry
			delete(inv.CRDs, s.Name)
		default:
			inv.CRDs[s.Name] = *s.Entry
			delete(inv.Shared, s.Name)
		}
	}
}
