package scan

import (
	"fmt"
	"slices"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// findOwnershipChanges notes the lists and maps that server-side apply would merge in another way.
func (in *inspection) findOwnershipChanges() {
	for i, e := range in.entries {
		before, after := in.live.schemas[e.version], in.next.schemas[in.next.entryVersion(e)]
		if before == nil || after == nil || before == after || !before.HasMergeTypes() && !after.HasMergeTypes() {
			continue
		}
		before.Root(in.prunedBy(before)).Walk(func(value *crschema.Node) bool {
			next := value.ShapeIn(after)
			if value.Shape.MergesLike(next, value.Value) {
				return !value.Shape.IsAtomic(value.Value)
			}
			if in.keeps(after, value) && in.entries[i].ownsPartOf(value) {
				in.noteOwnershipChange(&in.entries[i], value, after, next.IsAtomic(value.Value))
			}
			return false
		})
	}
}

// noteOwnershipChange checks a list or map of which a manager owns a part. If it becomes
// atomic, the manager owns all of it, and its next apply removes what it does not send.
func (in *inspection) noteOwnershipChange(e *managedEntry, value *crschema.Node, after *crschema.Schema, becomesAtomic bool) {
	if !becomesAtomic {
		in.note(Reowned, value.Path())
		return
	}
	var others []string
	shared, lost := false, false
	value.EachLeaf(func(leaf *crschema.Node) {
		path, _ := leaf.FieldPath()
		if leaf == value || e.owns(path) || !in.keeps(after, leaf) {
			return
		}
		shared = true
		if e.applies && !leaf.HoldsDefaultOf(after) && !in.live.holdsDefault(leaf) {
			lost, others = true, append(others, in.entries.owners(path)...)
		}
	})
	switch {
	case lost:
		slices.Sort(others)
		whose := "what no manager owns"
		if len(others) > 0 {
			whose = "what " + prose.Quoted(slices.Compact(others), 3) + " set"
		}
		in.noteLoss(Overwritten, value.Path(), fmt.Sprintf("%s (an apply by %q erases %s)", value.Path(), e.manager, whose))
	case shared:
		in.note(Reowned, value.Path())
	}
}
