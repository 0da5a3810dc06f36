package check

import (
	"context"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
)

func invalidObjects(ctx context.Context, c *Change) ([]report.Finding, error) {
	invalid := &c.objects(ctx).Invalid
	return c.foundIn(invalid, report.InvalidObjects,
		"The new schema makes %s invalid, at %s. Fix that first, or go on with %s.",
		prose.Count(invalid.Count, "valid object"), prose.List(invalid.Paths.List(), shownPaths), c.allowing(report.InvalidObjects)), nil
}
