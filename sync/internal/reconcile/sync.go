package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/apply"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/plan"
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
		if res.Wrote = req.DryRun; !req.DryRun {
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

func (r *Reconciler) plan(ctx context.Context, in plan.Input, preview bool, res *Result) (p *plan.Plan, err error) {
	if preview {
		p, err = r.planner.Preview(ctx, in)
	} else {
		p, err = r.planner.Plan(ctx, in)
	}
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
