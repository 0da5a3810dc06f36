package scan

import (
	"reflect"

	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// readFrom returns the object as the next CRD reads it from a store.
//
// The server fills in defaults when it reads, so an object that is older than a
// default shows a value that it does not hold. That value goes with the default.
func (in *inspection) readFrom(s store) crschema.Object {
	if s.after == nil || s.before == s.after && s.after == in.schema {
		return in.object
	}
	var unstored []*crschema.Node
	if !s.moved && s.before.HasDefaults() {
		s.before.Root(in.object).Walk(func(value *crschema.Node) bool {
			if value.Shape == nil || value.Shape.Default == nil {
				return value.Shape != nil
			}
			kept := in.keeps(s.after, value)
			if kept && !value.Shape.SameDefault(value.ShapeIn(s.after)) && value.Shape.IsDefault(value.Value) && !in.storesDefault(value, s) {
				unstored = append(unstored, value)
			}
			return kept
		})
	}
	if len(unstored) == 0 {
		return s.after.Defaulted(in.under(s.after))
	}
	stored := s.after.Pruned(in.object)
	for _, value := range unstored {
		value.RemoveFrom(stored)
	}
	return s.after.Defaulted(stored)
}

// storesDefault reports whether a value that equals its old default is known to be in etcd, and notes it if it may change.
func (in *inspection) storesDefault(value *crschema.Node, s store) bool {
	path, exact := value.FieldPath()
	for i, w := range in.writes {
		// An applier has sent the value. Any other manager also owns what its version filled in, stored or not.
		if exact && (w.applies || in.live.schemas[w.version] == s.before) && in.writes[i].owns(path) {
			return true
		}
	}
	isStored := in.writes.sinceSpecOf(in.live.CRD) && in.writes.endedWithAny(func(version string) bool { return in.live.schemas[version] == s.before })
	// An apply replaces an atomic list or map, whose defaults are then filled in anew.
	if !isStored || !exact {
		in.note(Redefaulted, value.Path())
	}
	return isStored
}

// findNewDefaults notes the values that a write through a request path has, and does not have today.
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
