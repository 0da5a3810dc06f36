package migrate

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/crschema"
	"github.com/crdsync/crdsync/sync/internal/managed"
)

// renames translates the paths in a managedFields entry to another version, where
// a webhook gives fields other names.
//
// Only the server can call the webhook. So a probe changes one value in a dry run of an apply,
// and the conflict names the old path under which a manager owns that value. A rename that
// one object has shown is used for all the others.
type renames struct {
	client   *cluster.Client
	resource schema.GroupVersionResource
	schema   *crschema.Schema
	limiter  *rate.Limiter

	mu    sync.Mutex
	known []rename
	// probed has the pairs of an old path and a new one that were tried, so that none is tried twice.
	probed sets.Set[string]
}

// rename says that the fields under one path are under another in the new version.
type rename struct {
	apiVersion string
	from, to   string
}

// splitPath is a path as its field names and the keys of its list items. A rename changes only the names.
type splitPath struct {
	names, keys string
}

func splitPathOf(path fieldpath.Path) (p splitPath) {
	for _, element := range path {
		if element.FieldName != nil {
			p.names += *element.FieldName + "\x00"
		} else {
			p.keys += element.String()
		}
	}
	return p
}

// translation is the state of translating one object's entries to the new version.
type translation struct {
	object *unstructured.Unstructured
	// values are the parts of the object that a manager can own.
	values  map[splitPath]*crschema.Node
	entries []*movingEntry
}

type movingEntry struct {
	metav1.ManagedFieldsEntry
	fields *fieldpath.Set
	// unmatched are the paths of an entry in a removed version at which the new version has no value.
	unmatched []fieldpath.Path
}

func (r *renames) translate(ctx context.Context, object *unstructured.Unstructured, entries []metav1.ManagedFieldsEntry,
	isRemoved func(metav1.ManagedFieldsEntry) bool,
) (_ []metav1.ManagedFieldsEntry, err error) {
	if object.GetAPIVersion() != r.resource.GroupVersion().String() {
		if object, err = r.client.GetObject(ctx, r.resource, object.GetNamespace(), object.GetName()); err != nil {
			return nil, err
		}
	}
	t, err := r.newTranslation(object, entries, isRemoved)
	if err != nil {
		return nil, err
	}
	// Only one object probes at a time, so that the others can use its result.
	r.mu.Lock()
	defer r.mu.Unlock()
	t.applyRenames(r.known)
	for _, value := range t.leaves() {
		if err := r.probe(ctx, t, value); err != nil {
			return nil, err
		}
	}
	t.assignUnowned(r.schema)

	translated := make([]metav1.ManagedFieldsEntry, len(entries))
	for i, entry := range t.entries {
		if translated[i], err = managed.WithFields(entry.ManagedFieldsEntry, entry.fields); err != nil {
			return nil, err
		}
	}
	return translated, nil
}

func (r *renames) newTranslation(object *unstructured.Unstructured, entries []metav1.ManagedFieldsEntry, isRemoved func(metav1.ManagedFieldsEntry) bool) (*translation, error) {
	t := &translation{object: object, values: map[splitPath]*crschema.Node{}}
	r.schema.Root(object.Object).Walk(func(value *crschema.Node) bool {
		path, _ := value.FieldPath()
		t.values[splitPathOf(path)] = value
		return !value.Shape.IsAtomic(value.Value)
	})
	for _, entry := range entries {
		fields, err := managed.Fields(entry)
		if err != nil {
			return nil, err
		}
		moving := &movingEntry{ManagedFieldsEntry: entry, fields: fields}
		fields.Iterate(func(path fieldpath.Path) {
			if isRemoved(entry) && path[0].String() != ".metadata" && t.values[splitPathOf(path)] == nil {
				moving.unmatched = append(moving.unmatched, path.Copy())
			}
		})
		t.entries = append(t.entries, moving)
	}
	return t, nil
}

