package daemon

import (
	"context"
	"reflect"
	"slices"
	gosync "sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/build"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync"
)

const (
	firstBackoff   = time.Second
	longestBackoff = 5 * time.Minute
	// Polls are spread by up to this part of their interval.
	jitter = 0.1
)

// scheduler has two queues, so that a source which hangs in its poll can still be repaired.
type scheduler struct {
	*daemon
	limits   config.Limits
	loader   *source.Loader
	syncer   *sync.Syncer
	polls    workqueue.TypedDelayingInterface[string]
	syncs    workqueue.TypedDelayingInterface[string]
	backoff  workqueue.TypedRateLimiter[string]
	busy     atomic.Int64
	follower *follower
	// started is true once the sources are known.
	started atomic.Bool

	mu gosync.Mutex
	// order is the sources as the file has them.
	order  []*tracked
	byName map[string]*tracked
}

// tracked is a source and where it stands. The scheduler's lock guards all but
// the first three fields, which never change.
type tracked struct {
	src    source.Member
	ctx    context.Context
	cancel context.CancelFunc

	// target is from the last poll or, before the first, from the inventory.
	target *sync.Target
	// polledAt is when the last finished poll began, and settledAt the same for
	// the last one whose target has been acted on.
	polledAt, settledAt time.Time
	pollingSince        time.Time
	// seenAt is when the poll that first saw the target's revision began, and
	// knownAt when it ended. The revision may have been published in between.
	seenAt, knownAt time.Time
	// pending is true until the target's revision is Ready.
	pending bool
	turn    sync.Turn
	// wasHeld says that result is from a turn in which nothing could be written.
	wasHeld bool
	// triggeredFor is when the poll for the latest trigger is or was due.
	triggeredFor time.Time

	// resultOf is the target that result came of. Each poll brings a new one.
	resultOf    *sync.Target
	result      report.Source
	lastSuccess time.Time
	writing     bool
}

func newScheduler(d *daemon, cfg *config.Config) (*scheduler, error) {
	loader, err := d.NewLoader(cfg)
	if err != nil {
		return nil, err
	}
	s := &scheduler{daemon: d, limits: cfg.Limits, loader: loader, byName: map[string]*tracked{}}
	s.syncer, err = sync.New(d.restConfig, sync.Options{
		Namespace: d.namespace, Loader: loader, ToolVersion: build.Version(), WatchedCRDs: d.crds.list, Progress: s.progress,
	})
	if err != nil {
		return nil, err
	}
	s.follower = newFollower(s)
	s.polls, s.syncs = workqueue.NewTypedDelayingQueue[string](), workqueue.NewTypedDelayingQueue[string]()
	s.backoff = workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstBackoff, longestBackoff)
	return s, nil
}

// run returns when ctx is done or the limits change, and all work has stopped.
func (s *scheduler) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var workers gosync.WaitGroup
	defer workers.Wait()
	defer s.polls.ShutDown()
	defer s.syncs.ShutDown()
	defer s.follower.stop()
	defer cancel()
	workers.Go(func() { s.dispatch(s.polls, s.poll, &workers) })
	workers.Go(func() { s.dispatch(s.syncs, s.reconcile, &workers) })

	for {
		cfg, _ := s.config.current()
		if cfg.Limits != s.limits {
			return
		}
		s.setSources(ctx, s.follower.expand(ctx, cfg.Sources))
		s.started.Store(true)
		select {
		case <-ctx.Done():
			return
		case <-s.config.changed:
		case <-s.follower.stale:
		}
	}
}

// dispatch gives each source a goroutine, so that no slow one holds a worker
// from the rest. The queue hands a source out once at a time.
func (s *scheduler) dispatch(queue workqueue.TypedInterface[string], work func(*tracked), workers *gosync.WaitGroup) {
	for {
		name, stopped := queue.Get()
		if stopped {
			return
		}
		workers.Go(func() {
			defer queue.Done(name)
			if t := s.lookup(name); t != nil && t.ctx.Err() == nil {
				work(t)
			}
		})
	}
}

func (s *scheduler) lookup(name string) *tracked {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byName[name]
}

// setSources starts what is new or changed, and stops what is gone. The CRDs
// and the inventory of a source that is gone stay.
func (s *scheduler) setSources(ctx context.Context, sources []source.Member) {
	var order, added []*tracked
	byName := make(map[string]*tracked, len(sources))
	for _, src := range sources {
		t := s.lookup(src.Name)
		if t == nil || !reflect.DeepEqual(t.src, src) {
			t = s.track(ctx, src)
			added = append(added, t)
		}
		order, byName[src.Name] = append(order, t), t
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for name, t := range s.byName {
		if byName[name] != t {
			t.cancel()
			s.wakeSharers(t, t.target)
		}
		if byName[name] == nil {
			s.metrics.forget(name)
		} else {
			byName[name].lastSuccess = t.lastSuccess
		}
	}
	s.order, s.byName = order, byName
	for _, t := range added {
		s.backoff.Forget(t.src.Name)
		s.polls.Add(t.src.Name)
		s.syncs.Add(t.src.Name) // Drift from before the start need not wait for the poll.
	}
	s.wakeWaiting()
}

// track starts from what the inventory says, so that a restart announces nothing twice.
func (s *scheduler) track(ctx context.Context, src source.Member) *tracked {
	t := &tracked{src: src, result: report.Source{Name: src.Name}, turn: sync.RepairOnly}
	t.ctx, t.cancel = context.WithCancel(ctx)
	t.target = s.syncer.Recall(ctx, src.Source).As(src)
	t.resultOf = t.target
	if inv, err := s.store.Get(ctx, src.Name); err == nil {
		t.result = inv.Report
	}
	return t
}

func (s *scheduler) selected(t *tracked) bool {
	return len(s.Only) == 0 || t.src.IsNamed(s.Only)
}

// crdChanged wakes the sources that a CRD may concern.
func (s *scheduler) crdChanged(crd string, owners []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.order {
		if slices.Contains(owners, t.src.Name) || t.target.Ships(crd) {
			s.syncs.Add(t.src.Name)
		}
	}
}
