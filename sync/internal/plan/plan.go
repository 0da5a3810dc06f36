// Package plan works out what a revision would do to the cluster, and judges it.
// It reads and makes dry runs, and never writes.
package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/backup"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/conversion"
	"github.com/crdsync/crdsync/sync/internal/health"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/migrate"
	"github.com/crdsync/crdsync/sync/internal/ownership"
	"github.com/crdsync/crdsync/sync/internal/prune"
	"github.com/crdsync/crdsync/sync/internal/referrers"
	"github.com/crdsync/crdsync/sync/internal/target"
)

// Planner makes plans. It is safe for concurrent use.
type Planner struct {
	Client      *cluster.Client
	Store       *inventory.Store
	Schemas     limit.Schemas
	Conversions *conversion.Monitor
	Repairs     *Repairs
	Backups     *backup.Store
	// Diff has each step say what it changes, and AllObjects each finding name every object.
	Diff, AllObjects bool

	dryRuns   check.DryRuns
	referrers referrers.Shared
	refusals  prune.Refusals
}

// Input is all that a plan is made from.
type Input struct {
	Target *target.Target
	// Peers is every source of the config, the target's included, in the file's order.
	Peers     []*target.Target
	Inventory *inventory.Inventory
	Live      cluster.CRDs
	// Earlier is the Reusable steps of the source's last plans.
	Earlier []Step
}

// IsRepair reports whether the target is the Ready revision, so that any write undoes drift.
func (in Input) IsRepair() bool {
	return !in.Target.Source.Observe && in.Target.IsReadyIn(in.Inventory)
}

// Plan is a step for every CRD that a revision ships, sorted by name.
type Plan struct {
	Input
	Steps []Step

	checker *checker
}

// checker makes the steps of one plan.
type checker struct {
	Input
	planner *Planner
	// readOnly says that no write will follow, so that the checks need no right to write and watch nothing.
	readOnly bool
	// rewrites is Input.Rewrites from before the attempt was recorded.
	rewrites bool
	began    time.Time
	claimant ownership.Claimant
	names    *check.Names
	unkept   map[string]marks.Unkept
}

// Preview returns a plan that is only to be reported. After an error it has the steps that were made.
func (p *Planner) Preview(ctx context.Context, in Input) (*Plan, error) {
	return p.newChecker(in, true).plan(ctx)
}

// Plan is Preview for a plan that is to be applied. It rests on nothing from an
// earlier plan, and may go on watching objects until ctx is done.
func (p *Planner) Plan(ctx context.Context, in Input) (*Plan, error) {
	c := p.newChecker(in, false)
	plan, err := c.plan(ctx)
	if err != nil || plan.IsStopped() {
		return plan, err
	}
	if err := c.checkAll(ctx, plan.stepsWhere(func(s Step) bool { return s.reused && !s.IsBlocked() }), false); err != nil {
		return plan, err
	}
	// What has arrived while the other CRDs were checked still stops the whole revision.
	for _, s := range plan.stepsWhere(func(s Step) bool { return s.Watch != nil }) {
		if err := s.checkObjects(ctx, check.Objects); err != nil {
			return plan, fmt.Errorf("checking %s: %w", s.Name, err)
		}
	}
	return plan, nil
}

func (p *Planner) newChecker(in Input, readOnly bool) *checker {
	c := &checker{Input: in, planner: p, readOnly: readOnly, rewrites: in.Rewrites(), began: time.Now(), claimant: claimantOf(in)}
	c.names = &check.Names{Client: p.Client, Live: in.Live, Rendered: c.renderedNames}
	c.unkept = c.unkeptByRelease()
	return c
}

func (c *checker) plan(ctx context.Context) (*Plan, error) {
	plan := &Plan{Input: c.Input, checker: c}
	for _, name := range slices.Sorted(maps.Keys(c.Target.CRDs)) {
		step, known := c.fromMetadata(name)
		if !known {
			step = c.fromEarlierPlan(name)
		}
		plan.Steps = append(plan.Steps, step)
	}
	return plan, c.checkAll(ctx, plan.stepsWhere(func(s Step) bool { return s.Action == "" }), true)
}

func (p *Plan) stepsWhere(matches func(Step) bool) (steps []*Step) {
	for i := range p.Steps {
		if matches(p.Steps[i]) {
			steps = append(steps, &p.Steps[i])
		}
	}
	return steps
}

// Writes reports whether any step changes a CRD.
func (p *Plan) Writes() bool { return slices.ContainsFunc(p.Steps, Step.Writes) }

// IsBlocked reports whether any step has a blocking finding.
func (p *Plan) IsBlocked() bool { return slices.ContainsFunc(p.Steps, Step.IsBlocked) }