// applyRenames translates each unmatched path that a known rename leads to a value.
func (t *translation) applyRenames(known []rename) {
	for _, entry := range t.entries {
		entry.unmatched = slices.DeleteFunc(entry.unmatched, func(oldPath fieldpath.Path) bool {
			from := splitPathOf(oldPath)
			for _, r := range known {
				rest, matches := strings.CutPrefix(from.names, r.from)
				if value := t.values[splitPath{r.to + rest, from.keys}]; matches && r.apiVersion == entry.APIVersion && value != nil {
					path, _ := value.FieldPath()
					entry.fields = entry.fields.Difference(fieldpath.NewSet(oldPath)).Union(fieldpath.NewSet(path))
					return true
				}
			}
			return false
		})
	}
}

// leaves returns the values that are owned as a whole, those that nobody owns first.
func (t *translation) leaves() []*crschema.Node {
	var unowned, owned []*crschema.Node
	for _, p := range slices.SortedFunc(maps.Keys(t.values), func(a, b splitPath) int { return strings.Compare(a.names+a.keys, b.names+b.keys) }) {
		switch value := t.values[p]; {
		case !value.Shape.IsAtomic(value.Value):
		case t.isOwned(value):
			owned = append(owned, value)
		default:
			unowned = append(unowned, value)
		}
	}
	return append(unowned, owned...)
}

func (t *translation) isOwned(value *crschema.Node) bool {
	path, _ := value.FieldPath()
	return slices.ContainsFunc(t.entries, func(entry *movingEntry) bool { return entry.fields.Has(path) })
}

// probe finds out whether one of the unmatched paths is the old name of a value.
func (r *renames) probe(ctx context.Context, t *translation, value *crschema.Node) error {
	var pairs []string
	for _, entry := range t.entries {
		for _, oldPath := range entry.unmatched {
			pairs = append(pairs, entry.APIVersion+splitPathOf(oldPath).names+value.Path())
		}
	}
	if r.probed.HasAll(pairs...) {
		return nil
	}
	if err := r.limiter.Wait(ctx); err != nil {
		return err
	}
	changed := t.object.DeepCopy()
	changed.SetManagedFields(nil)
	value.SetIn(changed.Object, anotherValue(value.Value))
	conflicts, err := r.client.Conflicts(ctx, r.resource, changed)
	// A conflict here means that the object changed after it was read. Any other refusal is about the made-up value.
	if apierrors.IsConflict(err) || ctx.Err() != nil {
		return err
	}
	r.probed.Insert(pairs...)
	to, _ := value.FieldPath()
	for _, entry := range t.entries {
		for _, oldPath := range entry.unmatched {
			if slices.Contains(conflicts, oldPath.String()) {
				r.known = append(r.known, renamesBetween(entry.APIVersion, oldPath, to)...)
			}
		}
	}
	t.applyRenames(r.known)
	return nil
}

// renamesBetween returns the rename of a value, and that of each parent which it suggests.
func renamesBetween(apiVersion string, from, to fieldpath.Path) []rename {
	var found []rename
	for len(from) > 0 && len(to) > 0 {
		found = append(found, rename{apiVersion, splitPathOf(from).names, splitPathOf(to).names})
		if !from[len(from)-1].Equals(to[len(to)-1]) {
			break
		}
		from, to = from[:len(from)-1], to[:len(to)-1]
	}
	return found
}

// anotherValue returns a different value of the same type. A duration or a quantity stays valid with a digit in front.
func anotherValue(value any) any {
	switch value := value.(type) {
	case string:
		return "1" + value
	case bool:
		return !value
	case int64:
		return value + 1
	case float64:
		return value + 1
	case []any:
		return append(slices.Clone(value), value...)
	case map[string]any:
		changed := maps.Clone(value)
		for key, field := range value {
			changed[key] = anotherValue(field)
		}
		return changed
	}
	return value
}

// assignUnowned gives each value that has no owner and is not a default to the managers that still have
// unmatched paths. Owning too much only causes a conflict, while a value without an owner is never removed.
func (t *translation) assignUnowned(schema *crschema.Schema) {
	unowned := fieldpath.NewSet()
	for _, value := range t.leaves() {
		if !t.isOwned(value) && !value.HoldsDefaultOf(schema) {
			path, _ := value.FieldPath()
			unowned.Insert(path)
		}
	}
	for _, entry := range t.entries {
		if len(entry.unmatched) > 0 {
			entry.fields = entry.fields.Union(unowned)
		}
	}
}
