package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/migrate"
	"github.com/crdsync/crdsync/sync/internal/progress"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// Migrate stores a CRD's objects in its storage version, takes the versions that are gone out
// of their managedFields, and trims storedVersions. It leaves the CRD's spec as it is.
func (a *Applier) Migrate(ctx context.Context, live *crdspec.CRD, rate int, dryRun bool) report.Migration {
	result := report.Migration{Name: live.Name}
	if err := a.migrateInPlace(ctx, live, rate, dryRun, &result); err != nil {
		result.Error = limit.Explain(ctx, err).Error()
	}
	if result.Error != "" || len(result.Findings) > 0 {
		result.Objects, result.Trimmed = 0, nil
	}
	return result
}

func (a *Applier) migrateInPlace(ctx context.Context, live *crdspec.CRD, rate int, dryRun bool, result *report.Migration) (err error) {
	objects := scan.Survey(ctx, a.Client, scan.Change{Live: live}, false)
	result.Trimmed, result.Objects = crdspec.Stale(live), objects.Of(scan.NamesRemoved).Count
	switch storage := crdspec.Storage(live); {
	case errors.Is(objects.Err, scan.ErrNothingServed) && len(result.Trimmed) == 0:
		return nil
	case objects.Err != nil:
		return fmt.Errorf("listing its objects: %s", cluster.Explain(objects.Err, "list", crdspec.GroupResource(live.Name)))
	case result.Objects+len(result.Trimmed) == 0:
		return nil
	case !crdspec.Serves(live, storage):
		return fmt.Errorf("its storage version %s is not served, and a write through another could drop values; serve it first", storage)
	case len(result.Trimmed) > 0:
		result.Objects = objects.Of(scan.Exists).Count
		if result.Findings, err = check.Rewrite(ctx, a.Client, live); err != nil || len(result.Findings) > 0 {
			return err
		}
	}
	if dryRun {
		return nil
	}
	if err := check.MayMigrate(ctx, a.Client, live, len(result.Trimmed) > 0, objects); err != nil {
		return err
	}
	return a.runMigration(ctx, migrate.Migration{Live: live, Next: live, Route: migrate.Route{Stranded: result.Trimmed}, MayRewrite: true, Rate: rate})
}

func (a *Applier) runMigration(ctx context.Context, m migrate.Migration) error {
	m.Client, m.History, m.Rate = a.Client, &a.migrations, cmp.Or(m.Rate, config.DefaultMigrateRate)
	m.Progress = func(objects int) {
		limit.Extend(ctx)
		progress.Report(ctx, progress.Step{Stage: progress.Migrating, CRD: m.Live.Name, Done: objects})
	}
	m.Progress(0)
	return m.Run(ctx)
}
