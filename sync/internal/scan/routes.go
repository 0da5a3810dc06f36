package scan

import (
	"cmp"
	"slices"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// An object meets two schemas on its way to a client. It is read under that of the
// version which it is stored in, and then converted to the version of the request.

// store is a version that an object may be stored in, before and after the change.
type store struct {
	version string
	// before and after are nil where a webhook stands between the store and the view.
	before, after *crschema.Schema
	// moved is true if the object gets to after by a write, which also stores its defaults.
	moved bool
}

// requestPath is a version that clients use after the change, and the one that they used before.
type requestPath struct {
	from, to      string
	before, after *crschema.Schema
	// matters is true if the version is the preferred one or the storage version.
	// Any other matters to an object only if one of its managers used it.
	matters bool
	// onlyWriters leaves out the objects that no manager wrote through from.
	onlyWriters bool
	// shown is true if the view hides nothing of an object that to has.
	shown bool

	// changed evaluates what after demands beyond before, and the other two all of a schema.
	changed, wholeAfter, wholeBefore *crschema.Validator
}

// route finds the view's stores and request paths, and whether any of them changes.
func (v *view) route(set *crschema.Set, server crschema.Server) {
	v.addStores()
	v.addRequestPaths()
	validators := map[[2]*crschema.Schema]*crschema.Validator{}
	validator := func(schema, since *crschema.Schema) *crschema.Validator {
		key := [2]*crschema.Schema{schema, since}
		validators[key] = cmp.Or(validators[key], crschema.NewValidator(schema, since, server))
		return validators[key]
	}
	for i := range v.paths {
		p := &v.paths[i]
		p.changed, p.wholeAfter, p.wholeBefore = validator(p.after, p.before), validator(p.after, nil), validator(p.before, nil)
		p.shown = v.whole || p.from == p.to && set.Covers(v.schema, p.before) || set.Covers(v.schema, p.after)
		reveals := p.before != p.after && !set.Covers(p.before, v.schema)
		v.affects = v.affects || reveals || set.Affects(p.before, p.after)
	}
	for _, s := range v.stores {
		v.affects = v.affects || s.before != nil && set.Affects(s.before, s.after)
	}
	// managedFields can name a version that is not served.
	for version, before := range v.live.schemas {
		after := v.next.schemas[version]
		v.affects = v.affects || after != nil && set.Affects(before, after)
	}
}

func (v *view) addStores() {
	add := func(s store) {
		if s.before != nil && s.after != nil {
			v.stores = append(v.stores, s)
		}
	}
	stored := v.live.Status.StoredVersions
	if crdspec.HasWebhook(v.live.CRD) && !crdspec.HasWebhook(v.next.CRD) {
		stored = []string{v.version}
	}
	for _, version := range stored {
		before := v.live.schemas[version]
		switch {
		case v.onlyWriters:
		case !v.rewrites:
			add(store{version: version, before: before, after: v.next.schemas[version]})
		case !slices.Contains(v.live.served, version):
			// The migration's own write cannot go through that version.
			add(store{version: version, before: before, after: before})
		}
		if v.rewrites || v.onlyWriters || v.next.storage != v.live.storage {
			add(store{version: version, before: before, after: v.next.schemas[v.next.storage], moved: true})
		}
	}
}

func (v *view) addRequestPaths() {
	add := func(p requestPath) {
		p.before, p.after = v.live.schemas[p.from], v.next.schemas[p.to]
		if p.before == nil && !crdspec.HasWebhook(v.next.CRD) {
			p.before = v.schema
		}
		if p.before != nil && p.after != nil && slices.Contains(v.next.served, p.to) {
			v.paths = append(v.paths, p)
		}
	}
	// Clients that used no particular version have been using this one.
	usual := v.live.storage
	if !slices.Contains(v.live.served, usual) {
		usual = v.live.preferred
	}
	for _, version := range v.next.served {
		from := version
		if !slices.Contains(v.live.served, version) {
			from = usual
		}
		add(requestPath{from: from, to: version, matters: version == v.next.preferred || version == v.next.storage})
	}
	if v.live.preferred != v.next.preferred {
		add(requestPath{from: v.live.preferred, to: v.next.preferred, matters: true})
	}
	if v.live.storage != v.next.storage {
		add(requestPath{from: usual, to: v.next.storage, matters: true})
	}
	for _, version := range crdspec.Withdrawn(v.live.CRD, v.next.CRD) {
		add(requestPath{from: version, to: Successor(v.next.CRD), matters: true, onlyWriters: true})
	}
}

// Successor returns the version that takes over the managers of one that goes.
func Successor(next *crdspec.CRD) string {
	if storage := crdspec.Storage(next); crdspec.Serves(next, storage) || crdspec.Preferred(next) == "" {
		return storage
	}
	return crdspec.Preferred(next)
}
