package scan

import (
	"fmt"
	"slices"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// findReowned notes the lists and maps whose parts server-side apply would tell apart in another way.
func (in *inspection) findReowned() {
	for i, w := range in.writes {
		before, after := in.live.schemas[w.version], in.next.schemas[in.entryVersion(w)]
		if before == nil || after == nil || before == after || !before.HasMergeTypes() && !after.HasMergeTypes() {
			continue
		}
		before.Root(in.under(before)).Walk(func(value *crschema.Node) bool {
			next := value.ShapeIn(after)
			if value.Shape.MergesLike(next, value.Value) {
				return !value.Shape.IsAtomic(value.Value)
			}
			if in.keeps(after, value) && in.writes[i].ownsPartOf(value) {
				in.reown(&in.writes[i], value, after, next.IsAtomic(value.Value))
			}
			return false
		})
	}
}

// reown judges a value of which a manager owns a part. If it becomes atomic, the
// manager owns all of it, and its next apply removes what it does not send.
func (in *inspection) reown(w *write, value *crschema.Node, after *crschema.Schema, becomesAtomic bool) {
	if !becomesAtomic {
		in.note(Reowned, value.Path())
		return
	}
	var others []string
	shared, lost := false, false
	value.EachLeaf(func(leaf *crschema.Node) {
		path, _ := leaf.FieldPath()
		if leaf == value || w.owns(path) || !in.keeps(after, leaf) {
			return
		}
		shared = true
		if w.applies && !leaf.HoldsDefaultOf(after) && !in.isOldDefault(leaf) {
			lost, others = true, append(others, in.writes.owners(path)...)
		}
	})
	switch {
	case lost:
		slices.Sort(others)
		whose := "what no manager owns"
		if len(others) > 0 {
			whose = "what " + prose.Quoted(slices.Compact(others), 3) + " set"
		}
		in.noteLoss(Overwritten, value.Path(), fmt.Sprintf("%s (an apply by %q erases %s)", value.Path(), w.manager, whose))
	case shared:
		in.note(Reowned, value.Path())
	}
}
