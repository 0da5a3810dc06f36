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
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// step is the plan for one CRD. It holds no schema: the CRD is read again when
// its turn comes, and planned again if it has changed by then.
type step struct {
	name   string
	action report.Action
	// findings are about the CRD, and objectFindings about its objects as they were last seen.
	findings, objectFindings []report.Finding
	wave                     int
	// checked is the resourceVersion that the checks saw; empty for a new CRD.
	checked  string
	adopting bool
	// retires is true if objects have to be gone through before the write.
	retires      bool
	route        migrate.Route
	reusedDryRun bool
	// listed is true if the findings rest on a list of the objects.
	listed bool
	// watching is the check of a kind with many objects, which goes on until the write.
	watching *check.Change
	// migrated is true once the objects have been rewritten.
	migrated bool
	// written has each write of the CRD. There are several if it had to be planned again halfway.
	written []*aftermath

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
func (s *step) blocked() bool { return check.Blocks(s.findings) || check.Blocks(s.objectFindings) }

// plan makes a step for every CRD that the target ships.
func (r *run) plan(ctx context.Context) error {
	r.names = &check.Names{Client: r.client, Live: r.live, Rendered: r.renderedNames}
	r.steps, r.unkept, r.planned = nil, r.unkeptByRelease(), time.Now()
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
	if err := r.examineAll(ctx, slices.DeleteFunc(unknown, func(s *step) bool { return !s.reusedDryRun || s.blocked() }), false); err != nil {
		return err
	}
	// What has arrived while the other CRDs were checked still stops the whole revision.
	for _, s := range r.steps {
		if s.watching != nil {
			if err := s.checkObjects(ctx, s.watching, check.Objects); err != nil {
				return fmt.Errorf("checking %s: %w", s.name, err)
			}
		}
	}
	return nil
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
		// A webhook may hang, and must not hold a slot while it does.
		if live := r.live[s.name]; live != nil && merge.HasWebhook(live) {
			r.conversions.Try(ctx, specOf(live), r.planned).Wait(ctx)
		}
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
		s.stopWatching()
		*s = step{name: s.name, written: s.written, findings: noteFindings(s.name, r.target.ships[s.name].notes)}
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
	change, err := r.change(ctx, s, write)
	if err != nil {
		return err
	}
	change.Reuse = reuseDryRuns
	findings, err := check.CRD(ctx, change)
	s.findings, s.reusedDryRun = append(s.findings, findings...), change.Reused
	if write.Live != nil && !slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Code == report.NotAdopted }) {
		s.findings = append(s.findings, r.helmStillOwns(write.Live)...)
	}
	if err != nil || s.blocked() {
		return err
	}
	s.watching, err = change, s.checkObjects(ctx, change, check.Objects)
	if err != nil || s.blocked() || !s.listed || change.ReadOnly || change.Found().Of(scan.Exists).Count < manyObjects {
		s.stopWatching()
	}
	return err
}

// To go on watching a kind holds its schemas in memory. One with fewer objects than
// this is listed again when its turn comes, which takes a moment.
const manyObjects = 500

func (r *run) change(ctx context.Context, s *step, write *merge.Write) (*check.Change, error) {
	server, err := scan.ServerOf(ctx, r.client)
	if err != nil {
		return nil, err
	}
	change := &check.Change{
		Write:     write,
		Client:    r.client,
		Server:    server,
		Source:    r.src,
		Revision:  r.target.revision,
		Inventory: r.inv,
		Foreign:   s.adopting,
		Exclusion: func() string { return r.exclusion(s.name) },
		Repair:    r.inv.CRDs[s.name].Digest == r.target.ships[s.name].digest,
		ReadOnly:  r.readOnly() || r.held,
		Names:     r.names,
		Referrers: r.referrers.Since(r.client, r.target.polled),
		DryRuns:   &r.dryRuns,
	}
	if write.Live != nil && write.SpecChanges && crdspec.HasWebhook(write.Live) {
		change.Conversion, _ = r.conversions.Try(ctx, specOf(write.Live), r.planned).Wait(ctx)
	}
	return change, nil
}

// checkObjects keeps what the checks find out about the objects.
func (s *step) checkObjects(ctx context.Context, change *check.Change, checks func(context.Context, *check.Change) ([]report.Finding, error)) error {
	findings, err := checks(ctx, change)
	if err != nil {
		return err
	}
	if s.migrated {
		findings = withLateHarm(s.objectFindings, findings)
	}
	s.objectFindings, s.retires, s.route = findings, change.Retires(), change.Route()
	s.listed = change.Found().Listed && change.Found().Err == nil
	return nil
}

// withLateHarm keeps the findings from before a migration, which are still worth
// reporting, and adds the harm that has arrived since.
func withLateHarm(before, since []report.Finding) []report.Finding {
	findings := slices.Clone(before)
	for _, f := range since {
		at := slices.IndexFunc(findings, func(g report.Finding) bool { return g.Code == f.Code })
		switch {
		case !f.Code.Blocks():
		case at < 0:
			findings = append(findings, f)
		case f.Blocking || f.Count > findings[at].Count:
			findings[at] = f
		}
	}
	return findings
}

func (s *step) stopWatching() {
	if s.watching != nil && s.watching.Scan != nil {
		s.watching.Scan.Close()
	}
	s.watching = nil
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
