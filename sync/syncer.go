// Package sync brings a cluster's CRDs in line with their sources: it plans a
// revision, checks it against the live cluster, applies it, waits until it is
// usable, and prunes what is safe.
//
// Plan and Sync do that once for a whole config. Poll and Reconcile are the
// same steps for one source, for a caller with a schedule of its own.
package sync

import (
	"context"
	"fmt"
	gosync "sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/conversion"
	"github.com/crdsync/crdsync/sync/internal/migrate"
	"github.com/crdsync/crdsync/sync/internal/prune"
	"github.com/crdsync/crdsync/sync/internal/referrers"
)

const (
	// The API server's CPU limits a sync, and more writers than this only queue there.
	crdsPerSource = 4
	// This bounds the schemas in memory, however many sources are at work.
	crdsAtOnce = 8
	// Work that takes longer is waiting for something, and must not hold up other sources.
	slotLease = 10 * time.Second
)

// Options configure a Syncer.
type Options struct {
	// Namespace holds the inventories.
	Namespace string
	Loader    *source.Loader
	// ToolVersion is crdsync's own. Under a new one every source is rendered again.
	ToolVersion string
	// Progress, if set, is told of each step, from several goroutines.
	Progress func(Progress)
	// WatchedCRDs, if set, returns every CRD from a watch, and saves the list.
	// It also keeps each Ready revision in the cache, for repairs.
	WatchedCRDs func() []*metav1.PartialObjectMetadata
	// DerivedNames says that the user did not choose the sources' names. A
	// source then fails if its inventory was made from another locator.
	DerivedNames bool
}

// Syncer syncs the sources of one config into one cluster. It is safe for
// concurrent use on different sources.
type Syncer struct {
	opts        Options
	host        string
	client      *cluster.Client
	store       *inventory.Store
	slots       chan struct{}
	dryRuns     check.DryRuns
	refusals    prune.Refusals
	conversions *conversion.Monitor
	migrations  migrate.History
	referrers   referrers.Shared

	mu           gosync.Mutex
	repairs      map[string]repairHistory
	observations map[string]observation
}

// New returns a Syncer. It makes no request.
func New(restConfig *rest.Config, opts Options) (*Syncer, error) {
	client, err := cluster.New(restConfig)
	if err != nil {
		return nil, err
	}
	store, err := inventory.NewStore(restConfig, opts.Namespace)
	if err != nil {
		return nil, err
	}
	return &Syncer{
		opts:         opts,
		host:         restConfig.Host,
		client:       client,
		store:        store,
		conversions:  conversion.NewMonitor(client),
		slots:        make(chan struct{}, crdsAtOnce),
		repairs:      map[string]repairHistory{},
		observations: map[string]observation{},
	}, nil
}

// snapshot is the cluster as one step of a run sees it.
type snapshot struct {
	serverVersion string
	crds          map[string]*cluster.Metadata
}

func (s *Syncer) look(ctx context.Context, timeout time.Duration) (*snapshot, error) {
	ctx, _, cancel := withDeadline(ctx, timeout, 0)
	defer cancel()
	version, err := s.client.ServerVersion(ctx)
	if err != nil {
		return nil, fmt.Errorf("reaching the cluster: %w; check the kubeconfig and its context", withCause(ctx, err))
	}
	crds, err := s.liveCRDs(ctx)
	return &snapshot{serverVersion: version, crds: crds}, withCause(ctx, err)
}

func (s *Syncer) liveCRDs(ctx context.Context) (map[string]*cluster.Metadata, error) {
	var list []*cluster.Metadata
	if s.opts.WatchedCRDs != nil {
		list = s.opts.WatchedCRDs()
	} else {
		var err error
		if list, err = s.client.ListMetadata(ctx); err != nil {
			return nil, err
		}
	}
	crds := make(map[string]*cluster.Metadata, len(list))
	for _, crd := range list {
		crds[crd.Name] = crd
	}
	return crds, nil
}

// withSlot runs work that holds a schema in memory. A repair does not queue.
func (r *run) withSlot(ctx context.Context, work func() error) error {
	if r.repairing {
		return work()
	}
	select {
	case r.slots <- struct{}{}:
		release := gosync.OnceFunc(func() { <-r.slots })
		defer release()
		defer time.AfterFunc(slotLease, release).Stop()
		return work()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// each runs work on every item, at most limit at a time. It starts nothing after
// an error, but lets what is under way finish: a cancelled write may still land.
func each[T any](items []T, limit int, work func(T) error) error {
	var (
		group  errgroup.Group
		failed atomic.Bool
	)
	group.SetLimit(limit)
	for _, item := range items {
		group.Go(func() (err error) {
			defer func() {
				if p := recover(); p != nil {
					err = fmt.Errorf("internal error: %v; please report it", p)
				}
				if err != nil {
					failed.Store(true)
				}
			}()
			if failed.Load() {
				return nil
			}
			return work(item)
		})
	}
	return group.Wait()
}
