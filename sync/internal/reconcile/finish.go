package reconcile

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/crdsync/crdsync/internal/schemadiff"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/conversion"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/plan"
	"github.com/crdsync/crdsync/sync/internal/progress"
	"github.com/crdsync/crdsync/sync/internal/waves"
)

// DependsOnOthers reports whether Finish does better once the other sources are through: an owner
// may yet write, a departed CRD may be taken, and a webhook is not to be waited for before them.
func (res Result) DependsOnOthers() bool {
	departed := res.Inventory != nil && len(plan.Input{Target: res.Target, Inventory: res.Inventory}.Departed()) > 0
	return res.Awaited.Owner != "" || departed || len(res.webhookCRDs()) > 0
}

// Finish prunes or retains the CRDs that left the source, tries its conversion webhooks, and records the report.
func (r *Reconciler) Finish(ctx context.Context, req Request, res Result) Result {
	defer progress.Report(ctx, progress.Step{Stage: progress.Finished})
	if res.Inventory == nil {
		return res
	}
	res.Report.CRDs, res.Report.Findings = slices.Clone(res.Report.CRDs), slices.Clone(res.Report.Findings)
	if t := req.Target; !res.Overtaken && !t.Source.Suspend && t.Err == nil {
		limited, cancel := limit.Time(ctx, t.Source.Timeout, 0)
		if err := r.prune(limited, req, &res); err != nil {
			res.fail(limit.Explain(limited, err))
		}
		cancel()
	}
	res.Report.Findings = slices.Concat(res.Report.Findings, r.failingConversions(ctx, res), recentIncidents(res.Inventory))
	slices.SortStableFunc(res.Report.CRDs, func(a, b report.CRD) int { return strings.Compare(a.Name, b.Name) })
	sortFindings(res.Report.Findings)
	r.finishMigrations(ctx, req, &res)
	sortFindings(res.Report.Findings)
	res = r.Record(ctx, req, res)
	res.live, res.written = nil, nil // A daemon keeps the result.
	return res
}

func sortFindings(findings []report.Finding) {
	slices.SortStableFunc(findings, func(a, b report.Finding) int { return strings.Compare(a.CRD, b.CRD) })
}

func (r *Reconciler) prune(ctx context.Context, req Request, res *Result) (err error) {
	inv := res.Inventory
	// A CRD that has returned starts with a new clock, also while the revision is not Ready.
	for name, entry := range inv.CRDs {
		if req.Target.Ships(name) {
			entry.Departure = nil
			inv.CRDs[name] = entry
		}
	}
	if !req.isReadOnly() {
		if err := r.applier.RestoreDeleteGuard(ctx, inv, res.live); err != nil {
			return err
		}
	}
	prunes, err := r.planner.Prunes(ctx, plan.PruneInput{
		Input: res.inputFor(req, req.Target), Rebuilt: res.rebuilt,
		Ready: isReady(res.Report) && !req.Target.Source.Observe, Held: req.Gate != waves.Open,
	})
	for _, p := range prunes {
		if p.Candidate != nil && p.Retained == "" && !req.DryRun {
			if p.Retained, err = r.applier.Prune(ctx, inv, *p.Candidate); err != nil {
				return err
			}
		}
		res.addPrune(p, req.DryRun, r.opts.Diff)
	}
	return err
}

func (res *Result) addPrune(p plan.Prune, dryRun, withDiff bool) {
	switch {
	case p.Retained != "":
		res.Report.CRDs = append(res.Report.CRDs, report.CRD{Name: p.Name, Action: report.Retain})
		res.Report.Findings = append(res.Report.Findings, check.Finding(report.Retained, p.Name, "The CRD is not in this revision, and stays: %s.", p.Retained))
	case p.Candidate != nil:
		pruned := report.CRD{Name: p.Name, Action: report.Prune}
		if withDiff {
			// Only a CRD without objects is pruned.
			pruned.Diff = &report.Diff{Changes: []report.Change{{CRD: p.Name, Type: string(schemadiff.CRDRemoved), Breaking: true, Impact: report.Harmless}}}
		}
		res.Report.CRDs, res.Wrote = append(res.Report.CRDs, pruned), true
		if dryRun {
			res.Report.State = report.OutOfSync
		}
	}
	// An entry with a digest belongs to the Ready revision, which may still need it for a repair.
	if stays := p.Candidate != nil && p.Retained != ""; !stays && res.Inventory.CRDs[p.Name].Digest == "" {
		delete(res.Inventory.CRDs, p.Name)
	}
}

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
