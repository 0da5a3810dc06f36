package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/backup"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/health"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/migrate"
	"github.com/crdsync/crdsync/sync/internal/plan"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

var (
	// errStale means that a CRD is no longer as it was checked.
	errStale = errors.New("it kept changing between the check and the write; stop the other writer")
	// errBlocked ends a write whose step has gained a blocking finding.
	errBlocked = errors.New("blocked")
)

// write carries out one step, and keeps the result's copy of it up to date.
type write struct {
	*plan.Step
	applier   *Applier
	plan      *plan.Plan
	inventory *inventory.Inventory
	occasion  backup.Occasion

	backedUp atomic.Bool
	// migrated is true once the objects have been rewritten.
	migrated bool
	// written has each write of the CRD. There are several if it had to be planned again halfway.
	written []*aftermath
	// createdAt is set if the CRD is new, and is among the templates of the source's held release.
	createdAt time.Time
}

// run writes the CRD as it was checked, and asks for a new step if it has changed.
func (w *write) run(ctx context.Context) error {
	for conflicts := 0; ; conflicts++ {
		err := w.try(ctx)
		if errors.Is(err, errBlocked) {
			return nil
		}
		stale := errors.Is(err, errStale) || errors.Is(err, migrate.ErrChanged) || apierrors.IsConflict(err)
		if !stale || conflicts == limit.Conflicts {
			return err
		}
		// The other writer may be a later sync, whose work must not be undone.
		if err := w.applier.Store.Verify(ctx, w.inventory); err != nil {
			return err
		}
		before := *w.Step
		if *w.Step, err = w.plan.Replan(ctx, before, w.inventory); err != nil || w.IsBlocked() || !w.Writes() {
			return err
		}
		if w.migrated = before.Retires || w.migrated || len(w.written) > 0; w.migrated {
			w.ObjectFindings = withLateHarm(before.ObjectFindings, w.ObjectFindings)
		}
	}
}

func (w *write) try(ctx context.Context) error {
	defer w.StopWatching()
	if w.Retires {
		if err := w.retireVersions(ctx); err != nil {
			return err
		}
	}
	var (
		rendered, live *crdspec.CRD
		withdraws      bool
	)
	err := w.applier.Schemas.Hold(ctx, func() (err error) {
		if rendered, live, err = w.readAsChecked(ctx); err != nil {
			return err
		}
		if len(w.Route.Stranded) > 0 {
			return errStale // Someone has put a version back into storedVersions.
		}
		next := rendered
		if withdraws = w.Listed && (w.Retires || removesServedVersion(live, rendered)); withdraws {
			next = migrate.Withdrawal(live, rendered)
		}
		after := &aftermath{resurfacing: scan.PrepareResurfacing(ctx, w.applier.Client, live, next)}
		written, expect, err := w.put(ctx, next, live)
		if err == nil {
			after.begin(ctx, written, w.Watch, w.backUp)
			w.Entry, w.Expect, w.written, w.Watch = w.plan.EntryFor(written), expect, append(w.written, after), nil
		}
		return err
	})
	if err != nil || !withdraws {
		return err
	}
	return w.removeWithdrawn(ctx, rendered)
}

// readAsChecked reads both sides of the step again, and sees that its checks hold up to this moment.
func (w *write) readAsChecked(ctx context.Context) (rendered, live *crdspec.CRD, err error) {
	if w.ResourceVersion != "" {
		if live, err = w.applier.Client.Get(ctx, w.Name); err != nil {
			return nil, nil, err
		}
		if live == nil || live.ResourceVersion != w.ResourceVersion {
			return nil, nil, errStale
		}
	}
	if rendered, err = w.plan.Target.Load(ctx, w.Name); err != nil || !w.Listed {
		return rendered, live, err
	}
	before := w.ObjectFindings
	backUp := func(watching *check.Change) error { return w.backUp(ctx, watching) }
	if *w.Step, err = w.plan.Recheck(ctx, *w.Step, rendered, live, backUp); err != nil {
		return nil, nil, err
	}
	if w.migrated {
		w.ObjectFindings = withLateHarm(before, w.ObjectFindings)
	}
	if w.IsBlocked() {
		return nil, nil, errBlocked
	}
	return rendered, live, nil
}

// withLateHarm keeps the findings from before a migration, which are still worth
// reporting, and adds the harm that has arrived since.
func withLateHarm(before, since []report.Finding) []report.Finding {
	findings := slices.Clone(before)
	for _, f := range since {
		at := slices.IndexFunc(findings, func(g report.Finding) bool { return g.Code == f.Code })
		switch {
		case !f.Code.Blocks() && f.Code != report.NotBackedUp:
		case at < 0:
			findings = append(findings, f)
		case f.Blocking || f.Count > findings[at].Count:
			findings[at] = f
		}
	}
	return findings
}

// put is one server-side apply, after taking over other managers' fields if it has to.
func (w *write) put(ctx context.Context, next, live *crdspec.CRD) (*cluster.Metadata, *health.Expectation, error) {
	writer := w.plan.WriterOf(*w.Step)
	merged, err := merge.New(next, live, writer)
	if err != nil {
		return nil, nil, err
	}
	resourceVersion := merged.Next.ResourceVersion
	if merged.Takeover != nil {
		taken, err := w.applier.Client.PatchMetadata(ctx, w.Name, cluster.MetadataPatch{ManagedFields: merged.Takeover, ResourceVersion: resourceVersion})
		if err != nil {
			return nil, nil, fmt.Errorf("taking over its fields: %w", err)
		}
		resourceVersion = taken.ResourceVersion
	}
	body, err := merged.ApplyBody(resourceVersion)
	if err != nil {
		return nil, nil, err
	}
	written, err := w.applier.Client.Apply(ctx, w.Name, body)
	if err != nil {
		return nil, nil, err
	}
	w.Adopts = false
	if writer.CoWriter != nil {
		if live == nil && writer.CoWriter.Templated {
			w.createdAt = time.Now()
		}
		if written, err = w.disclaim(ctx, written); err != nil {
			return nil, nil, fmt.Errorf("leaving its fields to the release: %w", err)
		}
	}
	// A held release may have changed the spec a moment ago.
	if live != nil && (merged.SpecChanges || writer.CoWriter != nil && live.Generation > 1) {
		return written, health.Updated(live, merged.Next), nil
	}
	return written, health.Created(merged.Next), nil
}

// disclaim follows an apply, which cannot set a field without owning it.
func (w *write) disclaim(ctx context.Context, written *cluster.Metadata) (*cluster.Metadata, error) {
	for conflicts, current := 0, written; ; conflicts++ {
		entries, err := merge.Disclaim(current)
		if err != nil {
			return nil, err
		}
		current, err = w.applier.Client.PatchMetadata(ctx, w.Name, cluster.MetadataPatch{ManagedFields: entries, ResourceVersion: current.ResourceVersion})
		if !apierrors.IsConflict(err) || conflicts == limit.Conflicts {
			return current, err
		}
		if current, err = w.applier.Client.GetMetadata(ctx, w.Name); err != nil {
			return nil, err
		}
		if current == nil || current.UID != written.UID || current.Generation != written.Generation {
			return nil, errStale
		}
	}
}
