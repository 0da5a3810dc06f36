package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/apply"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/target"
)

// Repair only puts back the last Ready revision, for a source whose gate is Undecided.
// The recorded state stays as it is, and the report's Error says why drift is left.
func (r *Reconciler) Repair(ctx context.Context, req Request) Result {
	res := r.open(ctx, req)
	if res.Inventory == nil {
		return res
	}
	if r.repair(ctx, req, &res); !res.Wrote || res.Overtaken {
		return res
	}
	if recorded := &res.Inventory.Report; recorded.State == report.Ready {
		for _, repaired := range res.Report.CRDs {
			if at := slices.IndexFunc(recorded.CRDs, func(crd report.CRD) bool { return crd.Name == repaired.Name }); at >= 0 {
				recorded.CRDs[at] = repaired
			}
		}
	}
	r.save(ctx, req, &res)
	return res
}

// repair is an ordinary plan of the Ready revision. It adds what it could not put back to the result.
func (r *Reconciler) repair(ctx context.Context, req Request, res *Result) {
	if res.Overtaken || !req.Target.IsActive() || res.Inventory.Ready.Fingerprint == "" || ctx.Err() != nil {
		return
	}
	ready := req.Target.LastReady(res.Inventory)
	if target.IsPartlyWritten(res.Inventory) {
		// Metadata tells a CRD that someone else changed from one that the newer revision reached.
		drifted := slices.DeleteFunc(slices.Sorted(maps.Keys(ready.CRDs)), func(name string) bool {
			return res.written[name] != nil || res.live[name] != nil && !merge.VersionsRewritten(res.live[name])
		})
		if len(drifted) > 0 {
			res.addError(fmt.Errorf("drift in %s was not repaired, since a newer revision is partly written", prose.List(drifted, 5)))
		}
		return
	}

	ctx, cancel := limit.Time(ctx, ready.Source.Timeout, 0)
	defer cancel()
	p, err := r.plan(ctx, res.inputFor(req, ready), req.DryRun, res)
	applied := apply.Result{Steps: p.Steps}
	if err == nil && !req.DryRun {
		applied, err = r.apply(ctx, p, res)
	}
	if err != nil {
		res.addError(fmt.Errorf("drift was not repaired: %w", limit.Explain(ctx, err)))
	}
	crds, findings := describe(applied.Steps)
	if len(res.Report.CRDs) == 0 && slices.ContainsFunc(crds, func(crd report.CRD) bool { return crd.Action.Writes() }) {
		res.Report.CRDs = crds
	}
	for _, f := range findings {
		if f.Blocking && !slices.ContainsFunc(res.Report.Findings, func(g report.Finding) bool { return g.CRD == f.CRD && g.Code == f.Code }) {
			res.Report.Findings = append(slices.Clip(res.Report.Findings), f)
		}
	}
}
