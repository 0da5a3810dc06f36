// Package check judges the change of one CRD. Each check is one file, and
// returns findings; an error means that it could not judge.
package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/backup"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/conversion"
	"github.com/crdsync/crdsync/sync/internal/crschema"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/migrate"
	"github.com/crdsync/crdsync/sync/internal/referrers"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

type check func(context.Context, *Change) ([]report.Finding, error)

// A stage runs only if those before it let the change through: there is no use
// in reading every object for a CRD that is not ours, or not valid.
var (
	crdStages = [][]check{
		{terminating, notAdopted, externallyManaged},
		{nameConflict, downgrade, rejected},
	}
	objectStages = [][]check{
		{conversionUnavailable, unverifiable, dataLoss, invalidObjects, versionInUse, needsMigration, breakingChange},
		// The first of these lists the whole cluster.
		{withdrawnVersions, mayMigrate, notBackedUp},
	}
)

// Change is a write that crdsync intends, or that admission is asked about, and all that the checks know of it.
type Change struct {
	*merge.Write
	Client    *cluster.Client
	Server    crschema.Server
	Source    config.Source
	Revision  inventory.Revision
	Inventory *inventory.Inventory
	// Review is set at admission, where only Objects is run, and the three fields above are not.
	Review *Review
	// Deployers are the neighbours that deploy their other objects along with this change.
	Deployers []marks.Claim
	// Foreign is true if the CRD exists, and no source of the config owns it.
	Foreign bool
	// Exclusion returns the glob that leaves out this CRD and those like it.
	Exclusion func() string
	// Repair is true if the render is as it was, and the live CRD is what changed.
	Repair bool
	// ReadOnly is true if no write will follow.
	ReadOnly bool
	// AllObjects has each finding name every object.
	AllObjects bool
	Names      *Names
	Referrers  *referrers.Index
	// Backup takes in the objects that lose values. It is nil if there is to be none.
	Backup *backup.Draft
	// Conversion is what came of trying the live CRD's webhook.
	Conversion conversion.Outcome
	// DryRuns is where dry runs that passed are remembered. Reuse says to trust
	// it, which only a plan that will not be written may do.
	DryRuns *DryRuns
	Reuse   bool

	// Reused is set if a dry run was skipped.
	Reused bool
	// Scan is set once the objects have been looked at. Unless the change is
	// ReadOnly it goes on watching them, until it is closed.
	Scan *scan.Scan

	result     *scan.Result
	listFailed bool
}

// CRD returns the findings about the CRD itself, with the source's allow list applied.
func CRD(ctx context.Context, c *Change) ([]report.Finding, error) {
	return run(ctx, c, crdStages)
}

// Objects returns the findings about the live objects and their clients, as of now.
func Objects(ctx context.Context, c *Change) ([]report.Finding, error) {
	if c.Live == nil {
		return nil, nil // A new CRD has no objects.
	}
	c.result, c.listFailed = nil, false
	return run(ctx, c, objectStages)
}

// Cutover is Objects for the moment before the write. Later writes to the objects are left to Scan.Finish.
func Cutover(ctx context.Context, c *Change) ([]report.Finding, error) {
	c.result, c.listFailed = c.Scan.Cutover(), false
	return run(ctx, c, objectStages)
}

// List starts the Scan.
func (c *Change) List(ctx context.Context) {
	change := scan.Change{Live: c.Live, Next: c.Next, Server: c.Server, Rewrites: c.trims(), ConvertsFirst: c.Route().ConvertsFirst, AllObjects: c.AllObjects}
	if c.Backup != nil {
		change.Observe = c.Backup.Observe
	}
	change.ReleaseMoved = func(ctx context.Context, release, version string) bool {
		return c.Referrers.ReleaseMoved(ctx, release, c.kindAt(version))
	}
	following := scan.Follow
	if c.Review != nil {
		following = scan.FollowIfAny
	} else if c.ReadOnly {
		following = scan.ListOnly
	}
	c.Scan = scan.Run(ctx, c.Client, change, following)
}

func run(ctx context.Context, c *Change, stages [][]check) ([]report.Finding, error) {
	var findings []report.Finding
	for _, stage := range stages {
		for _, check := range stage {
			found, err := check(ctx, c)
			if err != nil {
				return nil, err
			}
			findings = append(findings, found...)
		}
		// A list that was cut short says nothing about the objects.
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if Blocks(findings) {
			break
		}
	}
	return findings, nil
}

// Blocks reports whether any of the findings is blocking.
func Blocks(findings []report.Finding) bool {
	return slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Blocking })
}

// Finding returns a finding that no allow list has lifted.
func Finding(code report.Code, crd, format string, args ...any) report.Finding {
	return report.Finding{Code: code, Blocking: code.Blocks(), CRD: crd, Message: fmt.Sprintf(format, args...)}
}

// Retires reports whether objects have to be looked at, and maybe rewritten,
// before the write.
func (c *Change) Retires() bool {
	return c.trims() || c.Found().Of(scan.NamesRemoved).Count > 0
}

func (c *Change) trims() bool {
	return len(c.Route().Stranded) > 0
}

// Route says which stored versions are in the way of the write.
func (c *Change) Route() migrate.Route {
	if c.Live == nil || c.Review != nil {
		return migrate.Route{}
	}
	return migrate.RouteTo(c.Live, c.Next, c.Source.Migrate)
}

// Found returns what the last findings rest on.
func (c *Change) Found() *scan.Result {
	if c.result == nil {
		return &scan.Result{}
	}
	return c.result
}

// objects lists the live objects once for all checks, and only if the change calls for it.
func (c *Change) objects(ctx context.Context) *scan.Result {
	if !c.SpecChanges || c.result != nil {
		return c.Found()
	}
	if c.Scan == nil {
		c.List(ctx)
	}
	c.result = c.Scan.Result()
	return c.result
}

// found returns a finding that informs, or that no allow list can lift.
func (c *Change) found(code report.Code, format string, args ...any) []report.Finding {
	return []report.Finding{Finding(code, c.Next.Name, format, args...)}
}

// about gives findings their objects. Without any, there is no finding.
func about(objects *scan.Tally, findings []report.Finding) []report.Finding {
	if objects.Count == 0 {
		return nil
	}
	setObjects(&findings[0], objects)
	return findings
}

func setObjects(f *report.Finding, objects *scan.Tally) {
	f.Count, f.Objects, f.Paths, f.Affected = objects.Count, objects.Sample, objects.Paths(), objects.Affected()
}

// How many field paths a message names.
const shownPaths = 10

func count(objects *scan.Tally) string {
	return prose.Count(objects.Count, "object")
}

func paths(objects *scan.Tally) string {
	return prose.List(objects.Details(), shownPaths)
}

// rules lists details that have commas of their own.
func rules(objects *scan.Tally) string {
	return prose.Clauses(objects.Details(), shownPaths)
}
