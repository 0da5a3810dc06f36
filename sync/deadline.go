package sync

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/crdsync/crdsync/config"
)

// deadline is a source's timeout. A migration that makes progress puts it off.
type deadline struct {
	timer   *time.Timer
	timeout time.Duration
}

// withDeadline gives a source what is left of its timeout after spent.
func withDeadline(ctx context.Context, src config.Source, spent time.Duration) (context.Context, *deadline, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	d := &deadline{timeout: src.Timeout}
	d.timer = time.AfterFunc(src.Timeout-spent, func() {
		cancel(fmt.Errorf("timed out after %s; raise timeout (--timeout) if the sync needs longer", src.Timeout))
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