// IsStopped reports whether no step may be written. A new revision is written
// whole or not at all, while a repair puts back each CRD that it can.
func (p *Plan) IsStopped() bool { return p.IsBlocked() && !p.IsRepair() }

// Threats returns, by CRD, those of the steps that a finding keeps from being written: their own or, if the plan IsStopped, any.
func Threats(steps []Step, isStopped bool) map[string]inventory.Threat {
	threats := map[string]inventory.Threat{}
	for _, s := range steps {
		if s.Threat != nil && (isStopped || s.IsBlocked()) && len(threats) < maxThreats {
			threats[s.Name] = *s.Threat
		}
	}
	return threats
}

// This keeps an inventory within its ConfigMap.
const maxThreats = 100

// Rewrites reports whether a write may be one that a rival has undone. A rival
// that is quick enough keeps even a new revision from becoming Ready.
func (in Input) Rewrites() bool {
	return in.IsRepair() || in.Inventory.Attempt != nil && in.Inventory.Attempt.Fingerprint == in.Target.Revision.Fingerprint
}

// Step is the plan for one CRD. It holds no schema unless it watches objects,
// so the CRD is read again just before it is written.
type Step struct {
	Name   string
	Action report.Action
	// Findings are about the CRD, and ObjectFindings about its objects as they were last seen.
	Findings, ObjectFindings []report.Finding
	// Wave orders the writes of one source.
	Wave int
	// ResourceVersion is the one that the checks saw. It is empty for a new CRD.
	ResourceVersion string
	Adopts          bool
	// Diff is set if the Planner asks for it. Drift has the paths that a repair puts back.
	Diff  *report.Diff
	Drift []string
	// Threat is set if the step drops values, and Gap if it is blocked for serving none of the live CRD's versions.
	Threat *inventory.Threat
	Gap    *target.Gap

	// Listed says that the findings rest on a list of the objects.
	Listed bool
	// Watch is the check of a kind with many objects, which goes on until the write.
	Watch *check.Change
	// Retires says that objects have to be migrated before the write, by way of Route.
	Retires bool
	Route   migrate.Route

	// Shared says that another source of the config owns the CRD. Awaits is
	// that source while it has yet to write it.
	Shared bool
	Awaits *target.Target
	// Entry is set once the CRD is as the source wants it, and Expect is what the
	// server has to show before that counts.
	Entry  *inventory.Entry
	Expect *health.Expectation

	// madeFor is the target that the step was made for, and reused says that it rests on an earlier plan.
	madeFor *target.Target
	reused  bool
}

// Writes reports whether the step changes its CRD.
func (s Step) Writes() bool { return s.Action.Writes() }

// IsBlocked reports whether the step has a blocking finding.
func (s Step) IsBlocked() bool { return check.Blocks(s.Findings) || check.Blocks(s.ObjectFindings) }

// StopWatching ends the watch of the objects, if there is one.
func (s *Step) StopWatching() {
	if s.Watch != nil && s.Watch.Scan != nil {
		s.Watch.Scan.Close()
	}
	s.Watch = nil
}

// checkObjects keeps what the checks find out about the watched objects.
func (s *Step) checkObjects(ctx context.Context, checks func(context.Context, *check.Change) ([]report.Finding, error)) error {
	findings, err := checks(ctx, s.Watch)
	if err != nil {
		return err
	}
	s.ObjectFindings, s.Retires, s.Route = findings, s.Watch.Retires(), s.Watch.Route()
	s.Listed, s.Threat = s.Watch.Found().Listed && s.Watch.Found().Err == nil, check.ThreatTo(s.Watch.Live, s.Watch.Found())
	if slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Blocking && f.Code == report.VersionInUse }) {
		s.Gap = target.GapBetween(s.Watch.Live, s.Watch.Next)
	}
	return nil
}

// EntryFor returns the inventory's entry for a CRD that is as the target wants it.
func (in Input) EntryFor(live metav1.Object) *inventory.Entry {
	rendered := in.Target.CRDs[live.GetName()]
	return &inventory.Entry{
		UID: live.GetUID(), Generation: live.GetGeneration(), Metadata: merge.Fingerprint(live),
		Digest: rendered.Digest, Notes: rendered.Notes, CoWriter: rendered.CoWriter,
	}
}

// WriterOf returns the source as the writer of a step's CRD.
func (in Input) WriterOf(s Step) merge.Writer {
	return merge.Writer{Owner: in.Inventory.Owner, Adopting: s.Adopts, CoWriter: in.Target.CRDs[s.Name].CoWriter}
}
