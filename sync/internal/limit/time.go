// Package limit bounds the time, the goroutines and the memory that a sync takes.
package limit

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/crdsync/crdsync/config"
)

type extendKey struct{}

// Time returns a context that ends when what is left of a timeout after spent
// has passed. A timeout of zero is the config's default.
func Time(ctx context.Context, timeout, spent time.Duration) (context.Context, context.CancelFunc) {
	timeout = cmp.Or(timeout, config.Default().Timeout)
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(timeout-spent, func() {
		cancel(fmt.Errorf("timed out after %s; raise timeout (--timeout) if the sync needs longer", timeout))
	})
	return context.WithValue(ctx, extendKey{}, func() { timer.Reset(timeout) }), func() {
		timer.Stop()
		cancel(nil)
	}
}

// Extend starts the context's timeout again. A migration does so while it makes progress.
func Extend(ctx context.Context) {
	if extend, ok := ctx.Value(extendKey{}).(func()); ok {
		extend()
	}
}

// Explain names the timeout in an error that only says it was cancelled.
func Explain(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); err != nil && cause != nil && !strings.Contains(err.Error(), cause.Error()) {
		return fmt.Errorf("%w: %w", cause, err)
	}
	return err
}
