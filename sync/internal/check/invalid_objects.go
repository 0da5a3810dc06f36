package check

import (
	"context"
	"fmt"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

func invalidObjects(ctx context.Context, c *Change) ([]report.Finding, error) {
	objects := c.objects(ctx)
	invalid, wayOut := objects.Of(scan.Invalid), "Fix that first"
	if objects.Of(scan.Defaulted).Count+objects.Of(scan.Redefaulted).Count > 0 {
		wayOut += " (where a default comes or goes, by setting the field in the object)"
	}
	return about(invalid, c.allowable(report.InvalidObjects,
		fmt.Sprintf("The new schema makes %s invalid, at %s", prose.Count(invalid.Count, "valid object"), rules(invalid)),
		wayOut+", or go on with "+c.allowing(report.InvalidObjects))), nil
}
