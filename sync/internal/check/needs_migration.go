package check

import (
	"context"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
)

func needsMigration(ctx context.Context, c *Change) ([]report.Finding, error) {
	if c.Live == nil || c.Source.Migrate {
		return nil, nil
	}
	const wayOut = "Set migrate: true (--migrate) to rewrite them as %s."
	objects, storage := c.objects(ctx), crdspec.Storage(c.Next)
	if stored := crdspec.RemovedStored(c.Live, c.Next); len(stored) > 0 {
		return c.foundIn(&objects.All, report.NeedsMigration,
			"%s would be removed while it is in status.storedVersions, with %s. "+wayOut,
			prose.List(stored, 5), prose.Count(objects.All.Count, "live object"), storage), nil
	}
	return c.foundIn(&objects.NameRemoved, report.NeedsMigration,
		"%s would be removed, and the managedFields of %s name it, which makes every server-side apply fail. "+wayOut,
		prose.List(crdspec.Removed(c.Live, c.Next), 5), prose.Count(objects.NameRemoved.Count, "object"), storage), nil
}
