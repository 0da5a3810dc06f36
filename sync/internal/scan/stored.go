package scan

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/managed"
)

// NotRewritten names an object that may be stored in a former storage version, or returns "".
// The API does not tell which version an object is stored in. But every write stores it in the
// present one, so it is enough that the object which was written first was written under those versions.
func NotRewritten(ctx context.Context, client *cluster.Client, crd *crdspec.CRD) (string, error) {
	version := ReadableVersion(crd)
	if version == "" {
		return "", ErrNothingServed
	}
	var first *unstructured.Unstructured
	listing := cluster.Listing{Resource: crdspec.GroupResource(crd.Name).WithVersion(version), MetadataOnly: true}
	err := client.EachObject(ctx, listing, func(object *unstructured.Unstructured) error {
		if first == nil || isEarlier(object.GetResourceVersion(), first.GetResourceVersion()) {
			first = object
		}
		return nil
	})
	if err != nil || first == nil || isEarlier(crd.ResourceVersion, first.GetResourceVersion()) {
		return "", err
	}
	// The CRD may have got just a label or a caBundle since.
	if changed := versionsChangedAt(crd); !changed.IsZero() && managedEntriesOf(first.Object).latest().After(changed.Add(SettleTime)) {
		return "", nil
	}
	return cluster.ObjectName(first), nil
}

// versionsChangedAt returns the latest time at which spec.versions may have changed, or zero if nothing tells.
// crdsync may have written them without owning them.
func versionsChangedAt(crd *crdspec.CRD) (changed time.Time) {
	for _, entry := range crd.ManagedFields {
		fields, err := managed.Fields(entry)
		mayHaveWritten := err != nil || fields.Has(fieldpath.MakePathOrDie("spec", "versions")) || entry.Manager == inventory.FieldManager
		if mayHaveWritten && entry.Time != nil && entry.Time.After(changed) {
			changed = entry.Time.Time
		}
	}
	return changed
}

func isEarlier(resourceVersion, than string) bool {
	order, err := resourceversion.CompareResourceVersion(resourceVersion, than)
	return err == nil && order < 0
}
