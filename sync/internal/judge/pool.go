package judge

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/limit"
)

const (
	// Each check holds two CRDs in memory, also while it is only kept.
	mostRunning, mostKept = 8, 8
	// One kind with many objects must leave room for the others.
	mostRunningPerCRD = 2
	// A verdict waits this long for a retry. Flux backs off to 15 minutes.
	keptFor = time.Hour
	// One that no watch keeps fresh waits only this long.
	keptUnwatchedFor = 5 * time.Minute
	// A check that passes after this long is kept even if it ends in time, since the write that follows may have less.
	slowCheck = 4 * time.Second
	// This is how often a request looks for room.
	roomPause = 20 * time.Millisecond
)

// ErrBusy means that there is no room for another check.
var ErrBusy = errors.New("it is still checking too many other changes")

// key identifies a change. Requests for the same one share a check.
type key struct {
	crd        string
	uid        types.UID
	generation int64
	change     string
}

func keyOf(live *crdspec.CRD, change string) key {
	return key{live.Name, live.UID, live.Generation, change}
}

// work is a check to make. It holds the schemas.
type work struct {
	// begin also returns a refresh if it goes on to watch the objects, until ctx is done.
	begin func(ctx context.Context) (Verdict, refresh)
	// isQuick, if set, reports whether the check needs no room.
	isQuick func() bool
}

// refresh returns the verdict as of now. If that does not hold, the check has to be made again.
type refresh func(ctx context.Context) (_ Verdict, holds bool)

// run is one go at a check. It is running until done is closed, and may then be kept for a retry.
type run struct {
	key  key
	stop context.CancelFunc
	// earlier is the verdict that this run replaces, if any.
	earlier Verdict
	done    chan struct{}
	verdict Verdict
	// turn lets one request at a time use refresh.
	turn *semaphore.Weighted

	// The pool's lock guards the rest. work and refresh go when the run is dropped.
	work    work
	refresh refresh
	expiry  *time.Timer
	// outlasted is true once a request has given up on it.
	outlasted bool
}

func (r *run) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// isSpent reports whether no later request is to get the run, once this one has been told a verdict.
// Without a watch, a refusal would outlive its cause. And after an admitted write, the CRD is another.
func (r *run) isSpent(v Verdict, dryRun bool) bool {
	if v.Blocks() {
		return r.refresh == nil
	}
	return v.Err != nil || !dryRun
}

// pool runs the checks apart from the requests that wait for them, and bounds their number.
type pool struct {
	ctx context.Context

	mu sync.Mutex
	// kept has the oldest first.
	running, kept []*run
}

// start begins a check unless that one is running or kept. It waits for room while ctx lasts.
func (p *pool) start(ctx context.Context, k key, w work, dryRun bool) Await {
	r, isKept, err := p.join(k, w, Verdict{})
	if r == nil && w.isQuick != nil && w.isQuick() {
		v, _ := w.begin(ctx)
		return settled(v)
	}
	if r == nil && err == nil {
		_ = wait.PollUntilContextCancel(ctx, roomPause, false, func(context.Context) (bool, error) {
			r, isKept, err = p.join(k, w, Verdict{})
			return r != nil, err
		})
	}
	if r == nil {
		return settled(Verdict{CRD: k.crd, Err: ErrBusy})
	}
	if isKept {
		return func(ctx context.Context) Verdict { return p.awaitKept(ctx, r, dryRun) }
	}
	return func(ctx context.Context) Verdict { return p.await(ctx, r, dryRun) }
}

// join returns no run if there is no room, and ErrBusy too if that is not worth waiting for.
func (p *pool) join(k key, w work, earlier Verdict) (_ *run, isKept bool, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	sameCRD := 0
	for _, r := range slices.Concat(p.running, p.kept) {
		if r.key == k {
			return r, r.isDone(), nil
		}
		if r.key.crd == k.crd && !r.isDone() {
			sameCRD++
		}
	}
	switch {
	case sameCRD >= mostRunningPerCRD:
		return nil, false, ErrBusy
	case len(p.running) >= mostRunning:
		return nil, false, nil
	}
	ctx, stop := context.WithCancel(p.ctx)
	r := &run{key: k, stop: stop, earlier: earlier, done: make(chan struct{}), turn: semaphore.NewWeighted(1), work: w}
	// A check that never ends must not keep its room.
	r.expiry = time.AfterFunc(keptFor, func() { p.drop(r) })
	p.running = append(p.running, r)
	go p.finish(ctx, r, w)
	return r, false, nil
}

// finish makes the check, and keeps it if another request is likely to come for it.
func (p *pool) finish(ctx context.Context, r *run, w work) {
	var again refresh
	began := time.Now()
	if err := limit.Recover(func() error { r.verdict, again = w.begin(ctx); return nil }); err != nil {
		r.verdict = Verdict{CRD: r.key.crd, Err: err}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	defer close(r.done)
	switch {
	case ctx.Err() != nil:
		p.dropLocked(r)
		return
	case again != nil && (r.outlasted || !r.verdict.Blocks() && time.Since(began) > slowCheck):
		r.refresh = again
		r.expiry.Reset(keptFor)
	case r.outlasted:
		r.expiry.Reset(keptUnwatchedFor)
	default:
		p.dropLocked(r)
		return
	}
	p.running, p.kept = without(p.running, r), append(p.kept, r)
	if len(p.kept) > mostKept {
		p.dropLocked(p.kept[0])
	}
}

// drop ends a run and its watch.
func (p *pool) drop(r *run) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropLocked(r)
}

func (p *pool) dropLocked(r *run) {
	r.stop()
	r.expiry.Stop()
	r.work, r.refresh = work{}, nil
	p.running, p.kept = without(p.running, r), without(p.kept, r)
}

func without(runs []*run, r *run) []*run {
	return slices.DeleteFunc(runs, func(other *run) bool { return other == r })
}

// await returns a run's verdict once it has one.
func (p *pool) await(ctx context.Context, r *run, dryRun bool) Verdict {
	select {
	case <-r.done:
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !r.isDone() {
		r.outlasted = true
		return pending(r.key, r.earlier)
	}
	if r.isSpent(r.verdict, dryRun) {
		p.dropLocked(r)
	}
	return r.verdict
}

// awaitKept returns a kept run's verdict as of now, or else that of a new run.
func (p *pool) awaitKept(ctx context.Context, r *run, dryRun bool) Verdict {
	if r.turn.Acquire(ctx, 1) != nil {
		return pending(r.key, r.verdict)
	}
	p.mu.Lock()
	again, w := r.refresh, r.work
	p.mu.Unlock()
	v, holds := r.verdict, true
	if again != nil {
		v, holds = again(ctx)
	}
	r.turn.Release(1)

	p.mu.Lock()
	wasDropped := w.begin == nil
	if ctx.Err() == nil && (!holds || r.isSpent(v, dryRun)) {
		p.dropLocked(r)
	}
	p.mu.Unlock()
	switch {
	case wasDropped || !holds && ctx.Err() != nil:
		return pending(r.key, r.verdict)
	case holds:
		return v
	}
	next, _, _ := p.join(r.key, w, v)
	if next == nil {
		return Verdict{CRD: r.key.crd, Err: ErrBusy}
	}
	return p.await(ctx, next, dryRun)
}

func pending(k key, earlier Verdict) Verdict {
	return Verdict{CRD: k.crd, Pending: true, Findings: earlier.Findings, Waiver: earlier.Waiver}
}
