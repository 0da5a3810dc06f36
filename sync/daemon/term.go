package daemon

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/build"
	"github.com/crdsync/crdsync/sync/internal/controller"
	"github.com/crdsync/crdsync/sync/internal/reconcile"
)

// term is the time for which this replica leads under one set of limits.
type term struct {
	controller *controller.Controller
	follower   *follower
	// started is true once the sources are known.
	started atomic.Bool
}

// lead syncs until ctx is done. Most config changes reach the running
// controller, but new limits need a new one.
func (d *daemon) lead(ctx context.Context) error {
	for ctx.Err() == nil {
		cfg, _ := d.config.current()
		if err := d.runTerm(ctx, cfg); err != nil {
			return err
		}
	}
	return nil
}

// runTerm returns when ctx is done or the limits change, and all work has stopped.
func (d *daemon) runTerm(ctx context.Context, first *config.Config) error {
	loader, err := d.NewLoader(first)
	if err != nil {
		return err
	}
	reconciler, err := reconcile.New(d.restConfig, reconcile.Options{Namespace: d.namespace, Loader: loader, ToolVersion: build.Version(), WatchedCRDs: d.crds.list})
	if err != nil {
		return err
	}
	t := &term{controller: controller.New(reconciler, controller.Options{Only: d.Only, OnProgress: d.announceProgress})}
	t.follower = newFollower(d, reconciler.Poller, t.controller)
	d.term.Store(t)
	defer d.term.Store(nil)

	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer t.follower.stop()
	defer cancel()
	hooks := controller.Hooks{BeforePoll: t.follower.trace, AfterPoll: d.metrics.observePoll, AfterSync: d.announceSync, Log: d.Log}
	running.Go(func() { t.controller.Run(ctx, hooks) })
	for cfg := first; cfg.Limits == first.Limits; cfg, _ = d.config.current() {
		for _, gone := range t.controller.SetSources(ctx, t.follower.expand(ctx, cfg.Sources)) {
			d.metrics.forget(gone)
		}
		t.started.Store(true)
		select {
		case <-ctx.Done():
			return nil
		case <-d.config.changed:
		case <-t.follower.stale:
		}
	}
	return nil
}
