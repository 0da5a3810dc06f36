package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/apply"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/limit"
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
		res.Report.Findings = append(res.Report.Findings, keptNewer(t)...)
		if isReady(res.Report) || t.IsReadyIn(res.Inventory) {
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
	if err == nil {
		// What this sync may write is no longer a threat, also if it is killed.
		in.Inventory.Threats = plan.Threats(p.Steps, p.IsStopped())
		if !src.Observe && !p.IsStopped() && !held && !p.DefersTo(awaited) {
			applied, err = r.apply(ctx, req, p, res)
			res.Inventory.Threats = plan.Threats(applied.Steps, false)
		}
	}
	res.Report.CRDs, res.Report.Findings = describe(applied.Steps)
	if in.IsRepair() {
		res.Report.Findings = append(res.Report.Findings, repaired(p, applied)...)
	}
	switch {
	case err != nil:
		res.fail(limit.Explain(ctx, err))
	case slices.ContainsFunc(applied.Steps, plan.Step.IsBlocked):
		res.Report.State = report.Blocked
		res.offerSteppingStone(ctx, req, applied.Steps)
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
		if res.Inventory = apply.Commit(p, applied); !req.DryRun {
			res.Report.InstalledVersion = res.Inventory.Ready.Version
		}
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

func keptNewer(t *target.Target) (findings []report.Finding) {
	if t.Older == nil {
		return nil
	}
	for name, crd := range t.CRDs {
		fate := "crdsync does not take the CRD back to it"
		if crd.CoWriter != nil && crd.CoWriter.WatchesDrift {
			fate = "crdsync leaves the CRD as it is, and the held release may write its own"
		}
		findings = append(findings, check.Finding(report.KeptNewer, name,
			"Version %s is older than the installed %s. %s. To go back on purpose, use %s.", t.Older.Version, t.Revision.Version, fate,
			config.Allow{Code: report.Downgrade, Version: t.Older.Version}.Advice()))
	}
	return findings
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
		err = r.noticeIncidents(ctx, p)
	}
	return p, err
}

func (r *Reconciler) apply(ctx context.Context, req Request, p *plan.Plan, res *Result) (applied apply.Result, err error) {
	if req.DryRun {
		applied = apply.DryRun(p)
	} else {
		applied, err = r.applier.Apply(ctx, p)
	}
	res.Inventory, res.Wrote, res.Changed = applied.Inventory, res.Wrote || applied.Wrote, append(res.Changed, applied.Changed...)
	maps.Copy(res.written, applied.Written)
	if !applied.CreatedAt.IsZero() {
		res.CreatedAt = applied.CreatedAt
	}
	return applied, err
}

func describe(steps []plan.Step) (crds []report.CRD, findings []report.Finding) {
	for _, s := range steps {
		if s.Action != "" {
			crds = append(crds, report.CRD{Name: s.Name, Action: s.Action, Diff: s.Diff})
		}
		findings = append(append(findings, s.Findings...), s.ObjectFindings...)
	}
	return crds, findings
}
