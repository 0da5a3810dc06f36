package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/plan"
	"github.com/crdsync/crdsync/sync/internal/scan"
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
	return cmp.Or(r.noticeDeletions(ctx, p), r.noticeHiddenValues(ctx, p))
}

// noticeDeletions adds to the inventory the CRDs that were deleted since it was saved.
func (r *Reconciler) noticeDeletions(ctx context.Context, p *plan.Plan) error {
	inv := p.Inventory
	now := time.Now().UTC().Truncate(time.Second)
	for _, step := range p.Steps {
		name, entry := step.Name, inv.CRDs[step.Name]
		isThere := func(crd *cluster.Metadata) bool { return crd != nil && crd.UID == entry.UID }
		seemsThere := isThere(p.Live[name]) && step.Action != report.Create && (step.Entry == nil || step.Entry.UID == entry.UID)
		if seemsThere || entry.UID == "" || entry.Departure != nil || isKnown(inv, entry.UID, 0) {
			continue
		}
		// The list may be older than the inventory.
		if current, err := r.client.GetMetadata(ctx, name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		} else if !isThere(current) {
			inv.Incidents = append(inv.Incidents, inventory.Incident{Time: now, Finding: check.Recreated(name, inv.Threats[name]), UID: entry.UID})
		}
	}
	return nil
}

func isKnown(inv *inventory.Inventory, uid types.UID, generation int64) bool {
	return slices.ContainsFunc(inv.Incidents, func(i inventory.Incident) bool { return i.UID == uid && i.Generation == generation })
}

// noticeHiddenValues adds to the inventory the changes by which another writer has dropped values.
func (r *Reconciler) noticeHiddenValues(ctx context.Context, p *plan.Plan) error {
	inv := p.Inventory
	for _, step := range p.Steps {
		threat, wasBlocked := inv.Threats[step.Name]
		isRewritten := staysRewritten(p, step)
		if !wasBlocked && !isRewritten {
			continue
		}
		current, err := r.client.GetMetadata(ctx, step.Name)
		var live *crdspec.CRD
		if current != nil && !isKnown(inv, current.UID, current.Generation) && (!wasBlocked || current.UID == threat.UID && current.Generation != threat.Generation) {
			live, err = r.client.Get(ctx, step.Name)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", step.Name, err)
		}
		if live == nil {
			continue
		}
		findings := check.ThreatCameTrue(&threat, live)
		// If the Ready revision is not in the cache, or the objects cannot be listed, there is nothing more to go by.
		if len(findings) == 0 && isRewritten {
			if former, err := p.Target.LastReady(inv).Load(ctx, step.Name); err == nil {
				findings = check.ThreatCameTrue(check.ThreatTo(former, scan.Traces(ctx, r.client, former, live)), live)
			}
		}
		for _, finding := range findings {
			inv.Incidents = append(inv.Incidents, inventory.Incident{Time: time.Now().UTC().Truncate(time.Second), Finding: finding, UID: live.UID, Generation: live.Generation})
		}
	}
	return nil
}

// staysRewritten reports whether another writer has replaced the versions of the Ready revision's CRD, and the plan does not put them back.
func staysRewritten(p *plan.Plan, step plan.Step) bool {
	entry, live := p.Inventory.CRDs[step.Name], p.Live[step.Name]
	return live != nil && live.UID == entry.UID && entry.Generation != 0 && live.Generation > entry.Generation && p.Inventory.Attempt == nil &&
		merge.VersionsRewritten(live) && (!p.IsRepair() || !step.Writes() || step.IsBlocked())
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
