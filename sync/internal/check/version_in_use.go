package check

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
)

func versionInUse(ctx context.Context, c *Change) ([]report.Finding, error) {
	inUse := c.objects(ctx).InUse
	var findings []report.Finding
	for _, version := range slices.Sorted(maps.Keys(inUse)) {
		usage := inUse[version]
		var writers []string
		for _, manager := range slices.Sorted(maps.Keys(usage.LastWrite)) {
			writers = append(writers, fmt.Sprintf("%q (last write %s)", manager, usage.LastWrite[manager].UTC().Format(time.RFC3339)))
		}
		findings = append(findings, c.foundIn(&usage.Tally, report.VersionInUse,
			"%s would stop being served, and %s last wrote %s through it. Have each write through %s first, or go on with %s.",
			version, prose.List(writers, 5), prose.Count(usage.Count, "object"),
			cmp.Or(strings.Join(crdspec.Served(c.Next), " or "), "another API"), c.allowing(report.VersionInUse))...)
	}
	return findings, nil
}
