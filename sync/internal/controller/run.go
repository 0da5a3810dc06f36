package controller

import (
	"context"
	"reflect"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/reconcile"
	"github.com/crdsync/crdsync/sync/internal/target"
	"github.com/crdsync/crdsync/sync/internal/waves"
)

const (
	firstBackoff   = time.Second
	longestBackoff = 5 * time.Minute
	// Polls are spread by up to this part of their interval.
	jitter = 0.1
)

// Hooks tell a daemon what Run does. Each is called from several goroutines.
type Hooks struct {
	// BeforePoll returns the context for a poll.
	BeforePoll func(context.Context, source.Member) context.Context
	AfterPoll  func(*target.Target)
	// AfterSync has the source's report before and after.
	AfterSync func(t *target.Target, before report.Source, after Status, took time.Duration)
	// Log is told of work that is going to be tried again.
	Log *zap.Logger
}

// Run polls and reconciles the sources that SetSources gives it. It returns once ctx is done and all work has stopped.
func (c *Controller) Run(ctx context.Context, hooks Hooks) {
	context.AfterFunc(ctx, c.polls.ShutDown)
	context.AfterFunc(ctx, c.syncs.ShutDown)
	var running sync.WaitGroup
	running.Go(func() { c.serve(c.polls, func(t *tracked) { c.pollAndRequeue(t, hooks) }) })
	running.Go(func() { c.serve(c.syncs, func(t *tracked) { c.reconcileAndRequeue(t, hooks) }) })
	running.Wait()
}

// SetSources starts the sources that are new or changed, until ctx is done. It stops those
// that are gone, and returns their names. Their CRDs and inventories stay.
func (c *Controller) SetSources(ctx context.Context, members []source.Member) (gone []string) {
	var order, added []*tracked
	for _, member := range members {
		t := c.lookup(member.Name)
		if t == nil || !reflect.DeepEqual(t.member, member) {
			// It starts from what its inventory says, so that a restart announces nothing twice.
			t = c.newTracked(ctx, member)
			recorded, inv := c.reconciler.Poller.FromInventory(ctx, c.view, member.Source)
			if t.target = recorded.As(member); inv != nil {
				t.status.Source, t.status.Inventory = inv.Report, inv.Reference()
			}
			added = append(added, t)
		}
		order = append(order, t)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.order
	c.setOrder(order)
	for _, t := range before {
		next := c.byName[t.Name]
		if next != t {
			t.cancel()
			c.requeueSharers(t.Name, t.target)
		}
		if next == nil {
			gone = append(gone, t.Name)
		} else {
			next.status.LastReady = t.status.LastReady
		}
	}
	for _, t := range added {
		c.backoff.Forget(t.Name)
		c.polls.Add(t.Name)
		c.syncs.Add(t.Name) // Drift from before the start need not wait for the poll.
	}
	c.schedule()
	return gone
}

// CRDChanged reconciles the sources that a CRD may concern: those that ship it, and the ones that it is or was marked for.
func (c *Controller) CRDChanged(crd string, owners ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.order {
		if slices.Contains(owners, t.Name) || t.target.Ships(crd) {
			c.syncs.Add(t.Name)
		}
	}
}

// requeueSharers polls the sources that ship a CRD which the named one shipped or ships, since
// who owns it may have changed, and so may their own copies. The caller holds the lock.
func (c *Controller) requeueSharers(name string, targets ...*target.Target) {
	for _, peer := range c.order {
		if peer.Name != name && slices.ContainsFunc(targets, peer.target.Overlaps) {
			c.polls.Add(peer.Name)
		}
	}
}

func (c *Controller) pollAndRequeue(t *tracked, hooks Hooks) {
	began := time.Now()
	c.mu.Lock()
	t.pollingSince = began
	c.mu.Unlock()

	next := c.reconciler.Poller.Poll(hooks.BeforePoll(t.ctx, t.member), c.view, t.member.Source).As(t.member)
	if t.ctx.Err() != nil {
		return
	}
	hooks.AfterPoll(next)
	c.polls.AddAfter(t.Name, wait.Jitter(next.Source.Interval, jitter))

	c.mu.Lock()
	defer c.mu.Unlock()
	// A revision whose render failed has its fingerprint already, and its CRDs only now.
	if previous := t.target; next.Revision.Fingerprint != previous.Revision.Fingerprint || next.Err == nil && previous.Err != nil {
		t.SeenAt, t.KnownAt = began, time.Now()
		c.requeueSharers(t.Name, previous, next)
	}
	t.setTarget(next, began)
	c.schedule()
}

func (c *Controller) reconcileAndRequeue(t *tracked, hooks Hooks) {
	if !t.Selected || t.ctx.Err() != nil {
		return
	}
	if c.awaitsPoll(t) {
		c.syncs.AddAfter(t.Name, firstBackoff)
		return
	}
	began := time.Now()
	gate, result := c.reconcile(t, func(ctx context.Context, req reconcile.Request, result reconcile.Result) reconcile.Result {
		// Another sync's revision is as good as a new one: later waves wait until a poll has seen it.
		if result = c.reconciler.Finish(ctx, req, result); result.Overtaken {
			c.mu.Lock()
			defer c.mu.Unlock()
			t.SeenAt = time.Now()
		}
		return result
	})
	retryLater := func() time.Duration { return wait.Jitter(c.backoff.When(t.Name), jitter) }
	switch {
	case t.ctx.Err() != nil:
		return
	case result.Overtaken:
		hooks.Log.Info("another sync has been at work; polling again", zap.String("source", t.Name))
		c.polls.AddAfter(t.Name, firstBackoff)
	case result.Target.Match.Hidden:
	case gate == waves.Undecided:
		if result.Report.Error != "" {
			hooks.Log.Error("the repair failed", zap.String("source", t.Name), zap.String("error", result.Report.Error))
			c.syncs.AddAfter(t.Name, retryLater())
		}
	default:
		// A failure brings the next poll forward. A Blocked source is tried again at its interval.
		if result.Report.State == report.Failed {
			c.polls.AddAfter(t.Name, retryLater())
		} else {
			c.backoff.Forget(t.Name)
		}
		if slices.ContainsFunc(result.Report.Findings, func(f report.Finding) bool { return f.Code == report.Contended }) {
			c.syncs.AddAfter(t.Name, result.Target.Source.Interval)
		}
		c.mu.Lock()
		before, after := t.setStatus(result)
		c.mu.Unlock()
		hooks.AfterSync(result.Target, before, after, time.Since(began))
	}
	// Schemas pass through memory in bursts, and the runtime is slow to hand that back.
	if result.Wrote && c.syncs.Len() == 0 {
		debug.FreeOSMemory()
	}
}

// Requests to poll a source at once are answered no closer together than this.
const triggerPace = 2 * time.Second

// Trigger polls a source at once, or as soon as a burst of requests allows. It
// reports whether there is such a source.
func (c *Controller) Trigger(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.byName[name]
	if t == nil {
		return false
	}
	now := time.Now()
	if !t.triggeredFor.After(now) {
		t.triggeredFor = t.triggeredFor.Add(triggerPace)
		if t.triggeredFor.Before(now) {
			t.triggeredFor = now
		}
	}
	// Also when a poll is already due: the queue keeps only a source's earliest
	// time, so a retry may have taken that poll's place, and be over.
	c.polls.AddAfter(name, t.triggeredFor.Sub(now))
	return true
}
