// Package limit bounds the time, the goroutines and the memory that a sync takes.
package limit

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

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

const (
	// CRDsPerSource is low because the API server's CPU limits a sync, and more writers only queue there.
	CRDsPerSource = 4
	// Conflicts is how often a CRD is read again. Its status changes several times
	// in its first second, and a CA injector may follow.
	Conflicts = 8

	schemasAtOnce = 8
	// Work that takes longer is waiting for something, and must not hold up other sources.
	schemaLease = 10 * time.Second
)

// ObjectConflicts is for a patch of an object, which can conflict several times if its controller keeps writing it.
var ObjectConflicts = wait.Backoff{Steps: 12, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 1}

// Schemas bounds the schemas in memory, however many sources are at work.
type Schemas chan struct{}

// NewSchemas returns the bound for one process.
func NewSchemas() Schemas { return make(Schemas, schemasAtOnce) }

// Hold runs work that has a schema in memory, once there is room for it.
func (s Schemas) Hold(ctx context.Context, work func() error) error {
	select {
	case s <- struct{}{}:
		release := sync.OnceFunc(func() { <-s })
		defer release()
		defer time.AfterFunc(schemaLease, release).Stop()
		return work()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Each runs work on every item, at most workers at a time. It starts nothing after
// an error, but lets what is under way finish, because a cancelled write may still land.
func Each[T any](items []T, workers int, work func(T) error) error {
	var (
		group  errgroup.Group
		failed atomic.Bool
	)
	group.SetLimit(workers)
	for _, item := range items {
		group.Go(func() error {
			if failed.Load() {
				return nil
			}
			err := Recover(func() error { return work(item) })
			failed.CompareAndSwap(false, err != nil)
			return err
		})
	}
	return group.Wait()
}

// Recover turns a panic into an error, so that it fails one source and not the process.
func Recover(work func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("internal error: %v; please report it", p)
		}
	}()
	return work()
}
