package scan

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// Resurfacing looks for values that a change brings back. A removed field stays in etcd until
// its object's next write, and returns with a field of the same name. No request can see it before the change.
type Resurfacing struct {
	client        *cluster.Client
	live          crdSchemas
	version       string
	before, after *crschema.Schema
}

// PrepareResurfacing returns nil if no value can come back, or no object can be listed. live may be nil.
func PrepareResurfacing(ctx context.Context, client *cluster.Client, live, next *crdspec.CRD) *Resurfacing {
	if live == nil || live.Generation == 1 {
		return nil // No field has ever been removed.
	}
	var set crschema.Set
	r, after := &Resurfacing{client: client, live: newCRDSchemas(live, &set)}, set.Versions(next)
	for _, r.version = range listOrder(live) {
		r.before, r.after = r.live.schemas[r.version], after[r.version]
		if !slices.Contains(live.Status.StoredVersions, r.version) || !crdspec.Serves(next, r.version) || set.Covers(r.before, r.after) {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, SettleTime)
		defer cancel()
		if object, _ := client.FirstObject(ctx, crdspec.GroupResource(live.Name).WithVersion(r.version)); object != nil {
			return r
		}
		break
	}
	return nil
}

// Run lists the objects once the change is in effect. written is the resourceVersion that the CRD got.
func (r *Resurfacing) Run(ctx context.Context, written string) *Result {
	live, version, before, after := r.live, r.version, r.before, r.after
	server, err := ServerOf(ctx, r.client)
	if err != nil {
		return &Result{Err: err}
	}
	validator := crschema.NewValidator(after, before, server)
	result := &Result{Listed: true}
	listing := cluster.Listing{Resource: crdspec.GroupResource(live.Name).WithVersion(version)}
	result.Err = r.client.EachObject(ctx, listing, func(object *unstructured.Unstructured) error {
		// A value in an object that was written since may be a new one.
		order, _ := resourceversion.CompareResourceVersion(object.GetResourceVersion(), written)
		var notes []note
		root := after.Root(object.Object)
		root.EachMissing(before.Pruned(object.Object), func(value *crschema.Node) {
			wasShown := !crdspec.HasWebhook(live.CRD) && slices.ContainsFunc(live.Status.StoredVersions, func(other string) bool {
				return other != version && slices.Contains(live.served, other) && value.In(live.schemas[other].Pruned(object.Object)) != nil
			})
			if !wasShown && !value.HoldsDefaultOf(after) && (order < 0 || !value.Shape.Accepts(value.Value) || len(value.Mistyped()) > 0) {
				notes = append(notes, note{effect: Resurfaced, path: value.Path(), detail: value.Path()})
			}
		})
		if len(notes) > 0 {
			for _, violation := range validator.Validate(ctx, object.Object, object.Object) {
				notes = append(notes, note{effect: Unfit, detail: violation.String()})
			}
		}
		result.add(cluster.ObjectName(object), sortNotes(notes))
		return nil
	})
	return result
}
