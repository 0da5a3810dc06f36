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
)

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
	if recorded := &res.Inventory.Report; recorded.State == report.Ready {
		for i, crd := range recorded.CRDs {
			if at := slices.IndexFunc(crds, func(now report.CRD) bool { return now.Name == crd.Name }); at >= 0 {
				recorded.CRDs[i] = crds[at]
			}
		}
		isRepaired := func(f report.Finding) bool { return f.Code == report.Repaired }
		recorded.Findings = slices.DeleteFunc(recorded.Findings, isRepaired)
		for _, f := range res.Report.Findings {
			if isRepaired(f) {
				recorded.Findings = append(recorded.Findings, f)
			}
		}
		sortFindings(recorded.Findings)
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
	res.Report.Findings = append(res.Report.Findings, repaired(p, applied)...)
	for _, f := range findings {
		if f.Blocking && !slices.ContainsFunc(res.Report.Findings, func(g report.Finding) bool { return g.CRD == f.CRD && g.Code == f.Code }) {
			res.Report.Findings = append(res.Report.Findings, f)
		}
	}
	return crds
}

// repaired returns a finding on each CRD that a repair puts back.
func repaired(p *plan.Plan, applied apply.Result) (findings []report.Finding) {
	for _, s := range applied.Steps {
		// Under keepNewer, a CRD that only the older version has is new.
		if !slices.Contains(applied.Changed, s.Name) || p.Inventory.CRDs[s.Name].Digest == "" {
			continue
		}
		f := check.Finding(report.Repaired, s.Name, "Something else %s. A sync puts it back as the last Ready revision has it.", drift(s))
		f.Paths = s.Drift
		findings = append(findings, f)
	}
	return findings
}

func drift(s plan.Step) string {
	switch {
	case s.Action == report.Create:
		return "deleted the CRD"
	case len(s.Drift) == 0:
		return "changed who owns the CRD's fields"
	}
	return "changed the CRD, at " + prose.List(s.Drift, 10)
}
