package check

import (
	"context"
	"fmt"
	"strings"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

func dataLoss(ctx context.Context, c *Change) ([]report.Finding, error) {
	objects := c.objects(ctx)
	lost, wayOut := objects.Of(scan.Lost), "Move or remove those values first"
	if objects.Of(scan.Overwritten).Count == lost.Count {
		wayOut = "First have one manager apply the whole value, and the others none of it"
	}
	return about(lost, c.allowable(report.DataLoss,
		fmt.Sprintf("In %s, the new CRD would %s", count(lost), losses(objects)),
		wayOut+", or accept the loss with "+c.allowing(report.DataLoss))), nil
}

// losses completes the sentence "The new CRD would ...".
func losses(objects *scan.Result) string {
	var harms []string
	for _, harm := range []struct {
		effect scan.Effect
		verb   string
	}{{scan.Dropped, "drop"}, {scan.Mistyped, "want another type at"}, {scan.Overwritten, "make atomic"}} {
		if tally := objects.Of(harm.effect); tally.Count > 0 {
			harms = append(harms, harm.verb+" "+paths(tally))
		}
	}
	return strings.Join(harms, ", and ")
}
