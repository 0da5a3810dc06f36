package sync

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/health"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/migrate"
)

// step is the plan for one CRD. It holds no schema: the CRD is read again when
// its turn comes, and planned again if it has changed by then.
type step struct {
	name     string
	action   report.Action
	findings []report.Finding
	wave     int
	// checked is the resourceVersion that the checks saw; empty for a new CRD.
	checked  string
	adopting bool
	// retires is true if objects have to be gone through before the write.
	retires      bool
	route        migrate.Route
	reusedDryRun bool
	// listedAt is when the checks finished with the objects, if they listed them.
	listedAt time.Time

	// shared is true if another source of the config owns the CRD. awaits is
	// that source while it has yet to write it.
	shared bool
	awaits *Target
	// entry is set once the CRD is as the source wants it.
	entry *inventory.Entry
	// expect is what the server has to show before that counts.
	expect *health.Expectation
}

func (s *step) writes() bool  { return s.action.Writes() }
func (s *step) blocked() bool { return check.Blocks(s.findings) }

// plan makes a step for every CRD that the target ships.
func (r *run) plan(ctx context.Context) error {
	r.names = &check.Names{Client: r.client, Live: r.live, Rendered: r.renderedNames}
	r.steps = nil
	var unknown []*step
	for _, name := range slices.Sorted(maps.Keys(r.target.ships)) {
		s := &step{name: name}
		r.steps = append(r.steps, s)
		if !r.recognise(s) && !r.recallObservation(s) {
			unknown = append(unknown, s)
		}
	}
	if err := r.examineAll(ctx, unknown, true); err != nil {
		return err
	}
	if r.readOnly() || r.held || r.blocked() && !r.repairing {
		return nil
	}
	// What is about to be written may not rest on a dry run of an earlier poll.
	return r.examineAll(ctx, slices.DeleteFunc(unknown, func(s *step) bool { return !s.reusedDryRun || s.blocked() }), false)
}

// recognise completes a step from metadata alone, if the render and the CRD are
// both as the inventory recorded them.
func (r *run) recognise(s *step) bool {
	live := r.live[s.name]
	if live == nil || live.DeletionTimestamp != nil || len(r.duplicateFiles(s.name)) > 0 {
		return false
	}
	entry, known := r.inv.CRDs[s.name]
	if r.inv.Owner.Owns(live) {
		known = known && entry.Metadata == merge.Fingerprint(live)
	} else {
		owner, _ := r.ownerOf(s.name, live)
		entry, known = r.inv.Shared[s.name]
		known = known && owner != nil && owner.ships[s.name].digest == entry.OwnerDigest
	}
	if !known || entry.Digest != r.target.ships[s.name].digest || entry.UID != live.UID || entry.Generation != live.Generation {
		return false
	}
	entry.Notes = r.target.ships[s.name].notes
	s.action, s.entry, s.shared = report.Unchanged, &entry, !r.inv.Owner.Owns(live)
	s.findings = noteFindings(s.name, r.target.ships[s.name].notes)
	if !s.shared {
		s.findings = append(s.findings, r.helmStillOwns(live)...)
	}
	return true
}

func (r *run) examineAll(ctx context.Context, steps []*step, reuseDryRuns bool) error {
	checked := r.counter(Checking, len(steps))
	return each(steps, crdsPerSource, func(s *step) error {
		err := r.withSlot(ctx, func() error { return r.examine(ctx, s, reuseDryRuns) })
		if err != nil {
			return fmt.Errorf("checking %s: %w", s.name, err)
		}
		r.rememberObservation(s)
		checked(s.name)
		return nil
	})
}

// A CRD's status changes several times in its first second, and an injector may follow.
const maxConflicts = 8

