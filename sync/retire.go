package sync

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/health"
	"github.com/crdsync/crdsync/sync/internal/migrate"
)

// retireVersions clears the way for a CRD that removes versions which objects
// may still depend on. It leaves the step checked against the CRD as it then is.
func (r *run) retireVersions(ctx context.Context, s *step) error {
	var (
		rendered, live *crdspec.CRD
		bridged        *cluster.Metadata
		expect         *health.Expectation
	)
	err := r.withSlot(ctx, func() (err error) {
		if rendered, live, err = r.asChecked(ctx, s); err != nil {
			return err
		}
		if !s.retires || !migrate.NeedsBridge(live, rendered) {
			expect = health.Created(live)
			return nil
		}
		bridged, expect, err = r.put(ctx, s.route.Bridge(live, rendered), live, s.adopting)
		return err
	})
	if err != nil {
		return err
	}
	if err := health.Wait(ctx, r.client, []*health.Expectation{expect}, func(int) {}); err != nil {
		return err
	}
	if bridged != nil {
		// A request that began before the bridge would still store its object in the former version.
		if s.watching != nil {
			s.watching.Scan.AwaitChangeover()
		}
		s.adopting = false
		if live, err = r.unchangedSince(ctx, bridged); err != nil {
			return err
		}
	}

	s.stopWatching()
	if err := r.migrate(ctx, s, live, rendered, r.src.Migrate); err != nil {
		return fmt.Errorf("%w; until a sync finishes the migration, the CRD stores %s and keeps its former versions", err, crdspec.Storage(live))
	}
	trimmed, err := r.unchangedSince(ctx, live)
	if err != nil {
		return err
	}
	s.checked, s.migrated = trimmed.ResourceVersion, true
	return nil
}

func (r *run) migrate(ctx context.Context, s *step, live, next *crdspec.CRD, mayRewrite bool) error {
	migration := migrate.Migration{
		Client: r.client, Live: live, Next: next, Route: s.route, MayRewrite: mayRewrite,
		Rate: cmp.Or(r.src.MigrateRate, config.DefaultMigrateRate), History: &r.migrations,
		Progress: func(objects int) {
			r.deadline.extend()
			r.tell(Progress{Source: r.src.Name, Stage: Migrating, CRD: s.name, Done: objects})
		},
	}
	r.tell(Progress{Source: r.src.Name, Stage: Migrating, CRD: s.name})
	return migration.Run(ctx)
}

// removesVersionInUse reports whether a client can have named a version in managedFields just before it goes.
func removesVersionInUse(s *step, live, next *crdspec.CRD) bool {
	return s.retires || slices.ContainsFunc(crdspec.Removed(live, next), func(version string) bool { return crdspec.Serves(live, version) })
}

// removeWithdrawn finishes a write that has only stopped serving the versions which it
// removes. The objects that came to name one in the last moment are mended first.
func (r *run) removeWithdrawn(ctx context.Context, s *step, rendered *crdspec.CRD) error {
	s.entry = nil
	withdrawal := s.written[len(s.written)-1]
	err := health.Wait(ctx, r.client, []*health.Expectation{s.expect}, func(int) {})
	if <-withdrawal.done; err != nil {
		return err
	}
	live, err := r.unchangedSince(ctx, withdrawal.crd)
	if err != nil {
		return err
	}
	if s.retires || withdrawal.mayNameRemoved {
		if !crdspec.Serves(live, crdspec.Storage(live)) {
			return errStale // That takes a bridge.
		}
		if err := r.migrate(ctx, s, live, rendered, true); err != nil {
			return err
		}
	}
	return r.withSlot(ctx, func() error {
		if live, err = r.unchangedSince(ctx, live); err != nil {
			return err
		}
		written, _, err := r.put(ctx, rendered, live, false)
		if err == nil {
			s.entry, withdrawal.crd = r.entryFor(s.name, written), written
		}
		return err
	})
}

// unchangedSince reads a CRD whose spec and owner have to be as they were.
func (r *run) unchangedSince(ctx context.Context, was metav1.Object) (*crdspec.CRD, error) {
	is, err := r.client.Get(ctx, was.GetName())
	if err != nil {
		return nil, err
	}
	if is == nil || is.UID != was.GetUID() || is.Generation != was.GetGeneration() ||
		is.Annotations[inventory.OwnerAnnotation] != was.GetAnnotations()[inventory.OwnerAnnotation] {
		return nil, errStale
	}
	return is, nil
}
