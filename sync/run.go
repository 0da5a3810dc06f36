package sync

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// run is one source on its way from a Target to a Report.
type run struct {
	*Syncer
	src    config.Source
	target *Target
	// peers is every source of the config, this one included, in the file's order.
	peers []*Target
	live  map[string]*cluster.Metadata

	planOnly bool
	// plannedWriters is, in a plan, the sources that a sync would have written by now.
	plannedWriters sets.Set[string]
	// held is true while an earlier wave is not Ready.
	held bool
	// repairing puts back each CRD of the Ready revision that it can, where a
	// new revision is written whole or not at all.
	repairing bool
	// mending is a repair on the side, while the source's own target cannot be written.
	mending bool
	// resuming is true if an earlier run began to write this revision.
	resuming bool

	inv *inventory.Inventory
	// unrecorded is the CRDs that carry this source's marks, and that its inventory lacked.
	unrecorded sets.Set[string]
	deadline   *deadline
	// planned is when the plan began.
	planned time.Time
	names   *check.Names
	unkept  map[string]marks.Unkept
	steps   []*step
	result  report.Source

	wrote, wouldWrite, awaitsOwner, finished bool
	// overtaken is true once another sync has written the inventory. This one then writes nothing more.
	overtaken bool
}

// converge syncs the source.
func (r *run) converge(ctx context.Context) {
	if r.open(ctx) {
		r.attempt(ctx)
	}
	r.conclude(ctx)
}

// conclude leaves finish to the caller while the outcome depends on other sources,
// or on a webhook, which later waves are not to wait for.
func (r *run) conclude(ctx context.Context) {
	switch {
	case r.awaitsOwner:
	case r.result.State == report.Ready && len(r.departed()) > 0, len(r.webhookCRDs()) > 0:
		if r.wrote {
			r.record(ctx)
		}
	default:
		r.finish(ctx)
	}
}

// convergeAgain keeps the actions of a first try that wrote, since this one finds them done.
func (r *run) convergeAgain(ctx context.Context) {
	first, wrote := r.result, r.wrote
	r.awaitsOwner, r.result.Error = false, ""
	r.attempt(ctx)
	if wrote && (r.result.State == report.Ready || r.awaitsOwner) {
		r.result.CRDs, r.result.Findings = first.CRDs, first.Findings
	}
	r.conclude(ctx)
}

// open reads the inventory, and reports whether there is anything to sync.
func (r *run) open(ctx context.Context) bool {
	r.result = report.Source{Name: r.src.Name, Version: r.target.revision.Version, Revision: r.target.revision.ID}
	ctx, _, cancel := withDeadline(ctx, r.src.Timeout, 0)
	defer cancel()
	inv, err := r.store.Get(ctx, r.src.Name)
	if err == nil && r.opts.DerivedNames {
		err = r.target.checkLocator(inv)
	}
	if err == nil && !r.readOnly() && r.target.outdatedBy(inv) {
		err = inventory.ErrOvertaken
	}
	if err != nil {
		r.fail(withCause(ctx, err))
		return false
	}
	inv.Release = source.ReleaseOf(r.src)
	r.inv, r.unrecorded = inv, addMarked(inv, r.live)
	r.resuming = inv.Attempt != nil && inv.Attempt.Fingerprint == r.target.revision.Fingerprint
	switch {
	case r.src.Suspend:
		r.result.State, r.result.Version, r.result.Revision = report.Suspended, inv.Ready.Version, inv.Ready.ID
		r.result.Error = r.target.member.skipped
	case r.target.err != nil:
		r.fail(r.target.err)
	default:
		return true
	}
	return false
}

// attempt plans the target and, if nothing stands in the way, writes it.
func (r *run) attempt(ctx context.Context) {
	ctx, deadline, cancel := withDeadline(ctx, r.src.Timeout, r.target.took)
	defer cancel()
	r.deadline = deadline

	state, err := r.planAndApply(ctx)
	r.result.CRDs, r.result.Findings = nil, nil
	for _, s := range r.steps {
		if s.action != "" {
			r.result.CRDs = append(r.result.CRDs, report.CRD{Name: s.name, Action: s.action})
		}
		r.result.Findings = append(append(r.result.Findings, s.findings...), s.objectFindings...)
	}
	if r.result.State = state; err != nil {
		r.fail(withCause(ctx, err))
	}
}

func (r *run) planAndApply(ctx context.Context) (report.State, error) {
	if err := r.plan(ctx); err != nil {
		return report.Failed, err
	}
	writes := slices.ContainsFunc(r.steps, (*step).writes)
	switch {
	case r.blocked() && !r.repairing:
		return report.Blocked, nil
	case writes && r.held && !r.src.Observe:
		return report.Waiting, nil
	case r.defersToOwner() && !r.src.Observe:
		return r.awaitOwner(), nil
	case r.readOnly():
		return r.foresee(writes), nil
	}

	if writes {
		if err := r.begin(ctx); err != nil {
			return report.Failed, err
		}
	}
	err := r.apply(ctx)
	if r.repairing {
		r.recordSteps()
	}
	switch {
	case err != nil:
		return report.Failed, err
	case r.blocked():
		return report.Blocked, nil
	case r.awaited() != nil:
		return r.awaitOwner(), nil
	}
	if !r.mending {
		r.commit()
	}
	return report.Ready, nil
}

// foresee returns the state of a plan that nothing keeps from being written.
func (r *run) foresee(writes bool) report.State {
	r.wouldWrite = !r.src.Observe
	switch {
	case r.wouldWrite && r.awaited() != nil:
		return r.awaitOwner()
	case writes:
		return report.OutOfSync
	}
	return report.Ready
}

func (r *run) readOnly() bool {
	return r.planOnly || r.src.Observe
}

func (r *run) blocked() bool {
	return slices.ContainsFunc(r.steps, (*step).blocked)
}

func (r *run) fail(err error) {
	r.result.State = report.Failed
	r.overtaken = r.overtaken || errors.Is(err, inventory.ErrOvertaken)
	r.addError(err)
}

func (r *run) addError(err error) {
	r.result.Error = strings.TrimPrefix(r.result.Error+"; "+err.Error(), "; ")
}

// finish settles the CRDs that left the source, and records the outcome.
func (r *run) finish(ctx context.Context) {
	r.finished = true
	if r.inv != nil && !r.overtaken && !r.src.Suspend && r.target.err == nil {
		limited, _, cancel := withDeadline(ctx, r.src.Timeout, 0)
		if err := r.settleDeparted(limited); err != nil {
			r.fail(withCause(limited, err))
		}
		cancel()
	}
	r.result.Findings = slices.Concat(r.result.Findings, r.failingConversions(ctx), r.incidents())
	slices.SortStableFunc(r.result.CRDs, func(a, b report.CRD) int { return strings.Compare(a.Name, b.Name) })
	slices.SortStableFunc(r.result.Findings, func(a, b report.Finding) int { return strings.Compare(a.CRD, b.CRD) })
	r.record(ctx)
	r.tell(Progress{Source: r.src.Name, Stage: Finished})
}
