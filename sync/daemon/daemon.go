// Package daemon keeps a cluster in sync for ever: on a schedule, on drift, and under a config that
// can change. It adds the watches, the lease, the HTTP routes, admission and the metrics to what package sync does once.
package daemon

import (
	"cmp"
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/build"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/controller"
	"github.com/crdsync/crdsync/sync/internal/hold"
	"github.com/crdsync/crdsync/sync/internal/reconcile"
)

// Options configure Run.
type Options struct {
	// ConfigFile is watched, and LoadConfig called when it changes or Reload receives.
	ConfigFile string
	LoadConfig func() (*config.Config, error)
	Reload     <-chan os.Signal
	// Only, if not empty, names the sources to sync.
	Only []string

	// Connect and NewLoader are required. NewLoader is called again when the config's limits change.
	Connect   func() (*rest.Config, error)
	NewLoader func(*config.Config) (*source.Loader, error)
	// Log may be nil.
	Log *zap.Logger

	// Listen is the address for the probes and the metrics, and UI that of the status page. Either may be empty.
	Listen, UI string
	// Admission, if set, is the address for the admission webhooks. AdmissionCerts is the folder with their tls.crt and tls.key.
	Admission, AdmissionCerts string
	// AdmissionConfiguration, if set, names the ValidatingWebhookConfiguration that leads here. The daemon then checks that it is reachable.
	AdmissionConfiguration string
	// AdmissionSecret, if set too, is where the daemon keeps a certificate that it issues for that configuration, and puts into AdmissionCerts.
	AdmissionSecret types.NamespacedName
	// LeaderElect has the daemon write only while it holds a lease.
	LeaderElect bool
	// WebhookTokenFile, if set, holds the token for POST /sync/NAME.
	WebhookTokenFile string
}

type daemon struct {
	Options
	restConfig *rest.Config
	namespace  string
	core       corev1client.CoreV1Interface
	store      *inventory.Store
	mailbox    *hold.Mailbox
	config     *configWatcher
	crds       *crdWatch
	metrics    *metrics
	recorder   record.EventRecorder
	// registration is nil without an AdmissionConfiguration.
	registration *registration
	// term is nil while this replica does not lead.
	term atomic.Pointer[term]
}

// Run returns nil once ctx is done and all work has stopped. It fails only on
// what is wrong from the start; an outage is waited out.
func Run(ctx context.Context, opts Options) error {
	d, err := newDaemon(opts)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	servers, err := d.listen(ctx)
	if err != nil {
		return err
	}
	d.Log.Info("started", zap.String("version", build.Version()), zap.String("config", d.ConfigFile), zap.String("namespace", d.namespace))
	defer d.Log.Info("stopped")

	d.recorder = newRecorder(ctx, d.core)
	for _, s := range servers {
		group.Go(func() error { return s.serve(ctx, d.Log) })
	}
	group.Go(func() error { d.config.run(ctx); return nil })
	if d.registration != nil {
		group.Go(func() error { d.registration.run(ctx); return nil })
	}
	group.Go(func() error { d.crds.RunWithContext(ctx); return nil })
	group.Go(func() error {
		if !cache.WaitForCacheSync(ctx.Done(), d.crds.HasSynced) {
			return nil
		}
		if d.LeaderElect {
			return d.campaign(ctx)
		}
		return d.lead(ctx)
	})
	return group.Wait()
}

func newDaemon(opts Options) (d *daemon, err error) {
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	d = &daemon{Options: opts}
	if d.config, err = newConfigWatcher(opts); err != nil {
		return nil, err
	}
	cfg, _ := d.config.current()
	d.namespace = cfg.Namespace
	if d.restConfig, err = opts.Connect(); err != nil {
		return nil, err
	}
	if d.core, err = corev1client.NewForConfig(d.restConfig); err != nil {
		return nil, err
	}
	if d.store, err = inventory.NewStore(d.restConfig, d.namespace); err != nil {
		return nil, err
	}
	if d.mailbox, err = hold.NewMailbox(d.restConfig, d.namespace); err != nil {
		return nil, err
	}
	d.crds, err = newCRDWatch(d.restConfig, func(name string, owners ...string) {
		if t := d.term.Load(); t != nil {
			t.controller.CRDChanged(name, owners...)
			t.follower.watches.crdChanged(name)
		}
	})
	if err != nil {
		return nil, err
	}
	d.metrics = newMetrics(d)
	d.config.onBroken, d.config.onLoaded = d.announceBrokenConfig, d.warnOfIdleHolds
	d.warnOfIdleHolds(cfg)
	if d.AdmissionConfiguration != "" {
		d.registration, err = newRegistration(d)
	}
	return d, err
}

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
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := reconciler.Backups.Expire(ctx); err != nil && ctx.Err() == nil {
				d.Log.Warn("expired backups stay for now", zap.Error(err))
			}
		}, time.Hour)
	})
	serveHolds := sync.OnceFunc(func() { running.Go(func() { d.mailbox.Serve(ctx, t.answer) }) })
	for cfg := first; cfg.Limits == first.Limits; cfg, _ = d.config.current() {
		for _, gone := range t.controller.SetSources(ctx, t.follower.expand(ctx, cfg.Sources)) {
			d.metrics.forget(gone)
		}
		t.started.Store(true)
		// Only a config that holds needs the right to watch the mailbox.
		if d.holds(cfg) {
			serveHolds()
		}
		select {
		case <-ctx.Done():
			return nil
		case <-d.config.changed:
		case <-t.follower.stale:
		}
	}
	return nil
}
