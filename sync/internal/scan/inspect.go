package scan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// inspection works out what the change does to one object of one view.
type inspection struct {
	*view
	object  crschema.Object
	root    *crschema.Node
	entries managedEntries
	// candidates are the stored versions that the object may be in.
	candidates []storedVersion
	pruned     map[*crschema.Schema]crschema.Object
	outcome
}

// outcome is what the change does to an object.
type outcome struct {
	notes []note
	// dropped are the values that the Dropped notes are about.
	dropped []*crschema.Node
}

func (v *view) inspect(ctx context.Context, object crschema.Object, entries managedEntries) (outcome, error) {
	if v.onlyWriters && !entries.lastUsed(v.version) {
		return outcome{}, nil
	}
	for _, schema := range v.next.schemas {
		if err := schema.Err(); err != nil && !v.next.Spec.PreserveUnknownFields {
			return outcome{}, err
		}
	}
	in := &inspection{view: v, object: object, root: v.schema.Root(object), entries: entries, pruned: map[*crschema.Schema]crschema.Object{v.schema: object}}
	in.candidates = in.possibleStoredVersions()
	in.findDropped()
	in.findInvalid(ctx)
	in.findMismatches()
	in.findOwnershipChanges()
	return in.outcome, ctx.Err()
}

func (in *inspection) note(effect Effect, path string) {
	in.noteDetail(effect, path, path)
}

func (in *inspection) noteDetail(effect Effect, path, detail string) {
	in.notes = append(in.notes, note{effect: effect, path: cmp.Or(path, crdspec.RootPath), detail: detail})
}

func (in *inspection) noteViolation(effect Effect, v crschema.Violation) {
	in.noteDetail(effect, v.Path, v.String())
}

// noteLoss notes a lost value. One in the status subresource is only Expendable, since a controller can write it again.
func (in *inspection) noteLoss(effect Effect, path, detail string) (isLost bool) {
	for _, schema := range in.live.schemas {
		if schema.HasStatus() && crschema.InStatus(path) {
			in.note(Expendable, path)
			return false
		}
	}
	in.noteDetail(effect, path, detail)
	return true
}

// prunedBy returns the object with only what a schema keeps.
func (in *inspection) prunedBy(schema *crschema.Schema) crschema.Object {
	if in.pruned[schema] == nil {
		in.pruned[schema] = schema.Pruned(in.object)
	}
	return in.pruned[schema]
}

// keeps reports whether a schema keeps a value. A nil schema, which the view cannot check, is assumed to.
func (in *inspection) keeps(schema *crschema.Schema, value *crschema.Node) bool {
	return schema == nil || value.In(in.prunedBy(schema)) != nil
}

// possibleStoredVersions rules out the stored versions that the object cannot be in. The API does not tell which it is.
func (in *inspection) possibleStoredVersions() []storedVersion {
	if len(in.live.Status.StoredVersions) == 1 {
		return in.storedVersions
	}
	isCurrent := in.entries.writtenSinceSpecOf(in.live.CRD)
	possible := slices.DeleteFunc(slices.Clone(in.storedVersions), func(s storedVersion) bool {
		if isCurrent && in.live.schemas[in.live.storage] != nil {
			return s.version != in.live.storage
		}
		return s.before != in.schema && !crschema.SameValues(in.object, in.schema.Pruned(s.before.Read(in.object)))
	})
	if len(possible) == 0 {
		return in.storedVersions
	}
	return possible
}

// sortNotes makes the same objects give the same message, also at the cap on details.
func sortNotes(notes []note) []note {
	slices.SortFunc(notes, func(a, b note) int { return cmp.Or(int(a.effect-b.effect), strings.Compare(a.detail, b.detail)) })
	return slices.Compact(notes)
}
