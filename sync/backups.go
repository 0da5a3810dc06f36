package sync

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/backup"
)

// Backups lists the backups of the named source, or of all if name is empty, oldest first.
// Like Export and Restore it reads Secrets, which a sync never does.
func (s *Syncer) Backups(ctx context.Context, name string) ([]report.Backup, error) {
	found, err := s.reconciler.Backups.List(ctx, name)
	backups := make([]report.Backup, len(found))
	for i, b := range found {
		backups[i] = b.Backup
	}
	return backups, err
}

// Export visits the objects of a backup as they were saved, with all their values. name may be empty.
// An object that was written as its CRD changed comes once for each state, the newest first.
func (s *Syncer) Export(ctx context.Context, name, id string, visit func(*unstructured.Unstructured) error) error {
	found, _, err := s.reconciler.Backups.Find(ctx, name, id)
	failures := []error{err, found.Damage()}
	for _, crd := range found.CRDs {
		failures = append(failures, s.reconciler.Backups.Each(ctx, found, crd.Name, func(record backup.Record) error {
			return visit(&unstructured.Unstructured{Object: record.Object})
		}))
	}
	return errors.Join(failures...)
}

// RestoreOptions narrow a Restore.
type RestoreOptions struct {
	// From is the ID of a backup. The default is the source's latest.
	From string
	// DryRun has the API server check each write, and store none.
	DryRun bool
}

// Restore puts the values that a sync of the named source dropped back into the same objects, and never over a newer value.
func (s *Syncer) Restore(ctx context.Context, name string, opts RestoreOptions) report.Restoration {
	return s.reconciler.Restorer.Restore(s.withProgress(ctx, config.Source{Name: name}), name, opts.From, opts.DryRun)
}
