package controller

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/reconcile"
)

// A source that was not asked for is polled only to learn what it ships.
const unselectedTimeout = 30 * time.Second

// RunOnce polls every source once, and reconciles until nothing is left to do.
func (c *Controller) RunOnce(ctx context.Context, sources []config.Source) (report.Report, error) {
	defer c.polls.ShutDown()
	defer c.syncs.ShutDown()
	if err := reachCluster(ctx, c.view, sources); err != nil {
		return report.Report{}, err
	}
	members := c.reconciler.Poller.Expand(ctx, sources)
	if err := source.CheckNames(sources, members, c.opts.Only); err != nil {
		return report.Report{}, err
	}
	var order []*tracked
	for _, member := range members {
		t := c.newTracked(ctx, member)
		defer t.cancel()
		order = append(order, t)
	}
	if c.setOrder(order); len(c.byName) < len(order) || c.byName[""] != nil {
		return report.Report{}, errors.New("a source has no name, or the same as another; give each its own")
	}
	if err := c.pollAll(); err != nil {
		return report.Report{}, err
	}
	if err := c.reconcileAll(); err != nil {
		return report.Report{}, err
	}
	var result report.Report
	for _, t := range order {
		if t.Selected && !t.target.Match.Hidden {
			result.Sources = append(result.Sources, t.result.Report)
		}
		if t.Selected {
			result.Releases.Add(t.member.Count(t.target.Err))
		}
	}
	return result, nil
}

// reachCluster fails once for a cluster that is away, where each source would fail by itself.
func reachCluster(ctx context.Context, view *cluster.View, sources []config.Source) error {
	var timeout time.Duration
	for _, src := range sources {
		timeout = max(timeout, src.Timeout)
	}
	ctx, cancel := limit.Time(ctx, timeout, 0)
	defer cancel()
	_, err := view.ServerVersion(ctx)
	if err == nil {
		_, err = view.CRDs(ctx, time.Time{})
	}
	return limit.Explain(ctx, err)
}

// pollAll polls the selected sources. The others matter only if a CRD may change hands.
func (c *Controller) pollAll() error {
	selected := slices.DeleteFunc(slices.Clone(c.order), func(t *tracked) bool { return !t.Selected })
	err := limit.Each(selected, workers, func(t *tracked) error {
		t.target = c.reconciler.Poller.Poll(t.ctx, c.view, t.member.Source).As(t.member)
		return nil
	})
	if err != nil {
		return err
	}
	contested := slices.ContainsFunc(selected, func(t *tracked) bool { return t.target.IsNew || t.member.Prune })
	return limit.Each(c.order, workers, func(t *tracked) error {
		switch src := t.member.Source; {
		case t.Selected:
		case contested:
			src.Timeout = min(src.Timeout, unselectedTimeout)
			t.target = c.reconciler.Poller.Poll(t.ctx, c.view, src).As(t.member)
		default:
			recorded, _ := c.reconciler.Poller.FromInventory(t.ctx, c.view, src)
			t.target = recorded.As(t.member)
		}
		return nil
	})
}

// reconcileAll has the sources that depend on others finished last, since nothing
// would come back to them. A daemon's watch does, and so it finishes each at once.
func (c *Controller) reconcileAll() error {
	// The polls count as one moment, so that no source waits for a fresher one.
	now := time.Now()
	for _, t := range c.order {
		t.setTarget(t.target, now)
		t.SeenAt, t.KnownAt = now, now
	}
	if c.schedule(); c.isIdle() {
		return nil
	}
	var unfinished sync.Map // A source's name to its last request.
	finish := func(ctx context.Context, req reconcile.Request, result reconcile.Result) reconcile.Result {
		if !result.DependsOnOthers() {
			unfinished.Delete(req.Target.Source.Name)
			return c.reconciler.Finish(ctx, req, result)
		}
		if unfinished.Store(req.Target.Source.Name, req); result.Wrote {
			return c.reconciler.Record(ctx, req, result)
		}
		return result
	}
	c.serve(c.syncs, func(t *tracked) {
		if c.reconcile(t, finish); c.isIdle() {
			c.syncs.ShutDown()
		}
	})
	return limit.Each(c.order, workers, func(t *tracked) error {
		if req, ok := unfinished.Load(t.Name); ok {
			t.result = c.reconciler.Finish(t.ctx, req.(reconcile.Request), t.result)
		}
		return nil
	})
}
