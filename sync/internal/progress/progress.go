// Package progress carries word of a sync's steps to whoever started it.
package progress

import (
	"context"
	"sync/atomic"
)

// Step is one step of a source's sync. sync.Progress documents its fields.
type Step struct {
	Stage       string
	CRD         string
	Done, Total int
	// Drift has the paths that a repair has put back.
	Drift []string
}

// The stages, which package sync exports.
const (
	Fetching  = "fetching"
	Checking  = "checking"
	Migrating = "migrating"
	Applying  = "applying"
	Repairing = "repairing"
	Verifying = "verifying"
	Pruning   = "pruning"
	Finished  = "finished"
	Outdated  = "outdated"
	Restoring = "restoring"
)

type listenerKey struct{}

// WithListener returns a context under which every step is reported to listen, from several goroutines.
func WithListener(ctx context.Context, listen func(Step)) context.Context {
	return context.WithValue(ctx, listenerKey{}, listen)
}

// Report passes a step to the context's listener, if it has one.
func Report(ctx context.Context, step Step) {
	if listen, ok := ctx.Value(listenerKey{}).(func(Step)); ok {
		listen(step)
	}
}

// Counter returns a function that reports one more CRD through a stage.
func Counter(ctx context.Context, stage string, total int) func(crd string, drift ...string) {
	var done atomic.Int64
	return func(crd string, drift ...string) {
		Report(ctx, Step{Stage: stage, CRD: crd, Done: int(done.Add(1)), Total: total, Drift: drift})
	}
}
