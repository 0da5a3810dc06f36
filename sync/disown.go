package sync

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/client-go/util/retry"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// Disown removes a source's label and owner annotation from its CRDs, and then
// its inventory. All else stays. It returns the CRDs that it released.
func (s *Syncer) Disown(ctx context.Context, name string) ([]string, error) {
	inv, err := s.store.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	live, err := s.liveCRDs(ctx)
	if err != nil {
		return nil, err
	}
	addMarked(inv, live)
	if !inv.Exists() && len(inv.CRDs) == 0 {
		return nil, fmt.Errorf(`no source named %q has an inventory in %s or marks on a CRD; "crdsync status" lists them`, name, s.opts.Namespace)
	}

	var released []string
	for _, crd := range slices.Sorted(maps.Keys(inv.CRDs)) {
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			current, err := s.client.GetMetadata(ctx, crd)
			if err != nil || current == nil || current.Annotations[inventory.OwnerAnnotation] != inv.Owner.ID() {
				return err
			}
			_, err = s.client.PatchMetadata(ctx, crd, cluster.MetadataPatch{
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
	return released, s.store.Delete(ctx, inv)
}
