package migrate

import (
	"context"
	"fmt"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/sync/internal/managed"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// isRemoved reports whether an entry names a version that the next CRD lacks.
// One such entry makes every server-side apply to its object fail.
func (r *rewriter) isRemoved(entry metav1.ManagedFieldsEntry) bool {
	return crdspec.Version(r.Next, path.Base(entry.APIVersion)) == nil
}

// checkOwnersFit fails if the server would wipe the object's managedFields at a write, as it does when the object does not
// fit a version that they name. A plan has told of that where the CRD changes, and behind a webhook it cannot be known.
func (r *rewriter) checkOwnersFit(object *unstructured.Unstructured) error {
	if r.Live != r.Next || crdspec.HasWebhook(r.Live) {
		return nil
	}
	for _, entry := range object.GetManagedFields() {
		version := path.Base(entry.APIVersion)
		if paths := scan.Mismatches(r.schemas[r.storage].Root(object.Object), r.schemas[version]); len(paths) > 0 && version != r.storage {
			slices.Sort(paths)
			return fmt.Errorf("a write would wipe its managedFields, since %q owns fields through %s, which has no place for %s; add that to %[2]s, or remove the values",
				entry.Manager, version, prose.List(slices.Compact(paths), 5))
		}
	}
	return nil
}

// retarget returns the object's managedFields without a removed version, or nil if they name none.
func (r *rewriter) retarget(ctx context.Context, object *unstructured.Unstructured) (result []metav1.ManagedFieldsEntry, err error) {
	entries := object.GetManagedFields()
	if !slices.ContainsFunc(entries, r.isRemoved) {
		return nil, nil
	}
	if r.renames != nil {
		if entries, err = r.renames.translate(ctx, object, entries, r.isRemoved); err != nil {
			return nil, err
		}
	}
	for _, entry := range entries {
		if r.isRemoved(entry) {
			entry.APIVersion = r.Next.Spec.Group + "/" + r.successor
		}
		// The server keeps only one of two entries with the same key.
		duplicate := slices.IndexFunc(result, func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == entry.Manager && e.Operation == entry.Operation && e.Subresource == entry.Subresource && e.APIVersion == entry.APIVersion
		})
		if duplicate < 0 {
			result = append(result, entry)
			continue
		}
		if result[duplicate], err = union(result[duplicate], entry); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func union(a, b metav1.ManagedFieldsEntry) (metav1.ManagedFieldsEntry, error) {
	fieldsOfA, err := managed.Fields(a)
	if err != nil {
		return a, err
	}
	fieldsOfB, err := managed.Fields(b)
	if err != nil {
		return a, err
	}
	if a.Time == nil || a.Time.Before(b.Time) {
		a.Time = b.Time
	}
	return managed.WithFields(a, fieldsOfA.Union(fieldsOfB))
}
