package scan

import (
	"cmp"
	"slices"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// An object meets two schemas on its way to a client. It is read under that of the
// version which it is stored in, and then converted to the version of the request.

// storedVersion is a version that an object may be stored in, before and after the change.
type storedVersion struct {
	version string
	// before and after are nil if a webhook converts between this version and the listed one.
	before, after *crschema.Schema
	// rewritten is true if a write moves the object to the schema after. That write also stores its defaults.
	rewritten bool
}

// requestPath is a version that clients use after the change, and the one that they used before.
type requestPath struct {
	from, to      string
	before, after *crschema.Schema
	// blocks is true if a violation in this version stops the change, as in the preferred version
	// and the storage version. Any other does so only if one of the object's managers used it.
	blocks bool
	// onlyWriters leaves out the objects that no manager wrote through from.
	onlyWriters bool
	// fullyListed is true if the listed version shows every field that the version to has.
	fullyListed bool

	// newRules validates only the constraints that after adds. The other two validate a whole schema.
	newRules, allRulesAfter, allRulesBefore *crschema.Validator
}

// prepare finds the view's stored versions and request paths, and whether any of them changes.
func (v *view) prepare(set *crschema.Set, server crschema.Server) {
	v.addStoredVersions()
	v.addRequestPaths()
	validators := map[[2]*crschema.Schema]*crschema.Validator{}
	validator := func(schema, since *crschema.Schema) *crschema.Validator {
		key := [2]*crschema.Schema{schema, since}
		validators[key] = cmp.Or(validators[key], crschema.NewValidator(schema, since, server))
		return validators[key]
	}
	for i := range v.paths {
		p := &v.paths[i]
		p.newRules, p.allRulesAfter, p.allRulesBefore = validator(p.after, p.before), validator(p.after, nil), validator(p.before, nil)
		p.fullyListed = v.showsAll || p.from == p.to && set.Covers(v.schema, p.before) || set.Covers(v.schema, p.after)
		reveals := p.before != p.after && !set.Covers(p.before, v.schema)
		v.affected = v.affected || reveals || set.Affects(p.before, p.after)
	}
	for _, s := range v.storedVersions {
		v.affected = v.affected || s.before != nil && set.Affects(s.before, s.after)
	}
	// managedFields can name a version that is not served.
	for version, before := range v.live.schemas {
		after := v.next.schemas[version]
		v.affected = v.affected || after != nil && set.Affects(before, after)
	}
}

func (v *view) addStoredVersions() {
	add := func(s storedVersion) {
		if s.before != nil && s.after != nil {
			v.storedVersions = append(v.storedVersions, s)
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
			add(storedVersion{version: version, before: before, after: v.next.schemas[version]})
		case !slices.Contains(v.live.served, version):
			// The migration's own write cannot go through that version.
			add(storedVersion{version: version, before: before, after: before})
		}
		if v.rewrites || v.onlyWriters || v.next.storage != v.live.storage {
			add(storedVersion{version: version, before: before, after: v.next.schemas[v.next.storage], rewritten: true})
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
	// The clients of a new version are taken to have used this one so far.
	usual := v.live.storage
	if !slices.Contains(v.live.served, usual) {
		usual = v.live.preferred
	}
	for _, version := range v.next.served {
		from := version
		if !slices.Contains(v.live.served, version) {
			from = usual
		}
		add(requestPath{from: from, to: version, blocks: version == v.next.preferred || version == v.next.storage})
	}
	if v.live.preferred != v.next.preferred {
		add(requestPath{from: v.live.preferred, to: v.next.preferred, blocks: true})
	}
	if v.live.storage != v.next.storage {
		add(requestPath{from: usual, to: v.next.storage, blocks: true})
	}
	for _, version := range crdspec.Withdrawn(v.live.CRD, v.next.CRD) {
		add(requestPath{from: version, to: Successor(v.next.CRD), blocks: true, onlyWriters: true})
	}
}

// Successor returns the version that takes over the managers of one that goes.
func Successor(next *crdspec.CRD) string {
	if storage := crdspec.Storage(next); crdspec.Serves(next, storage) || crdspec.Preferred(next) == "" {
		return storage
	}
	return crdspec.Preferred(next)
}
