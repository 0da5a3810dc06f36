package sync

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// deadline is a source's timeout. A migration that makes progress puts it off.
type deadline struct {
	timer   *time.Timer
	timeout time.Duration
}

// withDeadline gives what is left of a timeout after spent.
func withDeadline(ctx context.Context, timeout, spent time.Duration) (context.Context, *deadline, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	d := &deadline{timeout: timeout}
	d.timer = time.AfterFunc(timeout-spent, func() {
		cancel(fmt.Errorf("timed out after %s; raise timeout (--timeout) if the sync needs longer", timeout))
	})
	return ctx, d, func() {
		d.timer.Stop()
		cancel(nil)
	}
}

func (d *deadline) extend() {
	d.timer.Reset(d.timeout)
}

// withCause names the timeout in an error that only says it was cancelled.
func withCause(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); err != nil && cause != nil && !strings.Contains(err.Error(), cause.Error()) {
		return fmt.Errorf("%w: %w", cause, err)
	}
	return err
}
