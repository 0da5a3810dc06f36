// Package daemon keeps a cluster in sync for ever: on a schedule, on drift, and under a config that
// can change. It adds the watches, the lease, the HTTP routes and the metrics to what package sync does once.
package daemon

import (
	"cmp"
	"context"
	"os"
	"sync/atomic"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/build"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/source"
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
	config     *configWatcher
	crds       *crdWatch
	metrics    *metrics
	recorder   record.EventRecorder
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
	servers, err := d.listen()
	if err != nil {
		return err
	}
	d.Log.Info("started", zap.String("version", build.Version()), zap.String("config", d.ConfigFile), zap.String("namespace", d.namespace))
	defer d.Log.Info("stopped")

	group, ctx := errgroup.WithContext(ctx)
	d.recorder = newRecorder(ctx, d.core)
	for _, s := range servers {
		group.Go(func() error { return s.serve(ctx) })
	}
	group.Go(func() error { d.config.run(ctx); return nil })
	group.Go(func() error { d.crds.informer.RunWithContext(ctx); return nil })
	group.Go(func() error {
		if !cache.WaitForCacheSync(ctx.Done(), d.crds.informer.HasSynced) {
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
	d.crds, err = newCRDWatch(d.restConfig, func(name string, owners ...string) {
		if t := d.term.Load(); t != nil {
			t.controller.CRDChanged(name, owners...)
		}
	})
	d.metrics = newMetrics(d)
	d.config.onBroken = d.announceBrokenConfig
	return d, err
}
