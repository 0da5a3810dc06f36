package scan

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// NotRewritten names an object that may be stored in a former storage version, or returns "".
// The API does not tell which version an object is stored in. But every write stores it in the
// present one, so it is enough that the object which was written first was written under the CRD as it is.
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
	if err != nil || first == nil || isEarlier(crd.ResourceVersion, first.GetResourceVersion()) || managedEntriesOf(first.Object).writtenSinceSpecOf(crd) {
		return "", err
	}
	return cluster.ObjectName(first), nil
}

func isEarlier(resourceVersion, than string) bool {
	order, err := resourceversion.CompareResourceVersion(resourceVersion, than)
	return err == nil && order < 0
}
