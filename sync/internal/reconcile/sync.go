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
	"github.com/crdsync/crdsync/sync/internal/plan"
	"github.com/crdsync/crdsync/sync/internal/target"
	"github.com/crdsync/crdsync/sync/internal/waves"
)

// Sync plans the target and, if nothing stands in the way, applies it. If it cannot
// be made Ready, drift from the last Ready revision is repaired instead. Finish has to follow.
func (r *Reconciler) Sync(ctx context.Context, req Request) Result {
	res := r.open(ctx, req)
	switch t := req.Target; {
	case res.Inventory == nil:
		return res
	case t.Source.Suspend:
		ready := res.Inventory.Ready
		res.Report.State, res.Report.Version, res.Report.Revision, res.Report.Error = report.Suspended, ready.Version, ready.ID, t.Match.Skipped
		return res
	case t.Err != nil:
		res.fail(t.Err)
	default:
		r.syncTarget(ctx, req, &res)
		if res.Report.State == report.Ready || res.Report.State == report.OutOfSync || t.IsReadyIn(res.Inventory) {
			return res
		}
	}
	r.repair(ctx, req, &res)
	return res
}

func (r *Reconciler) syncTarget(ctx context.Context, req Request, res *Result) {
	src := req.Target.Source
	ctx, cancel := limit.Time(ctx, src.Timeout, req.Target.Took)
	defer cancel()
	in := res.inputFor(req, req.Target)
	closed := req.Gate == waves.Closed && !in.IsRepair() && !src.Observe
	p, err := r.plan(ctx, in, req.isReadOnly() || closed, res)
	held, awaited := closed && p.Writes(), p.Awaited(req.Planned)

	applied := apply.Result{Steps: p.Steps, Inventory: in.Inventory}
	if err == nil && !src.Observe && !p.IsStopped() && !held && !p.DefersTo(awaited) {
		if res.Wrote = req.DryRun && !p.IsBlocked(); !req.DryRun {
			applied, err = r.apply(ctx, p, res)
		}
	}
	res.Report.CRDs, res.Report.Findings = describe(applied.Steps)
	switch {
	case err != nil:
		res.fail(limit.Explain(ctx, err))
	case slices.ContainsFunc(applied.Steps, plan.Step.IsBlocked):
		res.Report.State = report.Blocked
	case held:
		res.Report.State = report.Waiting
	case awaited.Owner != "" && !src.Observe:
		res.Awaited, res.Report.State = awaited, report.Waiting
		res.Report.Error = fmt.Sprintf("the source %q owns %s, and has not written it yet", awaited.Owner, awaited.CRD)
	case req.isReadOnly() && p.Writes():
		res.Report.State = report.OutOfSync
	default:
		res.Report.State = report.Ready
	}
	if isReady(res.Report) && !src.Observe {
		res.Inventory = apply.Commit(p, applied)
	}

	// What was written before the wait for an owner is Unchanged by now, and is still this sync's work.
	if res.Report.State == report.Ready || res.Awaited.Owner != "" {
		if req.Previous.beforeWait != nil && req.Previous.Target.Revision == req.Target.Revision {
			applied.Steps, applied.Wrote = req.Previous.beforeWait, true
			res.Report.CRDs, res.Report.Findings = describe(applied.Steps)
		}
		if applied.Wrote && res.Awaited.Owner != "" {
			res.beforeWait = applied.Steps
		}
	}
}

// isReady reports whether a source is Ready, or would be after a sync.
func isReady(source report.Source) bool {
	return source.State == report.Ready || source.State == report.OutOfSync
}

func (r *Reconciler) plan(ctx context.Context, in plan.Input, preview bool, res *Result) (*plan.Plan, error) {
	makePlan := r.planner.Plan
	if preview {
		makePlan = r.planner.Preview
	}
	p, err := makePlan(ctx, in)
	if err == nil {
		res.reusable = append(res.reusable, p.Reusable()...)
	}
	return p, err
}

func (r *Reconciler) apply(ctx context.Context, p *plan.Plan, res *Result) (apply.Result, error) {
	applied, err := r.applier.Apply(ctx, p)
	res.Inventory, res.Wrote = applied.Inventory, res.Wrote || applied.Wrote
	maps.Copy(res.written, applied.Written)
	return applied, err
}

func describe(steps []plan.Step) (crds []report.CRD, findings []report.Finding) {
	for _, s := range steps {
		if s.Action != "" {
			crds = append(crds, report.CRD{Name: s.Name, Action: s.Action})
		}
		findings = append(append(findings, s.Findings...), s.ObjectFindings...)
	}
	return crds, findings
}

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
		res.addError(fmt.Errorf("drift could not be checked or repaired: %w", limit.Explain(ctx, err)))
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
