package daemon

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"

	"github.com/crdsync/crdsync/internal/kube"
)

// Kubernetes's own controllers use these times. A leader that cannot renew stops
// five seconds before another may start.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

// campaign leads whenever this replica holds the lease, until ctx is done.
func (d *daemon) campaign(ctx context.Context) error {
	timed := rest.CopyConfig(d.restConfig)
	timed.Timeout = renewDeadline / 2 // One hung request must not use up every chance to renew.
	client, err := coordinationclient.NewForConfig(timed)
	if err != nil {
		return err
	}
	host, _ := os.Hostname() // The UUID alone is an identity too.
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: d.namespace, Name: kube.LeaseName},
		Client:     client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
	}
	if _, err := d.core.Namespaces().Get(ctx, d.namespace, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		if err := d.store.EnsureNamespace(ctx); err != nil {
			return err
		}
	}
	for ctx.Err() == nil {
		if err := d.leadOnce(ctx, lock); err != nil {
			return err
		}
	}
	d.resign(lock)
	return nil
}

// leadOnce waits for the lease, and leads until it is lost.
func (d *daemon) leadOnce(ctx context.Context, lock resourcelock.Interface) error {
	ctx, endTerm := context.WithCancel(ctx)
	defer endTerm()
	elected := make(chan context.Context, 1)
	var leading atomic.Bool
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: endTerm,
			// The elector itself would go on trying to renew until its deadline.
			OnNewLeader: func(identity string) {
				if identity != lock.Identity() && leading.Load() {
					endTerm()
				}
			},
		},
	})
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { elector.Run(ctx) })

	select {
	case <-ctx.Done():
		return nil
	case term := <-elected:
		leading.Store(true)
		d.Log.Info("became the leader")
		defer d.Log.Info("stopped leading")
		defer endTerm()
		return d.lead(term)
	}
}

// resign frees the lease for the next replica. It runs only after all writing has stopped.
func (d *daemon) resign(lock resourcelock.Interface) {
	ctx, cancel := context.WithTimeout(context.Background(), renewDeadline)
	defer cancel()
	// A renewal that was cancelled may still land.
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, _, err := lock.Get(ctx)
		if err != nil || record.HolderIdentity != lock.Identity() {
			return err
		}
		record.HolderIdentity, record.LeaseDurationSeconds = "", 1
		return lock.Update(ctx, *record)
	})
	if err != nil && !apierrors.IsNotFound(err) {
		d.Log.Warn("the lease could not be given up, and will run out", zap.Error(err))
	}
}
