package check

import (
	"context"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

func needsMigration(ctx context.Context, c *Change) ([]report.Finding, error) {
	if c.Source.Migrate {
		return nil, nil
	}
	wayOut := "Set migrate: true (--migrate) to rewrite them as %s."
	if c.Review != nil {
		wayOut = "Let crdsync apply this CRD first, with migrate: true (--migrate), which rewrites them as %s."
	}
	objects, storage := c.objects(ctx), crdspec.Storage(c.Next)
	if route := c.Route(); len(route.Stranded) > 0 {
		fate := "be removed"
		if len(crdspec.RemovedStored(c.Live, c.Next)) == 0 {
			fate = "lose its conversion webhook"
		}
		return about(objects.Of(scan.Exists), c.found(report.NeedsMigration,
			"%s would %s while it is in status.storedVersions, with %s. "+wayOut,
			prose.List(route.Stranded, 5), fate, prose.Count(objects.Of(scan.Exists).Count, "live object"), storage)), nil
	}
	naming := objects.Of(scan.NamesRemoved)
	return about(naming, c.found(report.NeedsMigration,
		"%s would be removed, and the managedFields of %s name it, which makes every server-side apply fail. "+wayOut,
		prose.List(crdspec.Removed(c.Live, c.Next), 5), count(naming), storage)), nil
}
