// Package daemon runs the syncer for good: on a schedule, on drift, and under a
// config that can change.
package daemon

import (
	"context"
	"os"
	"sync/atomic"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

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

	Connect   func() (*rest.Config, error)
	NewLoader func(*config.Config) (*source.Loader, error)
	Log       *zap.Logger

	Listen, UI       string
	LeaderElect      bool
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
	// scheduler is nil while this replica does not lead.
	scheduler atomic.Pointer[scheduler]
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
	for _, s := range servers {
		group.Go(func() error { return s.serve(ctx) })
	}
	group.Go(func() error { d.config.run(ctx); return nil })
	group.Go(func() error { d.crds.run(ctx); return nil })
	group.Go(func() error {
		if !d.crds.waitUntilSynced(ctx) {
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
		if s := d.scheduler.Load(); s != nil {
			s.crdChanged(name, owners)
		}
	})
	d.metrics = newMetrics(d)
	d.config.onBroken = d.announceBrokenConfig
	return d, err
}

// lead syncs until ctx is done. Most config changes reach the running
// scheduler; new limits need a new one.
func (d *daemon) lead(ctx context.Context) error {
	for ctx.Err() == nil {
		cfg, _ := d.config.current()
		s, err := newScheduler(d, cfg)
		if err != nil {
			return err
		}
		d.scheduler.Store(s)
		s.run(ctx)
		d.scheduler.Store(nil)
	}
	return nil
}
