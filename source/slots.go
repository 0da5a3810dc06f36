package source

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// renderSlots bound the render processes, and so their memory, across every Loader.
var renderSlots = newSlots(2, 3*time.Second)

// slots start a few jobs at a time. A job that runs long stops counting toward
// those, so that it holds up no queue, until twice as many are running in all.
type slots struct {
	running, recent *semaphore.Weighted
	slowAfter       time.Duration
}

func newSlots(width int64, slowAfter time.Duration) slots {
	return slots{semaphore.NewWeighted(2 * width), semaphore.NewWeighted(width), slowAfter}
}

// take fails only if the context ends first.
func (s slots) take(ctx context.Context) (release func(), err error) {
	if s.running.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	if s.recent.Acquire(ctx, 1) != nil {
		s.running.Release(1)
		return nil, context.Cause(ctx)
	}
	makeRoom := sync.OnceFunc(func() { s.recent.Release(1) })
	timer := time.AfterFunc(s.slowAfter, makeRoom)
	return func() { timer.Stop(); makeRoom(); s.running.Release(1) }, nil
}
