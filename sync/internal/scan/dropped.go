package scan

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// findDropped notes each value that a schema of the next CRD prunes, if the value is then lost or hidden.
func (in *inspection) findDropped() {
	seen := map[*crschema.Schema]bool{in.schema: true}
	for _, schema := range in.next.schemas {
		if seen[schema] {
			continue
		}
		seen[schema] = true
		in.root.EachMissing(in.prunedBy(schema), func(missing *crschema.Node) {
			lost, hiddenIn := false, ""
			missing.EachLeaf(func(value *crschema.Node) {
				if lost = lost || in.loses(value); !lost && hiddenIn == "" {
					hiddenIn = in.hidingVersion(value)
				}
			})
			switch path := missing.Path(); {
			case lost && in.live.holdsDefault(missing):
				in.note(Expendable, path)
			case lost:
				if in.noteLoss(Dropped, path, path) {
					in.dropped = append(in.dropped, missing)
				}
			case hiddenIn != "":
				in.noteDetail(HiddenElsewhere, path, fmt.Sprintf("%s in %s", path, hiddenIn))
			}
		})
	}
}

// loses reports whether a value would vanish, at once or at an ordinary write that keeps it today.
func (in *inspection) loses(value *crschema.Node) bool {
	keptNow := func(version string) bool { return in.keeps(in.live.schemas[version], value) }
	keptNext := func(version string) bool { return in.keeps(in.next.schemas[version], value) }
	switch {
	case slices.ContainsFunc(in.candidates, func(s storedVersion) bool { return !s.rewritten && !in.keeps(s.after, value) }):
		return true
	case len(in.next.served) > 0 && !slices.ContainsFunc(in.next.served, keptNext):
		return true
	case !keptNow(in.live.storage):
		// The object's next write erases the value with or without the change.
		// It counts only if crdsync's own migration would be that write.
		return in.rewrites && !keptNext(in.next.storage)
	case !keptNext(in.next.storage), keptNow(in.live.preferred) && !keptNext(in.next.preferred):
		return true
	}
	return slices.ContainsFunc(in.paths, func(p requestPath) bool {
		return in.entries.lastUsed(p.from) && (p.from == p.to || p.onlyWriters) && keptNow(p.from) && !keptNext(p.to)
	})
}

// hidingVersion returns a served version that stops showing a value, or that is new and does not show it.
func (in *inspection) hidingVersion(value *crschema.Node) string {
	for _, version := range in.next.served {
		shown := !slices.Contains(in.live.served, version) || in.keeps(in.live.schemas[version], value)
		if shown && !in.keeps(in.next.schemas[version], value) {
			return version
		}
	}
	return ""
}

// readFrom returns the object as the next CRD would read it from a stored version,
// and notes each value that may change along with its default.
//
// The server fills in defaults when it reads, so an object that is older than a
// default shows a value that etcd does not hold. If the default goes, so does that value.
func (in *inspection) readFrom(s storedVersion) crschema.Object {
	if s.after == nil || s.before == s.after && s.after == in.schema {
		return in.object
	}
	var unstored []*crschema.Node
	if !s.rewritten && s.before.HasDefaults() {
		s.before.Root(in.object).Walk(func(value *crschema.Node) bool {
			if value.Shape == nil || value.Shape.Default == nil {
				return value.Shape != nil
			}
			kept := in.keeps(s.after, value)
			if !kept || value.Shape.SameDefault(value.ShapeIn(s.after)) || !value.Shape.IsDefault(value.Value) {
				return kept
			}
			stored, mayChange := in.isDefaultStored(value, s)
			if !stored {
				unstored = append(unstored, value)
			}
			if mayChange {
				in.note(Redefaulted, value.Path())
			}
			return true
		})
	}
	if len(unstored) == 0 {
		return s.after.Defaulted(in.prunedBy(s.after))
	}
	stored := s.after.Pruned(in.object)
	for _, value := range unstored {
		value.RemoveFrom(stored)
	}
	return s.after.Defaulted(stored)
}

// isDefaultStored reports whether a value that equals its old default is known to be
// in etcd, and whether it may change when that default does.
func (in *inspection) isDefaultStored(value *crschema.Node, s storedVersion) (stored, mayChange bool) {
	path, exact := value.FieldPath()
	for i, e := range in.entries {
		// A manager that applies owns only the values that it sent. Any other manager also
		// owns the defaults of its version, which proves something only if that has the stored schema.
		if exact && (e.applies || in.live.schemas[e.version] == s.before) && in.entries[i].owns(path) {
			return true, false
		}
	}
	stored = in.entries.writtenSinceSpecOf(in.live.CRD) && in.entries.lastWrittenThrough(func(version string) bool { return in.live.schemas[version] == s.before })
	// An apply replaces an atomic list or map, whose defaults are then filled in anew.
	return stored, !stored || !exact
}

// findNewDefaults notes the values that a write through a request path would add, and does not add today.
func (in *inspection) findNewDefaults(p requestPath, written crschema.Object) {
	var today crschema.Object
	p.after.Root(written).EachMissing(in.object, func(added *crschema.Node) {
		if today == nil {
			today = p.before.Read(in.object)
		}
		if !reflect.DeepEqual(added.In(today), added.Value) {
			in.note(Defaulted, added.Path())
		}
	})
}
