package check

import (
	"context"
	"maps"
	"slices"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
)

func breakingChange(ctx context.Context, c *Change) ([]report.Finding, error) {
	objects := c.objects(ctx)
	findings := c.foundIn(&objects.Expendable, report.BreakingChange,
		"In %s, the new CRD drops or retypes %s, which is a status or an old default. Check that no client reads it.",
		prose.Count(objects.Expendable.Count, "object"), prose.List(objects.Expendable.Paths.List(), shownPaths))
	findings = append(findings, c.foundIn(&objects.Defaulted, report.BreakingChange,
		"A new default for %s takes effect in %s, and a controller may act on it. Set the field first to choose its value.",
		prose.List(objects.Defaulted.Paths.List(), shownPaths), prose.Count(objects.Defaulted.Count, "object"))...)

	var withdrawn []string
	for _, version := range slices.Sorted(maps.Keys(objects.InUse)) {
		if objects.InUse[version].Count == 0 && objects.Err == nil {
			withdrawn = append(withdrawn, version)
		}
	}
	if len(withdrawn) > 0 {
		findings = append(findings, c.found(report.BreakingChange,
			"The CRD stops serving %s. No object was last written that way; check that no client reads or watches it.",
			prose.List(withdrawn, shownPaths))...)
	}
	return findings, nil
}
