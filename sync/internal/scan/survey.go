package scan

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// Survey finds what ails a CRD's objects as things stand. Change.Next is not used.
// Its Result has Exists, NamesRemoved, who has Written through a deprecated version and, if it validates, Invalid.
func Survey(ctx context.Context, client *cluster.Client, change Change, validates bool) *Result {
	live, version := change.Live, ReadableVersion(change.Live)
	result := &Result{Listed: true, allObjects: change.AllObjects}
	if version == "" {
		result.Err = ErrNothingServed
		return result
	}
	s := &Scan{change: change}
	for _, v := range live.Spec.Versions {
		if v.Deprecated {
			s.withdrawn = append(s.withdrawn, v.Name)
		}
	}
	validator := crschema.NewValidator(new(crschema.Set).Versions(live)[version], nil, change.Server)
	listing := cluster.Listing{Resource: crdspec.GroupResource(live.Name).WithVersion(version), MetadataOnly: !validates}
	result.Err = client.EachObject(ctx, listing, func(object *unstructured.Unstructured) error {
		notes, entries := []note{{effect: Exists}}, managedEntriesOf(object.Object)
		if change.ReleaseMoved != nil {
			s.resolveHelmRelease(ctx, object, entries)
		}
		for _, e := range entries {
			if crdspec.Version(live, e.version) == nil {
				notes = append(notes, note{effect: NamesRemoved, detail: e.version})
			} else if !e.superseded && slices.Contains(s.withdrawn, e.version) {
				notes = append(notes, note{effect: Written, endpoint: e.version, detail: e.manager, time: e.time})
			}
		}
		if validates {
			for _, v := range validator.Validate(ctx, object.Object, object.Object) {
				if !v.OnNewerServers {
					notes = append(notes, note{effect: Invalid, path: cmp.Or(v.Path, crdspec.RootPath), detail: v.String()})
				}
			}
		}
		result.add(cluster.ObjectName(object), s.withManagers(notes, entries))
		return nil
	})
	return result
}
