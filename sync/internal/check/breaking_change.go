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

	findings = append(findings, c.webhookChangesNamespace()...)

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

// webhookChangesNamespace is nearly always a chart that was rendered for the wrong
// release. With no objects yet, nothing blocks that.
func (c *Change) webhookChangesNamespace() []report.Finding {
	if c.Live == nil {
		return nil
	}
	was, is := webhookOf(c.Live).service, webhookOf(c.Next).service
	if was.Name == "" || is.Name == "" || was.Namespace == is.Namespace {
		return nil
	}
	return c.found(report.BreakingChange,
		"The conversion webhook moves from the Service %s to %s. If the chart's release stays where it is, set releaseNamespace: %s (-n %[3]s).",
		was, is, was.Namespace)
}
