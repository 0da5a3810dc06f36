package scan

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/schemadiff"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/crschema"
	"github.com/crdsync/crdsync/sync/internal/managed"
)

// Traces finds, after the event, the objects from which the change of a former CRD to the live one has Dropped values.
// No read shows those any more, but managedFields still name them, unless they are within an atomic list or map.
func Traces(ctx context.Context, client *cluster.Client, former, live *crdspec.CRD) *Result {
	var paths []string
	for _, c := range schemadiff.CRDs(former, live) {
		if c.Type == schemadiff.FieldRemoved && !crschema.InStatus(c.Path) {
			paths = append(paths, c.Path)
		}
	}
	result := &Result{Listed: len(paths) > 0 && ReadableVersion(live) != ""}
	if !result.Listed {
		return result
	}
	listing := cluster.Listing{Resource: crdspec.GroupResource(live.Name).WithVersion(ReadableVersion(live)), MetadataOnly: true}
	result.Err = client.EachObject(ctx, listing, func(object *unstructured.Unstructured) error {
		var notes []note
		for _, e := range managedEntriesOf(object.Object) {
			fields, _ := e.rawFields.(map[string]any)
			for _, path := range paths {
				if managed.Names(fields, path) {
					notes = append(notes, note{effect: Dropped, path: path, detail: path})
				}
			}
		}
		result.add(cluster.ObjectName(object), notes)
		return nil
	})
	return result
}
