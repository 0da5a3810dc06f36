package restore

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/backup"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// edit is what becomes of one dropped value. With neither additions nor a reason to skip it, the object has it.
type edit struct {
	backup.Dropped
	skipped   report.SkipReason
	additions []cluster.Addition
	// value is the saved one, and place where it belongs in the object as that is now.
	value any
	place []string
}

func (e edit) writes() bool { return e.skipped == "" && len(e.additions) > 0 }

func additionsOf(edits []edit) (additions []cluster.Addition) {
	for _, e := range edits {
		if e.writes() {
			additions = append(additions, e.additions...)
		}
	}
	// Two values may both need their parent back, and to add that again would empty it.
	slices.SortStableFunc(additions, func(a, b cluster.Addition) int { return strings.Compare(a.Pointer, b.Pointer) })
	return slices.CompactFunc(additions, func(a, b cluster.Addition) bool { return a.Pointer == b.Pointer })
}

// merger works out where the dropped values of one record belong. It makes no request.
type merger struct {
	// schema is that of the version to write through. storage is nil if a webhook stands between the two.
	schema, storage *crschema.Schema
	saved, current  *unstructured.Unstructured
	// remainder is the saved object without its dropped values, and merged the current one with those that are put back.
	remainder, merged crschema.Object
	dropped           []backup.Dropped
}

func newMerger(schema *crschema.Schema, record backup.Record, current *unstructured.Unstructured) *merger {
	m := &merger{schema: schema, saved: &unstructured.Unstructured{Object: record.Object}, current: current, dropped: record.Dropped}
	m.remainder, m.merged = m.saved.DeepCopy().Object, current.DeepCopy().Object
	for _, d := range record.Dropped {
		if value := schema.Root(m.remainder).At(d.Place); value != nil && value.Parent != nil {
			value.RemoveFrom(m.remainder)
		}
	}
	return m
}

func (m *merger) plan(wanted []backup.Dropped) (edits []edit) {
	for _, d := range wanted {
		edits = append(edits, m.edit(d))
	}
	kept := m.schema.Pruned(m.merged)
	if m.storage != nil {
		kept = m.storage.Pruned(kept)
	}
	m.skipUnlessIn(kept, edits, report.WouldBeDropped)
	return edits
}

// verify holds the edits against the server's answer.
func (m *merger) verify(edits []edit, written *unstructured.Unstructured) {
	m.skipUnlessIn(written.Object, edits, report.Refused)
}

func (m *merger) skipUnlessIn(object crschema.Object, edits []edit, reason report.SkipReason) {
	for i, e := range edits {
		if found := m.schema.Root(object).At(e.place); e.writes() && (found == nil || !contains(found.Value, e.value) || len(found.Mistyped()) > 0 || !found.Shape.Accepts(found.Value)) {
			edits[i].skipped = reason
		}
	}
}

// edit walks the saved and the current object side by side, down to a dropped value.
func (m *merger) edit(d backup.Dropped) edit {
	e := edit{Dropped: d, skipped: report.PlaceGone}
	saved := m.schema.Root(m.saved.Object).At(d.Place)
	if saved == nil || len(d.Place) == 0 {
		return e
	}
	e.value = saved.Value
	was, is, merged, pointer := m.schema.Root(m.remainder), m.schema.Root(m.current.Object), m.schema.Root(m.merged), ""
	for i, step := range d.Place {
		now := step
		if items, isList := was.Value.([]any); isList {
			index, _ := strconv.Atoi(step) // At has parsed it.
			found := findItem(items, index, is)
			if found < 0 {
				return e
			}
			now = strconv.Itoa(found)
		}
		e.place, pointer = append(e.place, now), pointer+crdspec.PointerStep(now)
		was, is = was.Child(step), is.Child(now)
		fields, isMap := merged.Value.(map[string]any)
		switch isLast := i == len(d.Place)-1; {
		case is != nil && is.Value != nil && !isLast:
		case is != nil && contains(is.Value, e.value):
			e.skipped = ""
			return e
		case is != nil && is.Value != nil && !m.isMereDefault(is, saved):
			e.skipped = report.NewerValue
			return e
		case !isMap:
			return e
		case isLast:
			fields[now] = e.value
			e.additions = append(e.additions, cluster.Addition{Pointer: pointer, Value: e.value})
		// An empty entry of a map still says something, so whoever removed it meant to.
		case was == nil || !isHollow(was.Value) || strings.HasSuffix(was.Path(), crdspec.AnyElement):
			return e
		default:
			// It held nothing but dropped values, and clients leave out what is empty.
			if is = nil; fields[now] == nil {
				fields[now] = map[string]any{}
			}
			e.additions = append(e.additions, cluster.Addition{Pointer: pointer, Value: map[string]any{}})
		}
		merged = merged.Child(now)
	}
	e.skipped = ""
	return e
}

// isHollow reports whether a value is a map with no more than such maps in it.
func isHollow(value any) bool {
	fields, isMap := value.(map[string]any)
	for _, field := range fields {
		isMap = isMap && isHollow(field)
	}
	return isMap
}

// contains reports whether a value has all that another has. It may have gained fields, as by a default.
func contains(whole, part any) bool {
	switch part := part.(type) {
	case map[string]any:
		fields, isMap := whole.(map[string]any)
		for key, field := range part {
			isMap = isMap && (contains(fields[key], field) || fields[key] == nil && isHollow(field))
		}
		return isMap
	case []any:
		items, isList := whole.([]any)
		return isList && slices.EqualFunc(items, part, contains)
	}
	return whole == part
}

// findItem returns where an item of a saved list is now, or -1. A wrong guess would give one item another's value.
func findItem(saved []any, index int, list *crschema.Node) int {
	if list == nil {
		return -1
	}
	current, _ := list.Value.([]any)
	item, _ := saved[index].(map[string]any)
	// Kubernetes' conventions have the items of a list told apart by their name.
	keys := []string{"name"}
	if list.Shape != nil && len(list.Shape.XListMapKeys) > 0 {
		keys = list.Shape.XListMapKeys
	}
	identity := map[string]any{}
	for _, key := range keys {
		if item[key] != nil {
			identity[key] = item[key]
		}
	}
	likenesses := []any{identity, saved[index]}
	if len(identity) == 0 || len(indexesLike(saved, identity)) > 1 {
		likenesses = likenesses[1:]
	}
	for _, likeness := range likenesses {
		// Items that are alike keep their order, as long as none has come or gone.
		if before, after := indexesLike(saved, likeness), indexesLike(current, likeness); len(before) == len(after) {
			return after[slices.Index(before, index)]
		}
	}
	return -1
}

func indexesLike(items []any, likeness any) (indexes []int) {
	for i, item := range items {
		if contains(item, likeness) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}
