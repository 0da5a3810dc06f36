package judge

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/limit"
)

const (
	// Each check holds two CRDs in memory, also once it is done and only watches.
	mostChecks = 16
	// One kind with many objects must leave room for the others.
	mostRunningPerCRD = 2
	// A verdict waits this long for a retry. Flux backs off to 15 minutes.
	keptFor = time.Hour
	// One that no watch keeps fresh waits only this long.
	keptUnwatchedFor = 5 * time.Minute
	// A check that takes longer is kept even if it ends in time, since the write after a dry run may have less.
	quickCheck = time.Second
	// This is how often a request looks for room.
	roomPause = 20 * time.Millisecond
)

var errBusy = errors.New("it is still checking too many other changes")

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

// work makes a check. If it goes on to watch the objects, until ctx is done, it also returns a refresh.
type work func(ctx context.Context) (Verdict, refresh)

// refresh returns the verdict as of now. If it does not hold, the check has to be made again.
type refresh func(ctx context.Context) (_ Verdict, holds bool)

// run is one go at a check.
type run struct {
	key  key
	stop context.CancelFunc
	// expiry drops the run when nobody has asked for a while.
	expiry *time.Timer
	// earlier is the verdict that this run replaces, if any.
	earlier Verdict

	// The pool's lock guards the rest. work and refresh hold the schemas, and go when the run is dropped.
	work    work
	refresh refresh
	askedAt time.Time
	// outlasted is true once a request has given up on it.
	outlasted bool

	done    chan struct{}
	verdict Verdict
	// refreshing lets one request at a time use refresh.
	refreshing sync.Mutex
}

func (r *run) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// pool runs the checks apart from the requests that wait for them, and bounds their number.
type pool struct {
	ctx  context.Context
	mu   sync.Mutex
	runs map[key]*run
}

func newPool(ctx context.Context) *pool {
	return &pool{ctx: ctx, runs: map[key]*run{}}
}

// start begins a check unless that one is under way or kept. It waits for room while ctx lasts.
func (p *pool) start(ctx context.Context, k key, w work, dryRun bool) Await {
	var (
		r    *run
		kept bool
	)
	if wait.PollUntilContextCancel(ctx, roomPause, true, func(context.Context) (_ bool, err error) {
		r, kept, err = p.join(k, w)
		return r != nil, err
	}) != nil {
		return settled(Verdict{CRD: k.crd, Err: errBusy})
	}
	return func(ctx context.Context) Verdict {
		v := p.await(ctx, r, kept)
		p.mu.Lock()
		defer p.mu.Unlock()
		// Without a watch, a refusal would outlive its cause. And a write that is admitted ends the need.
		if unwatched := r.refresh == nil; r.isDone() && !v.Pending && (v.Err != nil || v.Blocks() && unwatched || !v.Blocks() && !dryRun) {
			p.drop(r)
		}
		return v
	}
}

// join returns no run if there is no room yet. kept says that the run was done before.
func (p *pool) join(k key, w work) (_ *run, kept bool, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.runs[k]; r != nil {
		if r.askedAt = time.Now(); !r.isDone() || r.refresh != nil {
			r.expiry.Reset(keptFor)
		}
		return r, r.isDone(), nil
	}
	var idlest *run
	running := 0
	for _, r := range p.runs {
		switch {
		case r.key.crd == k.crd && !r.isDone():
			running++
		case r.isDone() && (idlest == nil || r.askedAt.Before(idlest.askedAt)):
			idlest = r
		}
	}
	switch full := len(p.runs) >= mostChecks; {
	case running >= mostRunningPerCRD:
		return nil, false, errBusy
	case full && idlest == nil:
		return nil, false, nil
	case full:
		p.drop(idlest)
	}
	return p.begin(k, w, Verdict{}), false, nil
}

// begin starts a run in the background. The caller holds the lock.
func (p *pool) begin(k key, w work, earlier Verdict) *run {
	ctx, stop := context.WithCancel(p.ctx)
	r := &run{key: k, stop: stop, earlier: earlier, work: w, askedAt: time.Now(), done: make(chan struct{})}
	r.expiry = time.AfterFunc(keptFor, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.drop(r)
	})
	p.runs[k] = r
	go func() {
		var again refresh
		began := time.Now()
		if err := limit.Recover(func() error { r.verdict, again = w(ctx); return nil }); err != nil {
			r.verdict = Verdict{CRD: k.crd, Err: err}
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		close(r.done)
		switch slow := r.outlasted || time.Since(began) > quickCheck; {
		case slow && again != nil:
			r.refresh = again
		case r.outlasted:
			r.expiry.Reset(keptUnwatchedFor)
		default:
			p.drop(r)
		}
	}()
	return r
}

// drop ends a run and its watch. The caller holds the lock.
func (p *pool) drop(r *run) {
	r.stop()
	r.expiry.Stop()
	if r.work, r.refresh = nil, nil; p.runs[r.key] == r {
		delete(p.runs, r.key)
	}
}

func (p *pool) await(ctx context.Context, r *run, kept bool) Verdict {
	if kept {
		v, successor := p.refreshed(ctx, r)
		if successor == nil {
			return v
		}
		r = successor
	}
	select {
	case <-r.done:
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.isDone() {
		return r.verdict
	}
	r.outlasted = true
	return Verdict{CRD: r.key.crd, Pending: true, Findings: r.earlier.Findings, Waiver: r.earlier.Waiver}
}

// refreshed returns a kept run's verdict as of now, or else the run that takes its place.
func (p *pool) refreshed(ctx context.Context, r *run) (Verdict, *run) {
	r.refreshing.Lock()
	defer r.refreshing.Unlock()
	p.mu.Lock()
	again, w, current := r.refresh, r.work, p.runs[r.key]
	p.mu.Unlock()
	switch {
	case current == nil:
		return Verdict{CRD: r.key.crd, Pending: true}, nil
	case current != r:
		return Verdict{}, current
	case again == nil:
		return r.verdict, nil
	}
	v, holds := again(ctx)
	if holds {
		return v, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.runs[r.key] != r {
		return Verdict{CRD: r.key.crd, Pending: true}, nil
	}
	p.drop(r)
	return Verdict{}, p.begin(r.key, w, v)
}
