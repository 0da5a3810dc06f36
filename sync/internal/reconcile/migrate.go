package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/internal/suggest"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/limit"
)

// Migrate migrates the named CRDs in place, or all that need it if there are no names.
func (r *Reconciler) Migrate(ctx context.Context, names []string, rate int, timeout time.Duration, dryRun bool) ([]report.Migration, error) {
	live, err := r.NewView().CRDs(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	all := slices.Sorted(maps.Keys(live))
	for _, name := range names {
		if live[name] == nil {
			return nil, fmt.Errorf("the cluster has no CRD %q%s", name, suggest.DidYouMean(name, all))
		}
	}
	if len(names) > 0 {
		all = slices.Compact(slices.Sorted(slices.Values(names)))
	}
	results := make([]*report.Migration, len(all))
	for i, name := range all {
		results[i] = &report.Migration{Name: name}
	}
	err = limit.Each(results, limit.CRDsPerSource, func(result *report.Migration) error {
		ctx, cancel := limit.Time(ctx, timeout, 0)
		defer cancel()
		if crd, err := r.client.Get(ctx, result.Name); err != nil {
			result.Error = err.Error()
		} else if crd != nil {
			*result = r.applier.Migrate(ctx, crd, rate, dryRun)
		}
		return nil
	})
	migrations := []report.Migration{}
	for _, result := range results {
		if len(names) > 0 || result.Objects+len(result.Trimmed)+len(result.Findings) > 0 || result.Error != "" {
			migrations = append(migrations, *result)
		}
	}
	return migrations, err
}

// finishMigrations leaves each CRD of a Ready source with one stored version. The CRDs
// are usable either way, so one that cannot be migrated yet gets only a finding.
func (r *Reconciler) finishMigrations(ctx context.Context, req Request, res *Result) {
	src, inv := req.Target.Source, res.Inventory
	if !src.Migrate || src.Observe || res.Report.State != report.Ready || res.Overtaken {
		return
	}
	// A CRD's first generation has had only one storage version.
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(inv.CRDs)), func(name string) bool {
		failing := func(f report.Finding) bool { return f.CRD == name && f.Code == report.ConversionFailing }
		return inv.CRDs[name].Migrated || inv.CRDs[name].Generation <= 1 || slices.ContainsFunc(res.Report.Findings, failing)
	})
	var mu sync.Mutex
	// A release that is held for the CRDs need not wait for their objects.
	recordReady := sync.OnceFunc(func() {
		mu.Lock()
		defer mu.Unlock()
		*res = r.Record(ctx, req, *res)
	})
	_ = limit.Each(names, limit.CRDsPerSource, func(name string) error {
		ctx, cancel := limit.Time(ctx, src.Timeout, 0)
		defer cancel()
		live, err := r.client.Get(ctx, name)
		if err != nil || live == nil {
			return nil //nolint:nilerr // The next sync looks again.
		}
		var obstacle string
		if stale := crdspec.Stale(live); len(stale) > 0 {
			recordReady()
			if obstacle = obstacleTo(r.applier.Migrate(ctx, live, src.MigrateRate, req.DryRun), req.DryRun); obstacle != "" {
				obstacle = fmt.Sprintf("status.storedVersions still has %s. %s", prose.List(stale, 5), obstacle)
			}
		}
		mu.Lock()
		defer mu.Unlock()
		entry := inv.CRDs[name]
		if entry.Migrated = obstacle == ""; !entry.Migrated {
			res.Report.Findings = append(res.Report.Findings, check.Finding(report.StaleStoredVersions, name, "%s", obstacle))
		}
		inv.CRDs[name] = entry
		return nil
	})
}

func obstacleTo(m report.Migration, dryRun bool) string {
	switch {
	case m.Error != "":
		return "The objects could not be migrated, and the next sync tries again: " + m.Error + "."
	case len(m.Findings) > 0:
		return m.Findings[0].Message
	case dryRun:
		return "A sync rewrites " + prose.Count(m.Objects, "object") + ", and trims it."
	}
	return ""
}
