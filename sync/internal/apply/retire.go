package apply

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/health"
	"github.com/crdsync/crdsync/sync/internal/migrate"
)

// retireVersions clears the way for a CRD that removes versions which objects
// may still depend on. It leaves the step checked against the CRD as it then is.
func (w *write) retireVersions(ctx context.Context) error {
	var (
		rendered, live *crdspec.CRD
		bridged        *cluster.Metadata
		expect         *health.Expectation
	)
	err := w.applier.Schemas.Hold(ctx, func() (err error) {
		if rendered, live, err = w.readAsChecked(ctx); err != nil {
			return err
		}
		if !w.Retires || !migrate.NeedsBridge(live, rendered) {
			expect = health.Created(live)
			return nil
		}
		bridged, expect, err = w.put(ctx, w.Route.Bridge(live, rendered), live)
		return err
	})
	if err != nil {
		return err
	}
	if err := health.Wait(ctx, w.applier.Client, []*health.Expectation{expect}, func(int) {}); err != nil {
		return err
	}
	if bridged != nil {
		// A request that began before the bridge would still store its object in the former version.
		if w.Watch != nil {
			w.Watch.Scan.AwaitChangeover()
		}
		if live, err = w.unchangedSince(ctx, bridged); err != nil {
			return err
		}
	}

	watching := w.Watch
	w.StopWatching()
	if err := w.backUp(ctx, watching); err != nil {
		return err
	}
	if err := w.migrate(ctx, live, rendered, w.plan.Target.Source.Migrate); err != nil {
		return fmt.Errorf("%w; until a sync finishes the migration, the CRD stores %s and keeps its former versions", err, crdspec.Storage(live))
	}
	trimmed, err := w.unchangedSince(ctx, live)
	if err != nil {
		return err
	}
	w.ResourceVersion, w.migrated = trimmed.ResourceVersion, true
	return nil
}

func (w *write) migrate(ctx context.Context, live, next *crdspec.CRD, mayRewrite bool) error {
	return w.applier.runMigration(ctx, migrate.Migration{Live: live, Next: next, Route: w.Route, MayRewrite: mayRewrite, Rate: w.plan.Target.Source.MigrateRate})
}

// removesServedVersion reports whether a client can have named a version in managedFields just before it goes.
func removesServedVersion(live, next *crdspec.CRD) bool {
	return slices.ContainsFunc(crdspec.Removed(live, next), func(version string) bool { return crdspec.Serves(live, version) })
}

// removeWithdrawn finishes a write that has only stopped serving the versions which it
// removes. The objects that came to name one in the last moment are rewritten first.
func (w *write) removeWithdrawn(ctx context.Context, rendered *crdspec.CRD) error {
	w.Entry = nil
	withdrawal := w.written[len(w.written)-1]
	err := health.Wait(ctx, w.applier.Client, []*health.Expectation{w.Expect}, func(int) {})
	if <-withdrawal.done; err != nil {
		return err
	}
	live, err := w.unchangedSince(ctx, withdrawal.crd)
	if err != nil {
		return err
	}
	if w.Retires || withdrawal.mayNameRemoved {
		if !crdspec.Serves(live, crdspec.Storage(live)) {
			return errStale // That takes a bridge.
		}
		if err := w.migrate(ctx, live, rendered, true); err != nil {
			return err
		}
	}
	return w.applier.Schemas.Hold(ctx, func() error {
		if live, err = w.unchangedSince(ctx, live); err != nil {
			return err
		}
		written, _, err := w.put(ctx, rendered, live)
		if err == nil {
			w.Entry, withdrawal.crd = w.plan.EntryFor(written), written
		}
		return err
	})
}

// unchangedSince reads a CRD whose spec and owner have to be as they were.
func (w *write) unchangedSince(ctx context.Context, was metav1.Object) (*crdspec.CRD, error) {
	is, err := w.applier.Client.Get(ctx, was.GetName())
	if err != nil {
		return nil, err
	}
	if is == nil || is.UID != was.GetUID() || is.Generation != was.GetGeneration() ||
		is.Annotations[inventory.OwnerAnnotation] != was.GetAnnotations()[inventory.OwnerAnnotation] {
		return nil, errStale
	}
	return is, nil
}
