package scan

import (
	"slices"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// revision is the live CRD or the next one, with its schemas.
type revision struct {
	*crdspec.CRD
	schemas            map[string]*crschema.Schema
	served             []string
	storage, preferred string
}

func newRevision(crd *crdspec.CRD, set *crschema.Set) revision {
	return revision{CRD: crd, schemas: set.Versions(crd), served: crdspec.Served(crd), storage: crdspec.Storage(crd), preferred: crdspec.Preferred(crd)}
}

// only forgets the schemas of all other versions.
func (r revision) only(versions ...string) revision {
	known := map[string]*crschema.Schema{}
	for _, version := range versions {
		if schema := r.schemas[version]; schema != nil {
			known[version] = schema
		}
	}
	r.schemas = known
	return r
}

func (r revision) has(version string) bool {
	return crdspec.Version(r.CRD, version) != nil
}

// view is the objects as one served version lists them, and the schemas that this
// says something about. Without a webhook a conversion only prunes, so that is all
// of them. What a webhook makes of an object cannot be worked out here.
type view struct {
	version    string
	schema     *crschema.Schema
	live, next revision
	// whole is false if a stored version can hold fields that this one hides.
	whole bool
	// onlyWriters leaves out the objects that no manager writes through the version.
	onlyWriters bool
	// rewrites is true if a migration writes every object.
	rewrites bool

	stores  []store
	paths   []requestPath
	affects bool
}

// viewsOf returns the fewest views that show all that a change can do.
func viewsOf(change Change, set *crschema.Set) []*view {
	live, next := newRevision(change.Live, set), newRevision(change.Next, set)
	var views []*view
	add := func(v view) {
		v.schema, v.rewrites = live.schemas[v.version], change.Rewrites
		v.route(set, change.Server)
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
			v := view{version: version, live: live.only(known...), next: next.only(known...), whole: true}
			// The webhook is taken to carry over a default that the storage version gains too.
			if after := next.schemas[version]; !slices.Contains(stored, version) && after != nil && live.schemas[live.storage] != next.schemas[next.storage] {
				v.stores = []store{{version: version, before: live.schemas[version], after: after, moved: true}}
			}
			add(v)
		}
	case hadWebhook:
		for _, version := range listOrder(change.Live) {
			switch asStored := slices.Contains(stored, version); {
			case change.ConvertsFirst && version == next.storage, !change.ConvertsFirst && asStored:
				add(view{version: version, live: live.only(version), next: next, whole: true})
			case slices.Contains(next.served, version):
				// Without the webhook, what a client writes is stored as it is.
				add(view{version: version, live: live.only(version), next: next.only(version, next.storage), whole: true, onlyWriters: true})
			}
		}
	default:
		for _, version := range widest(live, set) {
			add(view{version: version, live: live, next: next, whole: coversAll(live, version, stored, set)})
		}
	}
	return views
}

// widest returns a served version that shows all that is stored or, if none does,
// each served version that shows something which no other does.
func widest(live revision, set *crschema.Set) []string {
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

func coversAll(crd revision, wide string, narrow []string, set *crschema.Set) bool {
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
