package migrate

import (
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/managed"
)

// retarget points the entries that name a version which the CRD lacks at its
// storage version. One such entry makes every server-side apply to the object
// fail. It returns nil if there is none.
func retarget(entries []metav1.ManagedFieldsEntry, crd *crdspec.CRD) ([]metav1.ManagedFieldsEntry, error) {
	retired := func(e metav1.ManagedFieldsEntry) bool { return crdspec.Version(crd, path.Base(e.APIVersion)) == nil }
	if !slices.ContainsFunc(entries, retired) {
		return nil, nil
	}
	var result []metav1.ManagedFieldsEntry
	for _, entry := range entries {
		if retired(entry) {
			entry.APIVersion = crd.Spec.Group + "/" + crdspec.Storage(crd)
		}
		// The server keeps only one of two entries with the same key.
		twin := slices.IndexFunc(result, func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == entry.Manager && e.Operation == entry.Operation && e.Subresource == entry.Subresource && e.APIVersion == entry.APIVersion
		})
		if twin < 0 {
			result = append(result, entry)
			continue
		}
		var err error
		if result[twin], err = union(result[twin], entry); err != nil {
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
