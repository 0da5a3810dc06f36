// Package controller is the one driver of every sync. It decides when each source is
// polled and reconciled: once for plan and sync, and for ever for the daemon.
package controller

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/progress"
	"github.com/crdsync/crdsync/sync/internal/reconcile"
	"github.com/crdsync/crdsync/sync/internal/target"
	"github.com/crdsync/crdsync/sync/internal/waves"
)

// So many sources are polled at once, and as many reconciled. Most of them wait for a
// server, and renders and the schemas in memory have lower bounds of their own.
const workers = 32

// Options configure a Controller.
type Options struct {
	// Only, if not empty, names the sources to reconcile. The others are polled to learn what they ship.
	Only []string
	// DryRun writes nothing.
	DryRun bool
	// OnProgress is told of each step, from several goroutines.
	OnProgress func(Status, progress.Step)
}

// Controller drives the sources of one config. Call either RunOnce or Run, and only once.
type Controller struct {
	opts       Options
	reconciler *reconcile.Reconciler
	view       *cluster.View
	// There are two queues, so that a source which hangs in its poll can still be repaired.
	polls, syncs workqueue.TypedDelayingInterface[string]
	backoff      workqueue.TypedRateLimiter[string]

	mu sync.Mutex
	// order is the sources as the file has them, and inWaves the same for package waves.
	order   []*tracked
	inWaves []*waves.Source
	byName  map[string]*tracked
	// planned is, in a dry run, the CRDs that a sync would have written by now.
	planned sets.Set[string]
}

// tracked is a source and where it stands. The controller's lock guards all but
// the first three fields and the settings in waves.Source, which never change.
type tracked struct {
	member source.Member
	ctx    context.Context
	cancel context.CancelFunc

	waves.Source
	// target is from the last poll or, before the first, from the inventory.
	target *target.Target
	// result is from the last time that the source was reconciled, and status what is shown of it.
	result reconcile.Result
	status Status
	// busy is true while the source is queued to be reconciled, or being so.
	busy bool
	// beganAt is when it last began to be reconciled, and wroteAt when that last ended with a write.
	beganAt, wroteAt time.Time
	// pollingSince is when the poll that is under way began, and triggeredFor
	// when the poll for the latest trigger is or was due.
	pollingSince, triggeredFor time.Time
}

// New returns a Controller without sources.
func New(reconciler *reconcile.Reconciler, opts Options) *Controller {
	return &Controller{
		opts: opts, reconciler: reconciler, view: reconciler.NewView(),
		polls: workqueue.NewTypedDelayingQueue[string](), syncs: workqueue.NewTypedDelayingQueue[string](),
		backoff: workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstBackoff, longestBackoff),
		planned: sets.New[string](),
	}
}

func (c *Controller) newTracked(ctx context.Context, member source.Member) *tracked {
	t := &tracked{member: member, status: Status{Wave: member.Wave}, Source: waves.Source{
		Name: member.Name, Wave: member.Wave, Active: !member.Observe && !member.Suspend,
		Selected: len(c.opts.Only) == 0 || member.IsNamed(c.opts.Only),
	}}
	t.status.Name = member.Name
	t.ctx, t.cancel = context.WithCancel(progress.WithListener(ctx, func(step progress.Step) { c.onProgress(t, step) }))
	return t
}

// setOrder replaces the sources. The caller holds the lock.
func (c *Controller) setOrder(order []*tracked) {
	c.order, c.inWaves, c.byName = order, nil, map[string]*tracked{}
	for _, t := range order {
		c.inWaves, c.byName[t.Name] = append(c.inWaves, &t.Source), t
	}
}

func (c *Controller) lookup(name string) *tracked {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byName[name]
}

// setTarget takes in a poll that began at a time. The caller holds the lock.
func (t *tracked) setTarget(next *target.Target, began time.Time) {
	t.target, t.PolledAt, t.pollingSince = next, began, time.Time{}
	t.Pending, t.Prunes = next.Err == nil && next.IsNew, next.Err == nil && t.member.Prune
}

// schedule queues each source that has something to do and may do it, and asks
// for the polls that the others wait for. The caller holds the lock.
func (c *Controller) schedule() {
	for _, t := range c.order {
		// The source is no longer Waiting if the owner of its shared CRD has written meanwhile.
		if owner := c.byName[t.result.Awaited.Owner]; owner != nil && !t.busy && owner.wroteAt.After(t.beganAt) {
			t.ReconciledAt = time.Time{}
		}
	}
	for _, t := range c.order {
		due := t.ReconciledAt.Before(t.PolledAt)
		if !t.Selected || t.busy || !due && t.Gate != waves.Closed {
			continue
		}
		if gate := c.gateOf(t); gate == waves.Open || gate == waves.Closed && due {
			t.busy = true
			c.syncs.Add(t.Name)
		}
	}
}

// gateOf also sets off what an Undecided gate waits for. The caller holds the lock.
func (c *Controller) gateOf(t *tracked) waves.Gate {
	decision := waves.Decide(&t.Source, c.inWaves, time.Now())
	for _, name := range decision.Poll {
		if c.byName[name].pollingSince.Before(t.KnownAt) {
			c.polls.Add(name)
		}
	}
	if decision.RetryIn > 0 {
		c.syncs.AddAfter(t.Name, decision.RetryIn)
	}
	return decision.Gate
}

// serve hands a queue's sources to a bounded number of workers, each source to one
// at a time. It returns once the queue is shut down and all work has stopped.
func (c *Controller) serve(queue workqueue.TypedInterface[string], work func(*tracked)) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for name, stopped := queue.Get(); !stopped; name, stopped = queue.Get() {
				if t := c.lookup(name); t != nil {
					work(t)
				}
				queue.Done(name)
			}
		})
	}
	running.Wait()
}

// isIdle reports whether no source is being reconciled, or about to be.
func (c *Controller) isIdle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !slices.ContainsFunc(c.order, func(t *tracked) bool { return t.busy })
}

// finishFunc follows each sync. It calls Reconciler.Finish, or puts that call off.
type finishFunc func(context.Context, reconcile.Request, reconcile.Result) reconcile.Result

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
	}
	if req.DryRun {
		c.planned.Insert(result.Changed...)
	}
	if req.Gate == waves.Undecided {
		t.ReconciledAt = time.Time{} // Whatever it was woken for is still to do once the gate is decided.
	} else {
		t.result, t.beganAt = result, began
		t.ReconciledAt, t.Gate, t.Holds = polledAt, req.Gate, result.HoldsLaterWaves()
		t.Pending = t.Pending && (result.Report.State != report.Ready || t.target != req.Target)
	}
	c.schedule()
	return req.Gate, result
}
