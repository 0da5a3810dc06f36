// Package check judges the change of one CRD. Each check is one file, and
// returns findings; an error means that it could not judge.
package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/migrate"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

type check func(context.Context, *Change) ([]report.Finding, error)

// A stage runs only if those before it let the change through: there is no use
// in reading every object for a CRD that is not ours, or not valid.
var stages = [][]check{
	{terminating, notAdopted, externallyManaged},
	{nameConflict, downgrade, rejected},
	objectChecks,
}

var objectChecks = []check{conversionUnavailable, unverifiable, dataLoss, invalidObjects, versionInUse, needsMigration, breakingChange}

// Change is a write that crdsync intends, and all that the checks know of it.
type Change struct {
	*merge.Write
	Client    *cluster.Client
	Source    config.Source
	Revision  inventory.Revision
	Inventory *inventory.Inventory
	// Foreign is true if the CRD exists, and no source of the config owns it.
	Foreign bool
	// Exclusion returns the glob that leaves out this CRD and those like it.
	Exclusion func() string
	// Repair is true if the render is as it was, and the live CRD is what changed.
	Repair bool
	Names  *Names
	// DryRuns is where dry runs that passed are remembered. Reuse says to trust
	// it, which only a plan that will not be written may do.
	DryRuns *DryRuns
	Reuse   bool

	// Reused is set if a dry run was skipped.
	Reused     bool
	scan       *scan.Result
	listFailed bool
}

// Run returns the findings of all checks, with the source's allow list applied.
func Run(ctx context.Context, c *Change) ([]report.Finding, error) {
	return run(ctx, c, stages...)
}

// Objects runs only the checks on live objects, which can change while the CRD does not.
func Objects(ctx context.Context, c *Change) ([]report.Finding, error) {
	return run(ctx, c, objectChecks)
}

func run(ctx context.Context, c *Change, stages ...[]check) ([]report.Finding, error) {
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
	return c.trims() || c.scan != nil && c.scan.NameRemoved.Count > 0
}

func (c *Change) trims() bool {
	return len(c.Route().Stranded) > 0
}

// Route says which stored versions are in the way of the write.
func (c *Change) Route() migrate.Route {
	if c.Live == nil {
		return migrate.Route{}
	}
	return migrate.RouteTo(c.Live, c.Next, c.Source.Migrate)
}

// Listed reports whether the findings rest on a list of the objects.
func (c *Change) Listed() bool {
	return c.scan != nil && c.scan.Listed
}

// objects lists the live objects once for all checks, and only if the change calls for it.
func (c *Change) objects(ctx context.Context) *scan.Result {
	if c.Live == nil || !c.SpecChanges {
		return &scan.Result{}
	}
	if c.scan == nil {
		c.scan = scan.Run(ctx, c.Client, c.Live, c.Next, c.Route().ConvertsFirst)
	}
	return c.scan
}

func (c *Change) found(code report.Code, format string, args ...any) []report.Finding {
	finding := Finding(code, c.Next.Name, format, args...)
	if c.Source.Allows(code, c.Next.Name, c.Revision.Version) {
		finding.Blocking, finding.Allowed = false, true
	}
	return []report.Finding{finding}
}

func (c *Change) foundIn(objects *scan.Tally, code report.Code, format string, args ...any) []report.Finding {
	if objects.Count == 0 {
		return nil
	}
	findings := c.found(code, format, args...)
	findings[0].Count, findings[0].Objects = objects.Count, objects.Sample
	return findings
}

// allowing is the setting that accepts a finding on this CRD alone.
func (c *Change) allowing(code report.Code) string {
	return fmt.Sprintf("allow: [{code: %s, crd: %s}] (--allow %[1]s:%[2]s)", code, c.Next.Name)
}

// How many field paths a message names.
const shownPaths = 10
