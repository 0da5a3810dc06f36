package apply

import (
	"context"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/progress"
	"github.com/crdsync/crdsync/sync/internal/prune"
)

// Prune deletes a CRD that the guards have let go, after asking them once more. It returns why the CRD stays, or "".
func (a *Applier) Prune(ctx context.Context, inv *inventory.Inventory, candidate prune.Candidate) (retained string, err error) {
	// Unless the revision is recorded first, a repair after a kill would bring the
	// CRD back. A later sync may have brought it back too.
	if err := a.Store.Save(ctx, inv); err != nil {
		return "", err
	}
	if err := a.Store.Verify(ctx, inv); err != nil {
		return "", err
	}
	if retained, err = prune.Delete(ctx, &candidate); err == nil && retained == "" {
		progress.Report(ctx, progress.Step{Stage: progress.Pruning, CRD: candidate.Live.Name})
	}
	return retained, err
}

// RestoreDeleteGuard cleans up after a sync that was killed in the middle of a delete.
func (a *Applier) RestoreDeleteGuard(ctx context.Context, inv *inventory.Inventory, live cluster.CRDs) error {
	for name := range inv.CRDs {
		if crd := live[name]; crd != nil && prune.GuardLifted(crd) {
			if err := prune.RestoreGuard(ctx, a.Client, name); err != nil {
				return err
			}
		}
	}
	return nil
}
