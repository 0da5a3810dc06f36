package limit

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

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
