// Package scan streams a CRD's live objects through the API server's own
// pruning, defaulting and validation, to see what a change would do to them.
package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/schemadiff"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// ErrNothingServed means that the objects cannot be listed through any version.
var ErrNothingServed = errors.New("the CRD serves no version, so its objects cannot be listed")

// Result is what the change would do. It holds names and paths, never values.
type Result struct {
	// Lost objects hold users' values that would be dropped, or have the wrong type.
	Lost                     Tally
	LostPaths, MistypedPaths Paths
	// Expendable values would go too, but are old defaults or a controller's status.
	Expendable Tally
	// Invalid objects pass validation today, and would not.
	Invalid Tally
	// Defaulted objects would gain a value.
	Defaulted Tally
	// InUse has, for each version that stops being served, its writers.
	InUse map[string]*Usage
	// NameRemoved counts the objects whose managedFields name a removed version.
	NameRemoved Tally
	// Listed is false if the change gave no reason to list the objects.
	Listed bool
	// All counts them.
	All Tally
	// Err says why a list failed. The rest is then incomplete.
	Err error

	// written has the versions that clients write through.
	written sets.Set[string]
}

// Run lists the objects, if and only if the change could affect any.
// convertsFirst says that the live webhook will rewrite them all beforehand.
func Run(ctx context.Context, client *cluster.Client, live, next *crdspec.CRD, convertsFirst bool) *Result {
	result := &Result{InUse: map[string]*Usage{}, written: sets.New[string]()}
	for _, version := range crdspec.Served(live) {
		if !crdspec.Serves(next, version) {
			result.InUse[version] = &Usage{}
		}
	}
	comparisons := comparisonsFor(live, next, convertsFirst)
	removed := crdspec.Removed(live, next)
	unseen := unseenObjects(live, next, convertsFirst)
	readsWriters := len(removed)+len(result.InUse) > 0 || slices.ContainsFunc(comparisons, func(c *comparison) bool { return c.onlyWriters })
	if len(comparisons) == 0 && unseen == nil && !readsWriters && !convertsFirst {
		return result
	}
	result.Listed = true
	versions := listVersions(live, comparisons)
	if len(versions) == 0 {
		result.Err = ErrNothingServed
		return result
	}

	list := func(version string, through []*comparison, visit func(subject, map[string]any)) error {
		listing := cluster.Listing{Resource: crdspec.GroupResource(live.Name).WithVersion(version), MetadataOnly: len(through) == 0}
		return client.EachObject(ctx, listing, func(object *unstructured.Unstructured) error {
			subject := subject{name: cluster.ObjectName(object), recurs: len(versions) > 1}
			visit(subject.once(), object.Object)
			for _, c := range through {
				if err := c.inspect(ctx, subject, object.Object, result); err != nil {
					return err
				}
			}
			return nil
		})
	}

	// The first list also counts the objects, and finds who writes them.
	result.Err = list(versions[0], listedThrough(comparisons, versions[0]), func(s subject, object map[string]any) {
		result.All.add(s)
		if readsWriters {
			result.readManagedFields(s, object, removed)
		}
	})
	// A webhook that nobody writes through may be down already.
	comparisons = slices.DeleteFunc(comparisons, func(c *comparison) bool { return c.onlyWriters && !result.written.Has(c.from) })
	for _, version := range versions[1:] {
		if through := listedThrough(comparisons, version); len(through) > 0 && result.Err == nil && result.All.Count > 0 {
			result.Err = list(version, through, func(subject, map[string]any) {})
		}
	}
	if result.Err == nil && result.All.Count > 0 {
		result.Err = unseen
	}
	return result
}

// unseenObjects returns an error if the change may harm objects that are stored
// in a version which is not served, and can only be seen through a webhook.
func unseenObjects(live, next *crdspec.CRD, convertsFirst bool) error {
	if !crdspec.HasWebhook(live) || convertsFirst {
		return nil
	}
	for _, version := range live.Status.StoredVersions {
		switch {
		case crdspec.Serves(live, version):
		case !crdspec.HasWebhook(next):
			return fmt.Errorf("they may be stored as %s, which is not served, and the webhook that converts from there goes; "+
				"keep the webhook until that version is migrated away", version)
		case crdspec.Version(next, version) != nil && schemadiff.DropsValues(schemadiff.Versions(live, version, next, version)):
			return fmt.Errorf("they may be stored as %s, which is not served, and whose new schema drops fields; "+
				"serve that version first, or keep its schema until it is migrated away", version)
		}
	}
	return nil
}

// ReadableVersions returns the versions that show all that is stored: each
// stored version that is served or, if none is, any served one.
func ReadableVersions(live *crdspec.CRD) []string {
	served := crdspec.Served(live)
	stored := slices.DeleteFunc(slices.Clone(served), func(v string) bool { return !slices.Contains(live.Status.StoredVersions, v) })
	if len(stored) == 0 {
		return served[:min(len(served), 1)]
	}
	// The storage version comes first, since it is the least likely to need a webhook.
	if at := slices.Index(stored, crdspec.Storage(live)); at > 0 {
		stored[0], stored[at] = stored[at], stored[0]
	}
	return stored
}

// listVersions begins with one that has to be listed, whoever writes the objects.
func listVersions(live *crdspec.CRD, comparisons []*comparison) []string {
	readable := ReadableVersions(live)
	if len(readable) == 0 {
		return nil
	}
	var versions []string
	if len(comparisons) == 0 || comparisons[0].onlyWriters {
		versions = append(versions, readable[0])
	}
	for _, c := range comparisons {
		if !slices.Contains(versions, c.listed) {
			versions = append(versions, c.listed)
		}
	}
	return versions
}

func listedThrough(comparisons []*comparison, version string) []*comparison {
	return slices.DeleteFunc(slices.Clone(comparisons), func(c *comparison) bool { return c.listed != version })
}
