package reconcile

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/conversion"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/progress"
)

// Later waves wait for a daemon's source, so it reports a slow webhook when the answer comes.
const daemonsPatience = time.Second

// webhookCRDs returns the live CRDs that the source owns or observes, and that have a conversion webhook.
func (res Result) webhookCRDs() (found []conversion.CRD) {
	if res.Inventory == nil || res.Target.Source.Suspend || res.Overtaken {
		return nil
	}
	crds := cluster.CRDs{}
	for name, crd := range res.live {
		if _, owned := res.Inventory.CRDs[name]; owned || res.Target.Source.Observe && res.Target.Ships(name) {
			crds[name] = crd
		}
	}
	maps.Copy(crds, res.written)
	for _, name := range slices.Sorted(maps.Keys(crds)) {
		if crd := crds[name]; crd.DeletionTimestamp == nil && merge.HasWebhook(crd) {
			found = append(found, conversion.SpecOf(crd))
		}
	}
	return found
}

// failingConversions tries each webhook, once for each poll and each write.
func (r *Reconciler) failingConversions(ctx context.Context, res Result) (findings []report.Finding) {
	crds := res.webhookCRDs()
	tries := make([]*conversion.Try, len(crds))
	for i, crd := range crds {
		tries[i] = r.conversions.Try(ctx, crd, res.Target.Polled)
	}
	patience := res.Target.Source.Timeout
	if r.opts.WatchedCRDs != nil {
		patience = daemonsPatience
	}
	patient, cancel := limit.Time(ctx, patience, 0)
	defer cancel()

	for i, try := range tries {
		reported, done := try.Wait(patient)
		findings = append(findings, check.ConversionFailing(crds[i].Name, reported)...)
		if !done && r.opts.WatchedCRDs != nil {
			go func() {
				if outcome, done := try.Wait(ctx); done && !outcome.SaysTheSame(reported) {
					progress.Report(ctx, progress.Step{Stage: progress.Outdated, CRD: crds[i].Name})
				}
			}()
		}
	}
	return findings
}
