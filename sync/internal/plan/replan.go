package plan

import (
	"context"
	"errors"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/merge"
)

// Replan returns a new step for a CRD that has changed since it was planned. inv is the inventory as it is now.
func (p *Plan) Replan(ctx context.Context, s Step, inv *inventory.Inventory) (Step, error) {
	c := *p.checker
	c.Inventory = inv
	err := c.checkCRD(ctx, &s, false)
	return s, err
}

// Recheck returns the step with the findings on its objects as of this moment, and with a
// Watch on them. It lists them again, unless they have been watched without a gap.
func (p *Plan) Recheck(ctx context.Context, s Step, rendered, live *crdspec.CRD) (Step, error) {
	for lists := 0; s.Watch == nil || !s.Watch.Scan.IsCurrent() && lists == 0 || s.Watch.Scan.HasGap(); lists++ {
		if lists == limit.Conflicts {
			return s, errors.New("the API server keeps ending the watch of its objects, so they cannot be checked up to the write; sync again")
		}
		s.StopWatching()
		write, err := merge.New(rendered, live, p.Inventory.Owner, s.Adopts)
		if err != nil {
			return s, err
		}
		if s.Watch, err = p.checker.newChange(ctx, &s, write); err != nil {
			return s, err
		}
		s.Watch.List(ctx)
	}
	err := s.checkObjects(ctx, check.Cutover)
	return s, err
}
