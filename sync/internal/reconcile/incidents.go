package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/plan"
)

const (
	// An incident is reported for this long, so that someone who is away for a few days still sees it.
	incidentLifetime = 7 * 24 * time.Hour
	// This keeps an inventory within its ConfigMap.
	maxIncidents = 100
)

// noticeIncidents adds to a plan's inventory the harm that others have done. It comes after the
// plan, so that it sees all that the plan saw, and before the writes, which would wipe out the traces.
func (r *Reconciler) noticeIncidents(ctx context.Context, p *plan.Plan) error {
	return cmp.Or(r.noticeDeletions(ctx, p), r.noticeHiddenValues(ctx, p.Inventory))
}

// noticeDeletions adds to the inventory the CRDs that were deleted since it was saved.
func (r *Reconciler) noticeDeletions(ctx context.Context, p *plan.Plan) error {
	inv := p.Inventory
	now := time.Now().UTC().Truncate(time.Second)
	for _, step := range p.Steps {
		name, entry := step.Name, inv.CRDs[step.Name]
		isThere := func(crd *cluster.Metadata) bool { return crd != nil && crd.UID == entry.UID }
		isKnown := func(i inventory.Incident) bool { return i.UID == entry.UID }
		seemsThere := isThere(p.Live[name]) && step.Action != report.Create && (step.Entry == nil || step.Entry.UID == entry.UID)
		if seemsThere || entry.UID == "" || entry.Departure != nil || slices.ContainsFunc(inv.Incidents, isKnown) {
			continue
		}
		// The list may be older than the inventory.
		if current, err := r.client.GetMetadata(ctx, name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		} else if !isThere(current) {
			inv.Incidents = append(inv.Incidents, inventory.Incident{Time: now, Finding: check.Recreated(name), UID: entry.UID})
		}
	}
	return nil
}

// noticeHiddenValues adds to the inventory the blocked changes that another writer has applied.
func (r *Reconciler) noticeHiddenValues(ctx context.Context, inv *inventory.Inventory) error {
	for _, name := range slices.Sorted(maps.Keys(inv.Threats)) {
		threat := inv.Threats[name]
		current, err := r.client.GetMetadata(ctx, name)
		var crd *crdspec.CRD
		if current != nil && current.UID == threat.UID && current.Generation != threat.Generation {
			crd, err = r.client.Get(ctx, name)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if crd == nil {
			continue
		}
		for _, finding := range check.ThreatCameTrue(threat, crd) {
			inv.Incidents = append(inv.Incidents, inventory.Incident{Time: time.Now().UTC().Truncate(time.Second), Finding: finding})
			delete(inv.Threats, name)
		}
	}
	return nil
}

// recentIncidents drops the incidents that are over from the inventory, and returns the findings of the rest.
func recentIncidents(inv *inventory.Inventory) (findings []report.Finding) {
	recent := slices.DeleteFunc(inv.Incidents, func(i inventory.Incident) bool { return time.Since(i.Time) > incidentLifetime })
	inv.Incidents = recent[max(len(recent)-maxIncidents, 0):]
	for _, incident := range inv.Incidents {
		incident.Finding.Message = "Seen at " + incident.Time.UTC().Format(time.RFC3339) + ". " + incident.Finding.Message
		findings = append(findings, incident.Finding)
	}
	return findings
}
