package restore

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/crschema"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/managed"
)

// fieldManager is in an object's managedFields only between the two writes of its restore.
const fieldManager = "crdsync-restore"

type entry = metav1.ManagedFieldsEntry

func isOurs(e entry) bool { return e.Manager == fieldManager }

func sameManager(a entry) func(entry) bool {
	return func(b entry) bool {
		return a.Manager == b.Manager && a.Operation == b.Operation && a.Subresource == b.Subresource &&
			(a.APIVersion == b.APIVersion || a.Operation == metav1.ManagedFieldsOperationApply)
	}
}

// handBack returns to their managers the fields that the restore's write took from them, such as a whole atomic list.
// A value that had no manager is left without one: no apply then conflicts with it, and none removes it.
func (k *kind) handBack(ctx context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured, former []entry) error {
	namespace, name, uid := object.GetNamespace(), object.GetName(), object.GetUID()
	err := retry.RetryOnConflict(limit.ObjectConflicts, func() (err error) {
		if object == nil {
			if object, err = k.Client.GetObject(ctx, resource, namespace, name); err != nil {
				return err
			}
		}
		patch := cluster.MetadataPatch{ResourceVersion: object.GetResourceVersion()}
		if object.GetUID() == uid {
			patch.ManagedFields, err = withoutOurs(object.GetManagedFields(), former)
		}
		if object = nil; err != nil || patch.ManagedFields == nil {
			return err
		}
		return k.Client.PatchObject(ctx, resource, namespace, name, patch)
	})
	if cluster.IsGone(err, resource.GroupResource(), name) {
		return nil
	}
	return err
}

// withoutOurs returns nil if the entries need no change.
func withoutOurs(entries, former []entry) (_ []entry, err error) {
	at := slices.IndexFunc(entries, isOurs)
	if at < 0 {
		return nil, nil
	}
	taken := managed.FieldsOrNone(entries[at])
	entries = slices.DeleteFunc(slices.Clone(entries), isOurs)
	for _, was := range former {
		lost := managed.FieldsOrNone(was).Intersection(taken)
		if isOurs(was) || lost.Empty() {
			continue
		}
		if at = slices.IndexFunc(entries, sameManager(was)); at < 0 {
			was.FieldsV1 = nil
			at, entries = len(entries), append(entries, was)
		}
		if entries[at], err = managed.WithFields(entries[at], managed.FieldsOrNone(entries[at]).Union(lost)); err != nil {
			return nil, err
		}
	}
	if len(entries) == 0 {
		return []entry{{}}, nil // An empty list would mean no change.
	}
	return entries, nil
}

// hasAppliedSince reports whether a manager has had the occasion to give up the path of a pruned field. It keeps that until it applies again.
func hasAppliedSince(saved entry, current []entry) bool {
	at := slices.IndexFunc(current, sameManager(saved))
	return at >= 0 && saved.Operation == metav1.ManagedFieldsOperationApply && !saved.Time.Equal(current[at].Time)
}

// savedOwners stands in for the former managers if a restore was stopped between its two writes. Of
// one that has applied since the backup, it returns only the atomic lists and maps around the dropped values.
func (m *merger) savedOwners(current []entry) (owners []entry) {
	if !slices.ContainsFunc(current, isOurs) {
		return nil
	}
	wholes := fieldpath.NewSet()
	for _, d := range m.dropped {
		if value := m.schema.Root(m.saved.Object).At(d.Place); value != nil {
			if path, exact := value.FieldPath(); !exact {
				wholes.Insert(path)
			}
		}
	}
	for _, e := range m.saved.GetManagedFields() {
		if !hasAppliedSince(e, current) {
			owners = append(owners, e)
		} else if narrowed, err := managed.WithFields(e, managed.FieldsOrNone(e).Intersection(wholes)); err == nil {
			owners = append(owners, narrowed)
		}
	}
	return owners
}

// isMereDefault reports whether a value is there only because the schema fills it in where the saved one went missing.
func (m *merger) isMereDefault(value, saved *crschema.Node) bool {
	if !value.Shape.IsDefault(value.Value) {
		return false
	}
	path, exact := value.FieldPath()
	savedPath, _ := saved.FieldPath()
	former, current := m.saved.GetManagedFields(), m.current.GetManagedFields()
	return !exact || !slices.ContainsFunc(current, func(e entry) bool {
		at := slices.IndexFunc(former, sameManager(e))
		isStale := at >= 0 && managed.FieldsOrNone(former[at]).Has(savedPath) && !hasAppliedSince(former[at], current)
		return !isOurs(e) && !isStale && managed.FieldsOrNone(e).Has(path)
	})
}
