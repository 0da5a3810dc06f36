package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/internal/schemadiff"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/conversion"
	"github.com/crdsync/crdsync/sync/internal/health"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/progress"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// To go on watching a kind holds its schemas in memory. One with fewer objects than
// this is listed again just before the write, which takes a moment.
const manyObjects = 500

func (c *checker) checkAll(ctx context.Context, steps []*Step, reuseDryRuns bool) error {
	checked := progress.Counter(ctx, progress.Checking, len(steps))
	return limit.Each(steps, limit.CRDsPerSource, func(s *Step) error {
		// A webhook may hang, and no schema is to be held while it does.
		if live := c.Live[s.Name]; live != nil && merge.HasWebhook(live) {
			c.planner.Conversions.Try(ctx, conversion.SpecOf(live), c.began).Wait(ctx)
		}
		if err := c.checkCRD(ctx, s, reuseDryRuns); err != nil {
			return fmt.Errorf("checking %s: %w", s.Name, err)
		}
		checked(s.Name)
		return nil
	})
}

// checkCRD makes a step anew, from the whole rendered and live CRD.
func (c *checker) checkCRD(ctx context.Context, s *Step, reuseDryRuns bool) error {
	return c.planner.Schemas.Hold(ctx, func() error {
		rendered, err := c.Target.Load(ctx, s.Name)
		if err != nil {
			return err
		}
		for conflicts := 0; ; conflicts++ {
			live, err := c.planner.Client.Get(ctx, s.Name)
			if err != nil {
				return err
			}
			s.StopWatching()
			*s = Step{Name: s.Name, Findings: noteFindings(s.Name, c.Target.CRDs[s.Name].Notes), madeFor: c.Target}
			if err = c.compare(ctx, s, rendered, live, reuseDryRuns); !apierrors.IsConflict(err) || conflicts == limit.Conflicts {
				return err
			}
		}
	})
}

// compare finds a step's action, and has a write checked.
func (c *checker) compare(ctx context.Context, s *Step, rendered, live *crdspec.CRD, reuseDryRuns bool) error {
	action := report.Create
	if live != nil {
		action, s.ResourceVersion = report.Update, live.ResourceVersion
	}
	if files := duplicateFiles(c.Target, s.Name); len(files) > 0 {
		s.Action, s.Findings = action, append(s.Findings, duplicateFinding(s.Name, files))
		return nil
	}
	verdict := ownerOf(c.claimant, s.Name, live)
	if verdict.Other != "" {
		return c.compareShared(ctx, s, c.peer(verdict.Other), rendered, live)
	}

	s.Adopts = verdict.Foreign
	write, err := merge.New(rendered, live, c.WriterOf(*s))
	if err != nil {
		return err
	}
	if live != nil && live.DeletionTimestamp == nil && !write.Needed() {
		s.Action, s.Entry = report.Unchanged, c.EntryFor(live)
		s.Findings = append(s.Findings, c.neighbourFindings(live, live)...)
		// The sync that wrote it may have been stopped before it was usable, and a held release does not wait for that.
		s.Expect = health.Created(live)
		if live.Generation > 1 && (c.Inventory.Attempt != nil || c.Target.CRDs[s.Name].CoWriter != nil) {
			s.Expect = health.Updated(live, live)
		}
		return nil
	}
	s.Action = action
	if s.Wave, err = marks.Wave(rendered); err != nil {
		return err
	}
	var objects *scan.Result
	if c.rewrites && c.planner.Repairs.pause(s.Name, c.Target.Source.Interval) {
		s.Findings = append(s.Findings, contended(s.Name, live, c.Target.Source.Interval))
		if live != nil {
			s.Findings = append(s.Findings, c.neighbourFindings(live, write.Next)...)
		}
	} else if objects, err = c.checkWrite(ctx, s, write, reuseDryRuns); err != nil {
		return err
	}
	if err := c.describe(s, write, objects); err != nil {
		return err
	}
	c.yieldToRelease(s, live)
	return nil
}

// describe gives a step its Diff and its Drift.
func (c *checker) describe(s *Step, write *merge.Write, objects *scan.Result) error {
	isDrift := c.IsRepair() && write.Live != nil
	if !c.planner.Diff && !isDrift {
		return nil
	}
	changes, err := schemadiff.All(write.Live, write.Next)
	if c.planner.Diff {
		s.Diff = check.Diff(changes, objects)
	}
	if isDrift {
		s.Drift = check.Drift(changes)
	}
	return err
}

