package sync

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
		if !migrate.NeedsBridge(live, rendered) {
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
		s.adopting = false
		if live, err = r.unchangedSince(ctx, bridged); err != nil {
			return err
		}
	}

	migration := migrate.Migration{
		Client: r.client, Live: live, Next: rendered, Route: s.route, MayRewrite: r.src.Migrate,
		Progress: func(objects int) {
			r.deadline.extend()
			r.tell(Progress{Source: r.src.Name, Stage: Migrating, CRD: s.name, Done: objects})
		},
	}
	r.tell(Progress{Source: r.src.Name, Stage: Migrating, CRD: s.name})
	if err := migration.Run(ctx); err != nil {
		return err
	}
	trimmed, err := r.unchangedSince(ctx, live)
	if err != nil {
		return err
	}
	s.checked = trimmed.ResourceVersion
	return nil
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
