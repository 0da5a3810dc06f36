package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/apply"
	"github.com/crdsync/crdsync/sync/internal/check"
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
	if err == nil && !src.Observe && !p.IsStopped() && !held && !p.DefersTo(awaited) {
		applied, err = r.apply(ctx, req, p, res)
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
			"Version %s is older than the installed %s. %s. To go back on purpose, use allow: [Downgrade] (--allow Downgrade).", t.Older.Version, t.Revision.Version, fate))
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
	crds := r.repair(ctx, req, &res)
	if !res.Wrote || res.Overtaken {
		return res
	}
	for i, recorded := range res.Inventory.Report.CRDs {
		at := slices.IndexFunc(crds, func(crd report.CRD) bool { return crd.Name == recorded.Name })
		if at >= 0 && res.Inventory.Report.State == report.Ready {
			res.Inventory.Report.CRDs[i] = crds[at]
		}
	}
	r.save(ctx, req, &res)
	return res
}

// repair is an ordinary plan of the Ready revision. The result's actions are those of
// another revision, so it gets a finding on each CRD that is put back, or cannot be.
func (r *Reconciler) repair(ctx context.Context, req Request, res *Result) []report.CRD {
	if res.Overtaken || !req.Target.IsActive() || res.Inventory.Ready.Fingerprint == "" || ctx.Err() != nil {
		return nil
	}
	ready := req.Target.LastReady(res.Inventory)
	if target.IsPartlyWritten(res.Inventory) {
		// Metadata tells a CRD that someone else changed from one that the newer revision reached.
		drifted := slices.DeleteFunc(slices.Sorted(maps.Keys(ready.CRDs)), func(name string) bool {
			return res.written[name] != nil || res.live[name] != nil && (ready.CRDs[name].CoWriter != nil || !merge.VersionsRewritten(res.live[name]))
		})
		if len(drifted) > 0 {
			res.addError(fmt.Errorf("drift in %s was not repaired, since a newer revision is partly written", prose.List(drifted, 5)))
		}
		return nil
	}

	ctx, cancel := limit.Time(ctx, ready.Source.Timeout, 0)
	defer cancel()
	p, err := r.plan(ctx, res.inputFor(req, ready), req.DryRun, res)
	applied := apply.Result{Steps: p.Steps}
	if err == nil {
		applied, err = r.apply(ctx, req, p, res)
	}
	if err != nil {
		res.addError(fmt.Errorf("drift could not be checked or repaired: %w", limit.Explain(ctx, err)))
	}
	crds, findings := describe(applied.Steps)
	for _, name := range applied.Changed {
		res.Report.Findings = append(res.Report.Findings, check.Finding(report.Repaired, name,
			"Something else changed or deleted the CRD. A sync puts it back as the last Ready revision has it, though the source is not Ready now."))
	}
	for _, f := range findings {
		if f.Blocking && !slices.ContainsFunc(res.Report.Findings, func(g report.Finding) bool { return g.CRD == f.CRD && g.Code == f.Code }) {
			res.Report.Findings = append(res.Report.Findings, f)
		}
	}
	return crds
}
