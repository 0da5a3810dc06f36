package sync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/health"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/migrate"
)

// A list of objects older than this is taken again before the write that rests on it.
const listLifetime = 2 * time.Second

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
		if err != nil || stopped.Load() {
			return err
		}
		if err := r.awaitUsable(ctx, wave); err != nil {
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
		if planned.retires {
			s.findings = planned.findings // What the migration has resolved is still worth reporting.
		}
	}
}

func (r *run) write(ctx context.Context, s *step) error {
	if s.retires {
		if err := r.retireVersions(ctx, s); err != nil {
			return err
		}
		s.retires = false
	}
	return r.withSlot(ctx, func() error {
		rendered, live, err := r.asChecked(ctx, s)
		if err != nil {
			return err
		}
		if s.retires {
			return errStale // An object has come to depend on a version that goes.
		}
		written, expect, err := r.put(ctx, rendered, live, s.adopting)
		if err != nil {
			return err
		}
		s.entry, s.expect = r.entryFor(s.name, written), expect
		return nil
	})
}

// asChecked reads both sides of a step again, and sees that its checks still hold.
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
	if !s.listedAt.IsZero() && time.Since(s.listedAt) > listLifetime {
		err = r.recheckObjects(ctx, s, rendered, live)
	}
	return rendered, live, err
}

// errBlocked ends a write whose step has gained a blocking finding.
var errBlocked = errors.New("blocked")

func (r *run) recheckObjects(ctx context.Context, s *step, rendered, live *crdspec.CRD) error {
	write, err := merge.New(rendered, live, r.inv.Owner, s.adopting)
	if err != nil {
		return err
	}
	change := r.change(s, write)
	findings, err := check.Objects(ctx, change)
	if s.learn(change); err != nil || !check.Blocks(findings) {
		return err
	}
	s.findings = append(s.findings, slices.DeleteFunc(findings, func(f report.Finding) bool { return !f.Blocking })...)
	return errBlocked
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
