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
// Only the server can ask the webhook. So a value is changed in a dry run of an apply,
// and the conflict names the path that a manager owns it by. What one object has
// shown serves for all the others.
type renames struct {
	client   *cluster.Client
	resource schema.GroupVersionResource
	schema   *crschema.Schema
	limiter  *rate.Limiter

	mu    sync.Mutex
	known []rename
	// asked has the questions that the server had no answer to.
	asked sets.Set[string]
}

// rename says that the fields under one path are under another in the new version.
type rename struct {
	apiVersion string
	from, to   string
}

func newRenames(client *cluster.Client, resource schema.GroupVersionResource, schema *crschema.Schema, limiter *rate.Limiter) *renames {
	return &renames{client: client, resource: resource, schema: schema, limiter: limiter, asked: sets.New[string]()}
}

// place is a path, taken apart. A rename changes the names of fields, and leaves the keys of list items.
type place struct {
	names, keys string
}

func placeOf(path fieldpath.Path) (p place) {
	for _, element := range path {
		if element.FieldName != nil {
			p.names += *element.FieldName + "\x00"
		} else {
			p.keys += element.String()
		}
	}
	return p
}

// translation is one object's entries on their way to the new version.
type translation struct {
	object *unstructured.Unstructured
	// values are the places of the object that a manager can own.
	values  map[place]*crschema.Node
	entries []*movingEntry
}

type movingEntry struct {
	metav1.ManagedFieldsEntry
	fields *fieldpath.Set
	// orphans are the paths of a retired entry that the new version has no value at.
	orphans []fieldpath.Path
}

func (r *renames) translate(ctx context.Context, object *unstructured.Unstructured, entries []metav1.ManagedFieldsEntry,
	isRetired func(metav1.ManagedFieldsEntry) bool,
) (_ []metav1.ManagedFieldsEntry, err error) {
	if object.GetAPIVersion() != r.resource.GroupVersion().String() {
		if object, err = r.client.GetObject(ctx, r.resource, object.GetNamespace(), object.GetName()); err != nil {
			return nil, err
		}
	}
	t, err := r.newTranslation(object, entries, isRetired)
	if err != nil {
		return nil, err
	}
	// One object at a time asks, so that the others find the answer.
	r.mu.Lock()
	defer r.mu.Unlock()
	t.follow(r.known)
	for _, value := range t.leaves() {
		if err := r.ask(ctx, t, value); err != nil {
			return nil, err
		}
	}
	t.adoptUnowned(r.schema)

	translated := make([]metav1.ManagedFieldsEntry, len(entries))
	for i, entry := range t.entries {
		if translated[i], err = managed.WithFields(entry.ManagedFieldsEntry, entry.fields); err != nil {
			return nil, err
		}
	}
	return translated, nil
}

func (r *renames) newTranslation(object *unstructured.Unstructured, entries []metav1.ManagedFieldsEntry, isRetired func(metav1.ManagedFieldsEntry) bool) (*translation, error) {
	t := &translation{object: object, values: map[place]*crschema.Node{}}
	r.schema.Root(object.Object).Walk(func(value *crschema.Node) bool {
		path, _ := value.FieldPath()
		t.values[placeOf(path)] = value
		return !value.Shape.IsAtomic(value.Value)
	})
	for _, entry := range entries {
		fields, err := managed.Fields(entry)
		if err != nil {
			return nil, err
		}
		moving := &movingEntry{ManagedFieldsEntry: entry, fields: fields}
		fields.Iterate(func(path fieldpath.Path) {
			if isRetired(entry) && path[0].String() != ".metadata" && t.values[placeOf(path)] == nil {
				moving.orphans = append(moving.orphans, path.Copy())
			}
		})
		t.entries = append(t.entries, moving)
	}
	return t, nil
}

// follow moves each orphan that a known rename leads to a value.
func (t *translation) follow(known []rename) {
	for _, entry := range t.entries {
		entry.orphans = slices.DeleteFunc(entry.orphans, func(orphan fieldpath.Path) bool {
			from := placeOf(orphan)
			for _, r := range known {
				rest, matches := strings.CutPrefix(from.names, r.from)
				if value := t.values[place{r.to + rest, from.keys}]; matches && r.apiVersion == entry.APIVersion && value != nil {
					path, _ := value.FieldPath()
					entry.fields = entry.fields.Difference(fieldpath.NewSet(orphan)).Union(fieldpath.NewSet(path))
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
	for _, p := range slices.SortedFunc(maps.Keys(t.values), func(a, b place) int { return strings.Compare(a.names+a.keys, b.names+b.keys) }) {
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

// ask finds out whether a value is what one of the orphans became.
func (r *renames) ask(ctx context.Context, t *translation, value *crschema.Node) error {
	var questions []string
	for _, entry := range t.entries {
		for _, orphan := range entry.orphans {
			questions = append(questions, entry.APIVersion+placeOf(orphan).names+value.Path())
		}
	}
	if r.asked.HasAll(questions...) {
		return nil
	}
	if err := r.limiter.Wait(ctx); err != nil {
		return err
	}
	changed := t.object.DeepCopy()
	changed.SetManagedFields(nil)
	value.SetIn(changed.Object, anotherValue(value.Value))
	conflicts, err := r.client.Conflicts(ctx, r.resource, changed)
	// The object has changed since it was read. Any other refusal is about the made-up value.
	if apierrors.IsConflict(err) || ctx.Err() != nil {
		return err
	}
	r.asked.Insert(questions...)
	to, _ := value.FieldPath()
	for _, entry := range t.entries {
		for _, orphan := range entry.orphans {
			if slices.Contains(conflicts, orphan.String()) {
				r.known = append(r.known, renamesBetween(entry.APIVersion, orphan, to)...)
			}
		}
	}
	t.follow(r.known)
	return nil
}

// renamesBetween returns the rename of a value, and that of each parent which it suggests.
func renamesBetween(apiVersion string, from, to fieldpath.Path) []rename {
	var found []rename
	for len(from) > 0 && len(to) > 0 {
		found = append(found, rename{apiVersion, placeOf(from).names, placeOf(to).names})
		if !from[len(from)-1].Equals(to[len(to)-1]) {
			break
		}
		from, to = from[:len(from)-1], to[:len(to)-1]
	}
	return found
}

// anotherValue keeps to the type. A digit in front leaves a duration or a quantity one.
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

// adoptUnowned gives the managers whose orphans led nowhere each value that has no owner and is no default.
// To own too much brings a conflict, where to own too little would let a value stay for good.
func (t *translation) adoptUnowned(schema *crschema.Schema) {
	unowned := fieldpath.NewSet()
	for _, value := range t.leaves() {
		if !t.isOwned(value) && !value.HoldsDefaultOf(schema) {
			path, _ := value.FieldPath()
			unowned.Insert(path)
		}
	}
	for _, entry := range t.entries {
		if len(entry.orphans) > 0 {
			entry.fields = entry.fields.Union(unowned)
		}
	}
}
