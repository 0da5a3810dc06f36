package source

import (
	"context"
	"fmt"
	"time"
)

// renderSlots bound the render processes, and so their memory, across every Loader.
var renderSlots = newSlots(2, 3*time.Second)

// slots admit a few jobs at a time. One that runs long moves to a second lane
// of the same width, so that it holds up no queue.
type slots struct {
	quick, slow chan struct{}
	slowAfter   time.Duration
}

func newSlots(width int, slowAfter time.Duration) slots {
	return slots{make(chan struct{}, width), make(chan struct{}, width), slowAfter}
}

func (s slots) take(ctx context.Context) (release func(), err error) {
	select {
	case s.quick <- struct{}{}:
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for other renders to end: %w", context.Cause(ctx))
	}
	ended, freed := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(freed)
		select {
		case <-ended:
			<-s.quick
			return
		case <-time.After(s.slowAfter):
		}
		select {
		case <-ended:
			<-s.quick
		case s.slow <- struct{}{}:
			<-s.quick
			<-ended
			<-s.slow
		}
	}()
	return func() { close(ended); <-freed }, nil
}
