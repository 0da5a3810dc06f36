package scan

import (
	"maps"
	"slices"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// crdSchemas is the live CRD or the next one, with its schemas.
type crdSchemas struct {
	*crdspec.CRD
	schemas            map[string]*crschema.Schema
	served             []string
	storage, preferred string
}

func newCRDSchemas(crd *crdspec.CRD, set *crschema.Set) crdSchemas {
	return crdSchemas{CRD: crd, schemas: set.Versions(crd), served: crdspec.Served(crd), storage: crdspec.Storage(crd), preferred: crdspec.Preferred(crd)}
}

// only returns a copy that has the schemas of just these versions.
func (c crdSchemas) only(versions ...string) crdSchemas {
	c.schemas = maps.Clone(c.schemas)
	maps.DeleteFunc(c.schemas, func(version string, _ *crschema.Schema) bool { return !slices.Contains(versions, version) })
	return c
}

// entryVersion returns the version that a managedFields entry names once this CRD is in effect.
func (c crdSchemas) entryVersion(e managedEntry) string {
	if crdspec.Version(c.CRD, e.version) != nil {
		return e.version
	}
	return Successor(c.CRD)
}

// holdsDefault reports whether a value is the default of any version.
func (c crdSchemas) holdsDefault(value *crschema.Node) bool {
	for _, schema := range c.schemas {
		if value.HoldsDefaultOf(schema) {
			return true
		}
	}
	return false
}

// view is a list of the objects through one served version, with the schemas that can be
// checked against that list. Without a webhook a conversion only prunes, so every schema can.
// With one, the other versions are left out, since only the webhook knows an object's form in them.
type view struct {
	version    string
	schema     *crschema.Schema
	live, next crdSchemas
	// showsAll is false if a stored version can hold fields that this one hides.
	showsAll bool
	// onlyWriters leaves out the objects that no manager writes through the version.
	onlyWriters bool
	// rewrites is true if a migration writes every object.
	rewrites bool

	storedVersions []storedVersion
	paths          []requestPath
	// affected is false if the change can do nothing to what the view shows.
	affected bool
}

// viewsOf returns the fewest views that show all that a change can do.
func viewsOf(change Change, set *crschema.Set) []*view {
	live, next := newCRDSchemas(change.Live, set), newCRDSchemas(change.Next, set)
	var views []*view
	add := func(v view) {
		v.schema, v.rewrites = live.schemas[v.version], change.Rewrites
		v.prepare(set, change.Server)
		views = append(views, &v)
	}
	stored := live.Status.StoredVersions
	switch hadWebhook := crdspec.HasWebhook(change.Live); {
	case crdspec.HasWebhook(change.Next):
		for i, version := range listOrder(change.Live) {
			known := []string{version}
			if i == 0 && !hadWebhook {
				known = append(known, slices.DeleteFunc(slices.Clone(stored), func(v string) bool { return slices.Contains(live.served, v) })...)
			}
			v := view{version: version, live: live.only(known...), next: next.only(known...), showsAll: true}
			// If the storage version changes too, assume that the webhook stores the new defaults of this version.
			if after := next.schemas[version]; !slices.Contains(stored, version) && after != nil && live.schemas[live.storage] != next.schemas[next.storage] {
				v.storedVersions = []storedVersion{{version: version, before: live.schemas[version], after: after, rewritten: true}}
			}
			add(v)
		}
	case hadWebhook:
		for _, version := range listOrder(change.Live) {
			switch asStored := slices.Contains(stored, version); {
			case change.ConvertsFirst && version == next.storage, !change.ConvertsFirst && asStored:
				add(view{version: version, live: live.only(version), next: next, showsAll: true})
			case slices.Contains(next.served, version):
				// Without the webhook, what a client writes is stored as it is.
				add(view{version: version, live: live.only(version), next: next.only(version, next.storage), showsAll: true, onlyWriters: true})
			}
		}
	default:
		for _, version := range widestVersions(live, set) {
			add(view{version: version, live: live, next: next, showsAll: coversAll(live, version, stored, set)})
		}
	}
	return views
}

// widestVersions returns a served version that shows all that is stored or, if none does,
// each served version that shows something which no other does.
func widestVersions(live crdSchemas, set *crschema.Set) []string {
	candidates := listOrder(live.CRD)
	for _, version := range candidates {
		if coversAll(live, version, live.Status.StoredVersions, set) {
			return []string{version}
		}
	}
	var versions []string
	for _, version := range candidates {
		if !slices.ContainsFunc(versions, func(other string) bool { return coversAll(live, other, []string{version}, set) }) {
			versions = slices.DeleteFunc(versions, func(other string) bool { return coversAll(live, version, []string{other}, set) })
			versions = append(versions, version)
		}
	}
	return versions
}

func coversAll(crd crdSchemas, wide string, narrow []string, set *crschema.Set) bool {
	return !slices.ContainsFunc(narrow, func(version string) bool {
		return crd.schemas[version] != nil && !set.Covers(crd.schemas[wide], crd.schemas[version])
	})
}

// listOrder returns the served versions. The storage version comes first and then
// the stored ones, since they are the least likely to need a webhook.
func listOrder(live *crdspec.CRD) []string {
	rank := func(version string) int {
		switch {
		case version == crdspec.Storage(live):
			return 0
		case slices.Contains(live.Status.StoredVersions, version):
			return 1
		}
		return 2
	}
	return slices.SortedStableFunc(slices.Values(crdspec.Served(live)), func(a, b string) int { return rank(a) - rank(b) })
}

// ReadableVersion returns the served version that is the safest to list through, or "".
func ReadableVersion(live *crdspec.CRD) string {
	if versions := listOrder(live); len(versions) > 0 {
		return versions[0]
	}
	return ""
}
