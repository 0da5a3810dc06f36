package reconcile

import (
	"context"
	"fmt"
	"reflect"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/plan"
	"github.com/crdsync/crdsync/sync/internal/target"
)

// steppingStone is the result of one search. version is empty if there is no such release.
type steppingStone struct {
	fingerprint string
	gaps        map[string]target.Gap
	version     string
}

// offerSteppingStone names, in the findings that it would resolve, a release that serves both the old versions and the new.
func (res *Result) offerSteppingStone(ctx context.Context, req Request, steps []plan.Step) {
	stone := &steppingStone{fingerprint: req.Target.Revision.Fingerprint, gaps: map[string]target.Gap{}}
	for _, s := range steps {
		if s.Gap != nil {
			stone.gaps[s.Name] = *s.Gap
		}
	}
	if len(stone.gaps) == 0 {
		return
	}
	var err error
	if last := req.Previous.steppingStone; last != nil && last.fingerprint == stone.fingerprint && reflect.DeepEqual(last.gaps, stone.gaps) {
		stone = last
	} else if stone.version, err = req.Target.SteppingStone(ctx, res.Inventory.Ready, stone.gaps); err != nil {
		return // The finding has another way out, and the next poll searches again.
	}
	res.steppingStone = stone
	for i, f := range res.Report.Findings {
		if gap, ok := stone.gaps[f.CRD]; ok && stone.version != "" && f.Blocking && f.Code == report.VersionInUse {
			res.Report.Findings[i].Message += fmt.Sprintf(
				" The safer way needs no allow: the release %s serves both, so sync that one first, have each client move to %s, and then sync this one.",
				stone.version, prose.List(gap.After, 5))
		}
	}
}
