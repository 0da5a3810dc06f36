package scan

import (
	"context"
	"fmt"
	"slices"

	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// findInvalid tries a write that changes nothing, from each store through each request path.
func (in *inspection) findInvalid(ctx context.Context) {
	type trial struct {
		store                  [2]*crschema.Schema
		path                   [2]*crschema.Schema
		moved, matters, judges bool
	}
	tried := map[trial]bool{}
	stores := in.candidates
	if len(stores) == 0 {
		stores = []store{{}}
	}
	for _, s := range stores {
		read := in.readFrom(s)
		for _, p := range in.paths {
			used := in.writes.lastUsed(p.from) && (p.from == p.to || p.onlyWriters)
			// Only a write through a version shows that it hides nothing of the object.
			judges := in.whole || p.to == in.version || in.writes.endedWith(in.version)
			t := trial{[2]*crschema.Schema{s.before, s.after}, [2]*crschema.Schema{p.before, p.after}, s.moved, p.matters || used, judges}
			if unchanged := s.before == s.after && p.before == p.after; unchanged || !judges || p.onlyWriters && !used || tried[t] {
				continue
			}
			tried[t] = true
			in.tryWrite(ctx, read, s, p, t.matters)
		}
	}
}

func (in *inspection) tryWrite(ctx context.Context, read crschema.Object, s store, p requestPath, matters bool) {
	old, validator := read, p.changed
	if s.before != p.before || s.after != p.after {
		old, validator = p.after.Pruned(read), p.wholeAfter
	}
	written := old
	if s.after != p.after {
		written = p.after.Defaulted(old)
	}
	in.findNewDefaults(p, written)
	in.findRestricted(p, written)

	violations := validator.Validate(ctx, written, old)
	if len(violations) == 0 {
		return
	}
	oldBefore := p.before.Pruned(in.object)
	before := p.wholeBefore.Validate(ctx, p.before.Defaulted(oldBefore), oldBefore)
	wasInvalid := slices.ContainsFunc(before, func(v crschema.Violation) bool { return !v.OnNewerServers })
	wasStuck := slices.ContainsFunc(before, func(v crschema.Violation) bool { return v.StopsEveryWrite })
	for _, v := range violations {
		if slices.Contains(before, v) {
			continue
		}
		if v.Mistyped && matters {
			in.noteLoss(Mistyped, v.Path, v.Path)
		}
		switch {
		case v.OnNewerServers:
			in.note(InvalidLater, v.String())
		case !matters || wasInvalid && v.Mistyped && !crschema.InStatus(v.Path):
			in.note(InvalidElsewhere, fmt.Sprintf("%s, in %s", v, p.to))
		// An object that is invalid already fares worse only if its labels and finalizers get stuck too.
		case !wasInvalid || (v.StopsEveryWrite || v.Mistyped) && !wasStuck:
			in.note(Invalid, v.String())
		}
	}
}

// findRestricted notes the values that a new rule lets stay as they are, and may not let change.
func (in *inspection) findRestricted(p requestPath, written crschema.Object) {
	if p.before == p.after || !p.after.HasTransitionRules() {
		return
	}
	visit := func(value *crschema.Node) bool {
		for _, rule := range value.Shape.NewTransitionRules(value.ShapeIn(p.before)) {
			in.note(Restricted, crschema.Violation{Path: value.Path(), Kind: "CEL rule", Rule: rule}.String())
		}
		return value.Shape != nil
	}
	root := p.after.Root(written)
	visit(root)
	root.Walk(visit)
}

// findUnappliable notes what makes every server-side apply fail. The server converts the
// object to the version of each managedFields entry, without pruning, and needs it to fit.
func (in *inspection) findUnappliable() {
	if !in.writes.spanVersions() || len(in.candidates) == 0 {
		return
	}
	read := in.readFrom(in.candidates[len(in.candidates)-1])
	for _, applier := range in.writes {
		was, is := in.live.schemas[applier.version], in.next.schemas[applier.version]
		if !applier.applies || was == nil || is == nil || !slices.Contains(in.next.served, applier.version) {
			continue
		}
		for _, other := range in.writes {
			version := in.entryVersion(other)
			if version == applier.version || len(misfits(in.under(was), in.live.schemas[other.version])) > 0 {
				continue
			}
			for _, path := range misfits(is.Pruned(read), in.next.schemas[version]) {
				in.note(Invalid, crschema.Violation{
					Path: path, Kind: "server-side apply", Rule: fmt.Sprintf("must also fit %s, in which %q owns fields", version, other.manager),
				}.String())
			}
		}
	}
}

// entryVersion returns the version that a managedFields entry names after the change.
func (in *inspection) entryVersion(w write) string {
	if in.next.has(w.version) {
		return w.version
	}
	return Successor(in.next.CRD)
}

func misfits(object crschema.Object, schema *crschema.Schema) []string {
	if schema == nil {
		return nil
	}
	root := schema.Root(object)
	paths := root.Mistyped()
	root.EachMissing(schema.Pruned(object), func(unknown *crschema.Node) { paths = append(paths, unknown.Path()) })
	return paths
}
