// Package apply carries out a plan. It is the only part of a sync that writes CRDs and objects.
package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/health"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/migrate"
	"github.com/crdsync/crdsync/sync/internal/plan"
	"github.com/crdsync/crdsync/sync/internal/progress"
	"github.com/crdsync/crdsync/sync/internal/prune"
)

// Applier applies plans. It is safe for concurrent use on different sources.
type Applier struct {
	Client  *cluster.Client
	Store   *inventory.Store
	Schemas limit.Schemas
	Repairs *plan.Repairs

	migrations migrate.History
}

// Result is what came of a plan, also of one that failed halfway.
type Result struct {
	// Steps are the plan's as they ended. A CRD that changed after its check has been planned again.
	Steps []plan.Step
	// Inventory is the plan's, with the attempt, the incidents and the entries of a repair.
	Inventory *inventory.Inventory
	// Wrote says that a write was tried. Changed names the CRDs that one reached, and Written has each as it was left.
	Wrote   bool
	Changed []string
	Written cluster.CRDs
	// CreatedAt is when the last CRD was created that the source's held release has among its templates.
	CreatedAt time.Time
}

// DryRun returns the result of an Apply in which every write succeeds, and writes nothing.
func DryRun(p *plan.Plan) Result {
	result := Result{Steps: p.Steps, Inventory: p.Inventory}
	for _, step := range p.Steps {
		if step.Writes() && !step.IsBlocked() {
			result.Wrote, result.Changed = true, append(result.Changed, step.Name)
		}
	}
	return result
}

// Apply writes the steps that are not blocked, wave by wave, and waits after each wave until its CRDs are usable.
func (a *Applier) Apply(ctx context.Context, p *plan.Plan) (Result, error) {
	result := Result{Steps: slices.Clone(p.Steps), Inventory: clone(p.Inventory), Written: cluster.CRDs{}}
	var unchanged, writes []*write
	for i, step := range result.Steps {
		w := &write{Step: &result.Steps[i], applier: a, plan: p, inventory: result.Inventory}
		switch {
		case step.IsBlocked():
		case step.Writes():
			writes = append(writes, w)
		default:
			unchanged = append(unchanged, w)
		}
	}
	var err error
	if len(writes) > 0 {
		err = a.begin(ctx, p, result.Inventory)
	}
	if err == nil {
		err = a.awaitUsable(ctx, unchanged)
	}
	if err == nil && len(writes) > 0 {
		occasion := occasionOf(p, result.Inventory)
		for _, w := range writes {
			w.occasion = occasion
		}
		result.Wrote, err = true, a.writeAll(ctx, p, result.Inventory, writes)
	}
	for _, w := range writes {
		if w.createdAt.After(result.CreatedAt) {
			result.CreatedAt = w.createdAt
		}
		if w.backedUp.Load() && len(w.written) > 0 {
			w.ObjectFindings = check.NoteBackup(w.ObjectFindings, w.occasion.Source, w.occasion.ID())
		}
		if len(w.written) > 0 {
			result.Changed, result.Written[w.Name] = append(result.Changed, w.Name), w.written[len(w.written)-1].crd
		}
	}
	if p.IsRepair() {
		enter(result.Inventory, result.Steps)
	}
	return result, err
}

func (a *Applier) writeAll(ctx context.Context, p *plan.Plan, inv *inventory.Inventory, writes []*write) error {
	// The server keeps encoding a group's whole OpenAPI document for as long as its CRDs keep changing.
	slices.SortStableFunc(writes, func(a, b *write) int { return crdspec.CompareGroups(a.Name, b.Name) })
	waves := map[int][]*write{}
	for _, w := range writes {
		waves[w.Wave] = append(waves[w.Wave], w)
	}
	written := progress.Counter(ctx, progress.Applying, len(writes))
	if p.IsRepair() {
		written = progress.Counter(ctx, progress.Repairing, len(writes))
	}

	for _, number := range slices.Sorted(maps.Keys(waves)) {
		var stopped atomic.Bool
		err := limit.Each(waves[number], limit.CRDsPerSource, func(w *write) error {
			if stopped.Load() {
				return nil
			}
			if err := w.run(ctx); err != nil {
				return fmt.Errorf("writing %s: %w", w.Name, err)
			}
			if w.IsBlocked() {
				stopped.Store(!p.IsRepair())
			} else if w.Writes() {
				if p.Rewrites() {
					a.Repairs.Count(w.Name)
				}
				written(w.Name, w.Drift...)
			}
			return nil
		})
		if err == nil {
			err = a.awaitUsable(ctx, waves[number])
		}
		if a.collectAftermath(ctx, inv, waves[number]); err != nil || stopped.Load() {
			return err
		}
	}
	return nil
}

func (a *Applier) awaitUsable(ctx context.Context, writes []*write) error {
	var expected []*health.Expectation
	for _, w := range writes {
		if w.Expect != nil {
			expected = append(expected, w.Expect)
		}
	}
	if len(expected) == 0 {
		return nil
	}
	err := health.Wait(ctx, a.Client, expected, func(usable int) {
		progress.Report(ctx, progress.Step{Stage: progress.Verifying, Done: usable, Total: len(expected)})
	})
	if err != nil {
		for _, w := range writes {
			w.Entry = nil
		}
	}
	return err
}

// Prune deletes a CRD that the guards have let go, after asking them once more. It returns why the CRD stays, or "".
func (a *Applier) Prune(ctx context.Context, inv *inventory.Inventory, candidate prune.Candidate) (retained string, err error) {
	// Unless the revision is recorded first, a repair after a kill would bring the
	// CRD back. A later sync may have brought it back too.
	if err := a.Store.Save(ctx, inv); err != nil {
		return "", err
	}
	if err := a.Store.Verify(ctx, inv); err != nil {
		return "", err
	}
	if retained, err = prune.Delete(ctx, &candidate); err == nil && retained == "" {
		progress.Report(ctx, progress.Step{Stage: progress.Pruning, CRD: candidate.Live.Name})
	}
	return retained, err
}

// RestoreDeleteGuard cleans up after a sync that was killed in the middle of a delete.
func (a *Applier) RestoreDeleteGuard(ctx context.Context, inv *inventory.Inventory, live cluster.CRDs) error {
	for name := range inv.CRDs {
		if crd := live[name]; crd != nil && prune.GuardLifted(crd) {
			if err := prune.RestoreGuard(ctx, a.Client, name); err != nil {
				return err
			}
		}
	}
	return nil
}
