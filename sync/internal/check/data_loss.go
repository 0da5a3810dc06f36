package check

import (
	"context"
	"strings"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
)

func dataLoss(ctx context.Context, c *Change) ([]report.Finding, error) {
	objects := c.objects(ctx)
	var harms []string
	if paths := objects.LostPaths.List(); len(paths) > 0 {
		harms = append(harms, "drop "+prose.List(paths, shownPaths))
	}
	if paths := objects.MistypedPaths.List(); len(paths) > 0 {
		harms = append(harms, "want another type at "+prose.List(paths, shownPaths))
	}
	return c.foundIn(&objects.Lost, report.DataLoss,
		"In %s, the new CRD would %s. Move or remove those values first, or accept the loss with %s.",
		prose.Count(objects.Lost.Count, "object"), strings.Join(harms, ", and "), c.allowing(report.DataLoss)), nil
}
