package sync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/health"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/migrate"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// errStale means that a CRD is no longer as it was checked.
var errStale = errors.New("it kept changing between the check and the write; stop the other writer")

// apply writes the steps wave by wave, and waits after each until its CRDs are usable.
func (r *run) apply(ctx context.Context) error {
	ready := slices.DeleteFunc(slices.Clone(r.steps), (*step).blocked)
	writes := slices.DeleteFunc(slices.Clone(ready), func(s *step) bool { return !s.writes() })
	// The server keeps encoding a group's whole OpenAPI document for as long as its CRDs keep changing.
	slices.SortStableFunc(writes, func(a, b *step) int { return crdspec.CompareGroups(a.name, b.name) })
	if err := r.awaitUsable(ctx, slices.DeleteFunc(ready, (*step).writes)); err != nil {
		return err
	}

	stage := Applying
	if r.repairing {
		stage = Repairing
	}
	written := r.counter(stage, len(writes))
	for _, wave := range byWave(writes, func(s *step) int { return s.wave }) {
		r.wrote = true
		var stopped atomic.Bool
		err := each(wave, crdsPerSource, func(s *step) error {
			if stopped.Load() {
				return nil
			}
			if err := r.writeChecked(ctx, s); err != nil {
				return fmt.Errorf("writing %s: %w", s.name, err)
			}
			if s.blocked() {
				stopped.Store(!r.repairing)
			} else if s.writes() {
				r.countRepair(s.name)
				written(s.name)
			}
			return nil
		})
		if err == nil {
			err = r.awaitUsable(ctx, wave)
		}
		if r.collectAftermath(ctx, wave); err != nil || stopped.Load() {
			return err
		}
	}
	return nil
}

// writeChecked writes a CRD as it was checked, and checks it again if it has changed.
func (r *run) writeChecked(ctx context.Context, s *step) error {
	for conflicts := 0; ; conflicts++ {
		err := r.write(ctx, s)
		if errors.Is(err, errBlocked) {
			return nil
		}
		stale := errors.Is(err, errStale) || errors.Is(err, migrate.ErrChanged) || apierrors.IsConflict(err)
		if !stale || conflicts == maxConflicts {
			return err
		}
		// The other writer may be a later sync, whose work must not be undone.
		if err := r.store.Verify(ctx, r.inv); err != nil {
			return err
		}
		planned := *s
		if err := r.withSlot(ctx, func() error { return r.examine(ctx, s, false) }); err != nil {
			return err
		}
		if s.blocked() || !s.writes() {
			return nil
		}
		if planned.retires || planned.migrated || len(s.written) > 0 {
			s.objectFindings, s.migrated = withLateHarm(planned.objectFindings, s.objectFindings), true
		}
	}
}

func (r *run) write(ctx context.Context, s *step) error {
	defer s.stopWatching()
	if s.retires {
		if err := r.retireVersions(ctx, s); err != nil {
			return err
		}
	}
	var (
		rendered, live *crdspec.CRD
		withdraws      bool
	)
	err := r.withSlot(ctx, func() (err error) {
		if rendered, live, err = r.asChecked(ctx, s); err != nil {
			return err
		}
		if len(s.route.Stranded) > 0 {
			return errStale // Someone has put a version back into storedVersions.
		}
		next := rendered
		if withdraws = s.listed && removesVersionInUse(s, live, rendered); withdraws {
			next = migrate.Withdrawal(live, rendered)
		}
		return r.putChecked(ctx, s, next, live)
	})
	if err != nil || !withdraws {
		return err
	}
	return r.removeWithdrawn(ctx, s, rendered)
}

// asChecked reads both sides of a step again, and sees that its checks hold up to this moment.
func (r *run) asChecked(ctx context.Context, s *step) (rendered, live *crdspec.CRD, err error) {
	if s.checked != "" {
		if live, err = r.client.Get(ctx, s.name); err != nil {
			return nil, nil, err
		}
		if live == nil || live.ResourceVersion != s.checked {
			return nil, nil, errStale
		}
	}
	if rendered, err = r.load(ctx, r.target, s.name); err != nil {
		return nil, nil, err
	}
	if s.listed {
		err = r.recheckObjects(ctx, s, rendered, live)
	}
	return rendered, live, err
}

// errBlocked ends a write whose step has gained a blocking finding.
var errBlocked = errors.New("blocked")

// recheckObjects lists the objects again, unless they have been watched without a gap.
func (r *run) recheckObjects(ctx context.Context, s *step, rendered, live *crdspec.CRD) error {
	for lists := 0; s.watching == nil || !s.watching.Scan.IsCurrent() && lists == 0 || s.watching.Scan.HasGap(); lists++ {
		if lists == maxConflicts {
			return errors.New("the API server keeps ending the watch of its objects, so they cannot be checked up to the write; sync again")
		}
		s.stopWatching()
		write, err := merge.New(rendered, live, r.inv.Owner, s.adopting)
		if err != nil {
			return err
		}
		if s.watching, err = r.change(ctx, s, write); err != nil {
			return err
		}
		s.watching.List(ctx)
	}
	if err := s.checkObjects(ctx, s.watching, check.Cutover); err != nil || !s.blocked() {
		return err
	}
	return errBlocked
}

// putChecked is put, and sets out to see what comes of it.
func (r *run) putChecked(ctx context.Context, s *step, next, live *crdspec.CRD) error {
	after := &aftermath{resurfacing: scan.PrepareResurfacing(ctx, r.client, live, next)}
	written, expect, err := r.put(ctx, next, live, s.adopting)
	if err != nil {
		return err
	}
	s.entry, s.expect, s.adopting = r.entryFor(s.name, written), expect, false
	after.begin(ctx, written, s.watching)
	s.written, s.watching = append(s.written, after), nil
	return nil
}

// put is one server-side apply, after taking over other managers' fields if it has to.
func (r *run) put(ctx context.Context, rendered, live *crdspec.CRD, adopting bool) (*cluster.Metadata, *health.Expectation, error) {
	write, err := merge.New(rendered, live, r.inv.Owner, adopting)
	if err != nil {
		return nil, nil, err
	}
	resourceVersion := write.Next.ResourceVersion
	if write.Takeover != nil {
		taken, err := r.client.PatchMetadata(ctx, live.Name, cluster.MetadataPatch{ManagedFields: write.Takeover, ResourceVersion: resourceVersion})
		if err != nil {
			return nil, nil, fmt.Errorf("taking over its fields: %w", err)
		}
		resourceVersion = taken.ResourceVersion
	}
	body, err := write.ApplyBody(resourceVersion)
	if err != nil {
		return nil, nil, err
	}
	written, err := r.client.Apply(ctx, rendered.Name, body)
	if err != nil {
		return nil, nil, err
	}
	if live != nil && write.SpecChanges {
		return written, health.Updated(live, write.Next), nil
	}
	return written, health.Created(write.Next), nil
}

func (r *run) awaitUsable(ctx context.Context, steps []*step) error {
	var expected []*health.Expectation
	for _, s := range steps {
		if s.expect != nil {
			expected = append(expected, s.expect)
		}
	}
	if len(expected) == 0 {
		return nil
	}
	err := health.Wait(ctx, r.client, expected, func(usable int) {
		r.tell(Progress{Source: r.src.Name, Stage: Verifying, Done: usable, Total: len(expected)})
	})
	if err != nil {
		for _, s := range steps {
			s.entry = nil
		}
	}
	return err
}
