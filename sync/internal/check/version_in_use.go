package check

import (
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
	if len(inUse) == 0 {
		return nil, nil
	}
	advice := "No version is served both before and after, so move each client along with this change, and go on with"
	lasting := slices.DeleteFunc(crdspec.Served(c.Next), func(version string) bool { return !crdspec.Serves(c.Live, version) })
	if len(lasting) > 0 {
		advice = "Have each write through " + strings.Join(lasting, " or ") + " first, or go on with"
	}
	var findings []report.Finding
	for _, version := range slices.Sorted(maps.Keys(inUse)) {
		usage := inUse[version]
		var writers []string
		for _, manager := range slices.Sorted(maps.Keys(usage.LastWrite)) {
			writers = append(writers, fmt.Sprintf("%q (last write %s)", manager, usage.LastWrite[manager].UTC().Format(time.RFC3339)))
		}
		findings = append(findings, c.foundIn(&usage.Tally, report.VersionInUse,
			"%s would stop being served, and %s last wrote %s through it. %s %s.",
			version, prose.List(writers, 5), prose.Count(usage.Count, "object"),
			advice, c.allowing(report.VersionInUse))...)
	}
	return findings, nil
}