// examine plans one CRD from its full live state.
func (r *run) examine(ctx context.Context, s *step, reuseDryRuns bool) error {
	rendered, err := r.load(ctx, r.target, s.name)
	if err != nil {
		return err
	}
	for conflicts := 0; ; conflicts++ {
		live, err := r.client.Get(ctx, s.name)
		if err != nil {
			return err
		}
		*s = step{name: s.name, findings: noteFindings(s.name, r.target.ships[s.name].notes)}
		if err = r.judge(ctx, s, rendered, live, reuseDryRuns); !apierrors.IsConflict(err) || conflicts == maxConflicts {
			return err
		}
	}
}

func (r *run) judge(ctx context.Context, s *step, rendered, live *crdspec.CRD, reuseDryRuns bool) error {
	if files := r.duplicateFiles(s.name); len(files) > 0 {
		s.action = actionOn(live)
		s.findings = append(s.findings, duplicateFinding(s.name, files))
		return nil
	}
	var liveObject metav1.Object
	if live != nil {
		liveObject, s.checked = live, live.ResourceVersion
	}
	owner, foreign := r.ownerOf(s.name, liveObject)
	if owner != nil {
		return r.judgeShared(ctx, s, owner, rendered, live)
	}

	s.adopting = foreign
	write, err := merge.New(rendered, live, r.inv.Owner, s.adopting)
	if err != nil {
		return err
	}
	if live != nil && live.DeletionTimestamp == nil && !write.Needed() {
		s.action, s.entry = report.Unchanged, r.entryFor(s.name, live)
		s.findings = append(s.findings, r.helmStillOwns(live)...)
		// The run that wrote it may have been stopped before it was usable.
		s.expect = health.Created(live)
		if live.Generation > 1 && r.inv.Attempt != nil {
			s.expect = health.Updated(live, live)
		}
		return nil
	}
	s.action = actionOn(live)
	if s.wave, err = marks.Wave(rendered); err != nil {
		return err
	}
	return r.check(ctx, s, write, reuseDryRuns)
}

func (r *run) check(ctx context.Context, s *step, write *merge.Write, reuseDryRuns bool) error {
	if paused := r.contention(s.name, write.Live); paused != nil {
		s.findings = append(s.findings, *paused)
		return nil
	}
	change := r.change(s, write)
	change.Reuse = reuseDryRuns
	findings, err := check.Run(ctx, change)
	s.findings = append(s.findings, findings...)
	s.reusedDryRun = change.Reused
	s.learn(change)
	if write.Live != nil && !slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Code == report.NotAdopted }) {
		s.findings = append(s.findings, r.helmStillOwns(write.Live)...)
	}
	return err
}

func (r *run) change(s *step, write *merge.Write) *check.Change {
	return &check.Change{
		Write:     write,
		Client:    r.client,
		Source:    r.src,
		Revision:  r.target.revision,
		Inventory: r.inv,
		Foreign:   s.adopting,
		Exclusion: func() string { return r.exclusion(s.name) },
		Repair:    r.inv.CRDs[s.name].Digest == r.target.ships[s.name].digest,
		Names:     r.names,
		DryRuns:   &r.dryRuns,
	}
}

// learn keeps what the checks found out about the objects.
func (s *step) learn(change *check.Change) {
	s.retires, s.route = change.Retires(), change.Route()
	if change.Listed() {
		s.listedAt = time.Now()
	}
}

func actionOn(live *crdspec.CRD) report.Action {
	if live == nil {
		return report.Create
	}
	return report.Update
}

func (r *run) entryFor(name string, live metav1.Object) *inventory.Entry {
	return &inventory.Entry{
		UID:        live.GetUID(),
		Generation: live.GetGeneration(),
		Digest:     r.target.ships[name].digest,
		Metadata:   merge.Fingerprint(live),
		Notes:      r.target.ships[name].notes,
	}
}

func (r *run) duplicateFiles(name string) []string {
	if r.target.bundle != nil {
		for _, duplicate := range r.target.bundle.Duplicates {
			if duplicate.Name == name {
				return duplicate.Files
			}
		}
	}
	return nil
}