// checkWrite returns what the change does to the objects, or nil if it is blocked before they are looked at.
func (c *checker) checkWrite(ctx context.Context, s *Step, write *merge.Write, reuseDryRuns bool) (*scan.Result, error) {
	change, err := c.newChange(ctx, s, write)
	if err != nil {
		return nil, err
	}
	change.Reuse = reuseDryRuns
	findings, err := check.CRD(ctx, change)
	s.Findings, s.reused = append(s.Findings, findings...), change.Reused
	if write.Live != nil && !slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Code == report.NotAdopted }) {
		s.Findings = append(s.Findings, c.neighbourFindings(write.Live, write.Next)...)
	}
	if err != nil || s.IsBlocked() {
		return nil, err
	}
	s.Watch = change
	err = s.checkObjects(ctx, check.Objects)
	if err != nil || s.IsBlocked() || !s.Listed || c.readOnly || change.Found().Of(scan.Exists).Count < manyObjects {
		s.StopWatching()
	}
	if change.Conversion.TimedOut && change.Scan == nil {
		return nil, err
	}
	return change.Found(), err
}

func (c *checker) newChange(ctx context.Context, s *Step, write *merge.Write) (*check.Change, error) {
	client, name := c.planner.Client, s.Name
	server, err := scan.ServerOf(ctx, client)
	if err != nil {
		return nil, err
	}
	change := &check.Change{
		Write:      write,
		Client:     client,
		Server:     server,
		Source:     c.Target.Source,
		Revision:   c.Target.Revision,
		Inventory:  c.Inventory,
		Deployers:  heldRelease(c.Target, name),
		Foreign:    s.Adopts,
		Exclusion:  func() string { return exclusion(c.Input, name) },
		Repair:     c.Inventory.CRDs[name].Digest == c.Target.CRDs[name].Digest,
		ReadOnly:   c.readOnly,
		AllObjects: c.planner.AllObjects,
		Names:      c.names,
		Referrers:  c.planner.referrers.Since(client, c.Target.Polled),
		DryRuns:    &c.planner.dryRuns,
	}
	if src := c.Target.Source; write.Live != nil && src.BacksUp() && !c.readOnly {
		// A loss that is not allowed blocks the write, unless it arrives too late for that.
		mayLose := slices.ContainsFunc(src.Allow, func(a config.Allow) bool { return a.Concerns(report.DataLoss, name, c.Target.Revision.Version) })
		change.Backup = c.planner.Backups.NewDraft(write.Live, mayLose)
	}
	if write.Live != nil && write.SpecChanges && crdspec.HasWebhook(write.Live) {
		change.Conversion, _ = c.planner.Conversions.Try(ctx, conversion.SpecOf(write.Live), c.began).Wait(ctx)
	}
	return change, nil
}

// Replan returns a new step for a CRD that has changed since it was planned. inv is the inventory as it is now.
func (p *Plan) Replan(ctx context.Context, s Step, inv *inventory.Inventory) (Step, error) {
	c := *p.checker
	c.Inventory = inv
	err := c.checkCRD(ctx, &s, false)
	return s, err
}

// Recheck returns the step with the findings on its objects as of this moment, and with a
// Watch on them. It lists them again, unless they have been watched without a gap.
//
// backUp is called before that moment, since it may take long, and what arrives meanwhile has to be checked too.
func (p *Plan) Recheck(ctx context.Context, s Step, rendered, live *crdspec.CRD, backUp func(*check.Change) error) (Step, error) {
	for lists := 0; lists == 0 || s.Watch.Scan.HasGap(); lists++ {
		if lists == limit.Conflicts {
			return s, errors.New("the API server keeps ending the watch of its objects, so they cannot be checked up to the write; sync again")
		}
		if s.Watch == nil || !s.Watch.Scan.IsCurrent() {
			s.StopWatching()
			write, err := merge.New(rendered, live, p.WriterOf(s))
			if err != nil {
				return s, err
			}
			if s.Watch, err = p.checker.newChange(ctx, &s, write); err != nil {
				return s, err
			}
			s.Watch.List(ctx)
		}
		if s.Watch.Backup.HasNews() {
			if err := s.checkObjects(ctx, check.Objects); err != nil || s.IsBlocked() {
				return s, err
			}
			if err := backUp(s.Watch); err != nil {
				return s, err
			}
		}
	}
	err := s.checkObjects(ctx, check.Cutover)
	if err == nil && !s.IsBlocked() {
		err = backUp(s.Watch)
	}
	return s, err
}
