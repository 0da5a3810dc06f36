package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/client-go/util/retry"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/target"
)

// Disown removes a source's label and owner annotation from its CRDs, and then its inventory.
func (r *Reconciler) Disown(ctx context.Context, name string) ([]string, error) {
	inv, err := r.store.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	live, err := r.NewView().CRDs(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	target.AddMarked(inv, live)
	if !inv.Exists() && len(inv.CRDs) == 0 {
		return nil, fmt.Errorf(`no source named %q has an inventory in %s or marks on a CRD; "crdsync status" lists them`, name, r.opts.Namespace)
	}

	var released []string
	for _, crd := range slices.Sorted(maps.Keys(inv.CRDs)) {
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			current, err := r.client.GetMetadata(ctx, crd)
			if err != nil || current == nil || current.Annotations[inventory.OwnerAnnotation] != inv.Owner.ID() {
				return err
			}
			_, err = r.client.PatchMetadata(ctx, crd, cluster.MetadataPatch{
				Labels:          map[string]*string{inventory.SourceLabel: nil},
				Annotations:     map[string]*string{inventory.OwnerAnnotation: nil},
				ResourceVersion: current.ResourceVersion,
			})
			if err == nil {
				released = append(released, crd)
			}
			return err
		})
		if err != nil {
			return released, fmt.Errorf("releasing %s: %w; run disown again to finish", crd, err)
		}
	}
	return released, r.store.Delete(ctx, inv)
}
