package scan

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/schemadiff"
)

// comparison holds objects, as one version of the live CRD has them, against
// one version of the next.
type comparison struct {
	// listed is the version to list through, and empty if none is served. It
	// differs from from only if that is not served.
	listed, from, to string
	before, after    *versionSchema
	// stored are the live schemas whose defaults may be in an object.
	stored []*versionSchema
	// onlyWriters leaves out the objects that no client writes through from.
	onlyWriters bool
	// mayBePartial says that from can hide fields which an object has, as a former
	// storage version hides one that to requires.
	mayBePartial bool
	// validates is false for a version that is not served, and so only prunes.
	validates bool
}

// planner finds the ways in which an object meets a schema that could affect
// it. A write is pruned by the version that it goes through, and again by the
// storage version.
type planner struct {
	live, next    *crdspec.CRD
	before, after map[string]*versionSchema
	comparisons   []*comparison
}

func comparisonsFor(live, next *crdspec.CRD, convertsFirst bool) []*comparison {
	p := &planner{live: live, next: next, before: schemasOf(live), after: schemasOf(next)}
	readable := ReadableVersions(live)
	if len(readable) == 0 {
		readable = []string{""}
	}
	for _, version := range next.Spec.Versions {
		isStored := slices.Contains(live.Status.StoredVersions, version.Name)
		switch {
		case crdspec.Serves(live, version.Name) && (version.Served || version.Storage || isStored):
			p.add(comparison{listed: version.Name, from: version.Name, to: version.Name})
		// What a webhook makes of an object cannot be known here.
		case isStored && !crdspec.HasWebhook(live):
			for _, listed := range readable {
				p.add(comparison{listed: listed, from: version.Name, to: version.Name})
			}
		}
	}
	if crdspec.HasWebhook(next) {
		return p.comparisons
	}

	storage := crdspec.Storage(next)
	rewritesAll := storage != crdspec.Storage(live) || crdspec.HasWebhook(live) || len(crdspec.Removed(live, next)) > 0
	for _, from := range readable {
		if rewritesAll && !convertsFirst && from != storage {
			p.add(comparison{listed: from, from: from, to: storage})
		}
	}
	// Without the webhook, what a client writes is stored as it is.
	for _, from := range crdspec.Served(live) {
		if crdspec.HasWebhook(live) && from != storage && crdspec.Serves(next, from) {
			p.add(comparison{listed: from, from: from, to: storage, onlyWriters: true})
		}
	}
	return p.comparisons
}

func (p *planner) add(c comparison) {
	known := slices.ContainsFunc(p.comparisons, func(k *comparison) bool { return k.listed == c.listed && k.from == c.from && k.to == c.to })
	if known || !p.differs(c.from, c.to) {
		return
	}
	c.before, c.after = p.before[c.from], p.after[c.to]
	c.mayBePartial = c.from != c.to && c.from != crdspec.Storage(p.live)
	c.validates = c.listed == c.from || crdspec.Serves(p.next, c.to)
	for _, version := range p.live.Status.StoredVersions {
		if schema, ok := p.before[version]; ok {
			c.stored = append(c.stored, schema)
		}
	}
	p.comparisons = append(p.comparisons, &c)
}

func (p *planner) differs(from, to string) bool {
	before, after := p.before[from], p.after[to]
	scales := after.scale != nil && (before == nil || !equality.Semantic.DeepEqual(before.scale, after.scale))
	return scales || schemadiff.AffectsObjects(schemadiff.Versions(p.live, from, p.next, to))
}
