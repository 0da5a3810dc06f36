package migrate

import (
	"context"
	"path"
	"slices"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/crschema"
	"github.com/crdsync/crdsync/sync/internal/managed"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// entryMover moves managedFields entries off the versions that the next CRD lacks.
// One such entry makes every server-side apply to its object fail.
type entryMover struct {
	next      *crdspec.CRD
	successor string
	// renames is nil without a webhook, since a field then has the same path in every version.
	renames *renames
}

func newEntryMover(m *Migration, schemas map[string]*crschema.Schema, limiter *rate.Limiter) *entryMover {
	mover := &entryMover{next: m.Next, successor: scan.Successor(m.Next)}
	if crdspec.HasWebhook(m.Live) {
		mover.renames = newRenames(m.Client, crdspec.GroupResource(m.Live.Name).WithVersion(mover.successor), schemas[mover.successor], limiter)
	}
	return mover
}

func (mover *entryMover) isRemoved(entry metav1.ManagedFieldsEntry) bool {
	return crdspec.Version(mover.next, path.Base(entry.APIVersion)) == nil
}

func (mover *entryMover) hasRemovedVersion(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.GetManagedFields(), mover.isRemoved)
}

// retarget returns the object's managedFields without a removed version, or nil if they name none.
func (mover *entryMover) retarget(ctx context.Context, object *unstructured.Unstructured) (result []metav1.ManagedFieldsEntry, err error) {
	entries := object.GetManagedFields()
	if !slices.ContainsFunc(entries, mover.isRemoved) {
		return nil, nil
	}
	if mover.renames != nil {
		if entries, err = mover.renames.translate(ctx, object, entries, mover.isRemoved); err != nil {
			return nil, err
		}
	}
	for _, entry := range entries {
		if mover.isRemoved(entry) {
			entry.APIVersion = mover.next.Spec.Group + "/" + mover.successor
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
