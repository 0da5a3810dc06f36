package scan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// inspection is one object of one view on its way through the change.
type inspection struct {
	*view
	object crschema.Object
	root   *crschema.Node
	writes writes
	// candidates are the stores that the object may be in.
	candidates []store
	pruned     map[*crschema.Schema]crschema.Object
	notes      []note
}

// inspect returns what the change does to an object.
func (v *view) inspect(ctx context.Context, object crschema.Object, writes writes) ([]note, error) {
	if v.onlyWriters && !writes.lastUsed(v.version) {
		return nil, nil
	}
	for _, schema := range v.next.schemas {
		if err := schema.Err(); err != nil && !v.next.Spec.PreserveUnknownFields {
			return nil, err
		}
	}
	in := &inspection{view: v, object: object, root: v.schema.Root(object), writes: writes, pruned: map[*crschema.Schema]crschema.Object{v.schema: object}}
	in.candidates = in.possibleStores()
	in.findDropped()
	in.findInvalid(ctx)
	in.findMisfits()
	in.findReowned()
	return in.notes, ctx.Err()
}

func (in *inspection) note(effect Effect, detail string) {
	in.notes = append(in.notes, note{topic: topic{effect: effect}, detail: detail})
}

// noteLoss notes a user's value as lost. A status is a controller's, which can write it again.
func (in *inspection) noteLoss(effect Effect, path, detail string) {
	for _, schema := range in.live.schemas {
		if schema.HasStatus() && crschema.InStatus(path) {
			effect, detail = Expendable, path
		}
	}
	in.note(effect, detail)
}

// under returns the object with only what a schema keeps.
func (in *inspection) under(schema *crschema.Schema) crschema.Object {
	if in.pruned[schema] == nil {
		in.pruned[schema] = schema.Pruned(in.object)
	}
	return in.pruned[schema]
}

// keeps reports whether a schema keeps a value. One that the view says nothing about is taken to.
func (in *inspection) keeps(schema *crschema.Schema, value *crschema.Node) bool {
	return schema == nil || value.In(in.under(schema)) != nil
}

// possibleStores rules out the stored versions that the object cannot be in. The API does not tell which it is.
func (in *inspection) possibleStores() []store {
	if len(in.live.Status.StoredVersions) == 1 {
		return in.stores
	}
	isCurrent := in.writes.sinceSpecOf(in.live.CRD)
	possible := slices.DeleteFunc(slices.Clone(in.stores), func(s store) bool {
		if isCurrent && in.live.schemas[in.live.storage] != nil {
			return s.version != in.live.storage
		}
		return s.before != in.schema && !crschema.SameValues(in.object, in.schema.Pruned(s.before.Read(in.object)))
	})
	if len(possible) == 0 {
		return in.stores
	}
	return possible
}

// sortNotes makes the same objects give the same message, also at the cap on details.
func sortNotes(notes []note) []note {
	slices.SortFunc(notes, func(a, b note) int { return cmp.Or(int(a.effect-b.effect), strings.Compare(a.detail, b.detail)) })
	return slices.Compact(notes)
}
