package controller

import (
	"context"
	"time"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/reconcile"
	"github.com/crdsync/crdsync/sync/internal/target"
	"github.com/crdsync/crdsync/sync/internal/waves"
)

// finishFunc is when a driver has a sync finished: reconcile.Reconciler.Finish, now or later.
type finishFunc func(context.Context, reconcile.Request, reconcile.Result) reconcile.Result

func (c *Controller) poll(ctx context.Context, t *tracked, src config.Source) *target.Target {
	return c.reconciler.Poller.Poll(ctx, c.view, src).As(t.member)
}

// reconcile takes a source as far as its gate lets it go, and then queues whatever that has made possible.
func (c *Controller) reconcile(t *tracked, finish finishFunc) (waves.Gate, reconcile.Result) {
	c.mu.Lock()
	req := reconcile.Request{Target: t.target, View: c.view, Gate: c.gateOf(t), DryRun: c.opts.DryRun, Planned: c.planned.Clone(), Previous: t.result}
	for _, peer := range c.order {
		req.Peers = append(req.Peers, peer.target)
		if buildsOn := peer.Wave < t.Wave || peer.Name == t.result.Awaited.Owner; buildsOn && !req.DryRun && peer.wroteAt.After(req.After) {
			req.After = peer.wroteAt
		}
	}
	began, polledAt := time.Now(), t.PolledAt
	t.busy = true
	c.mu.Unlock()

	var result reconcile.Result
	if err := limit.Recover(func() error {
		if req.Gate == waves.Undecided {
			result = c.reconciler.Repair(t.ctx, req)
		} else {
			result = finish(t.ctx, req, c.reconciler.Sync(t.ctx, req))
		}
		return nil
	}); err != nil {
		result = reconcile.Result{Target: req.Target, Report: report.Source{Name: t.Name, State: report.Failed, Error: err.Error()}}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if t.busy = false; result.Wrote {
		t.wroteAt = time.Now()
		if req.DryRun {
			c.planned.Insert(t.Name)
		}
	}
	if req.Gate != waves.Undecided {
		t.result, t.beganAt = result, began
		t.ReconciledAt, t.Gate, t.Holds = polledAt, req.Gate, result.HoldsLaterWaves()
		t.Pending = t.Pending && (result.Report.State != report.Ready || t.target != req.Target)
	}
	c.schedule()
	return req.Gate, result
}
