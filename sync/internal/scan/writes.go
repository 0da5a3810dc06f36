package scan

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/crschema"
	"github.com/crdsync/crdsync/sync/internal/managed"
)

// SettleTime is how long an API server may go on under a CRD's former spec.
// With several servers, the slowest counts.
const SettleTime = 5 * time.Second

// write is one entry of an object's managedFields.
type write struct {
	manager, version, subresource string
	applies                       bool
	time                          time.Time
	// superseded is for a client that creates or patches, which leaves its old entry behind when it moves on.
	superseded bool

	rawFields any
	fields    *fieldpath.Set
}

type writes []write

// writesOf leaves the entries' field sets unparsed, since few changes need them.
func writesOf(object crschema.Object) writes {
	field, _, _ := unstructured.NestedFieldNoCopy(object, "metadata", "managedFields")
	entries, _ := field.([]any)
	all := make(writes, len(entries))
	for i, raw := range entries {
		entry, _ := raw.(map[string]any)
		text := func(key string) string { s, _ := entry[key].(string); return s }
		all[i] = write{
			manager: text("manager"), subresource: text("subresource"), rawFields: entry["fieldsV1"],
			applies: text("operation") == string(metav1.ManagedFieldsOperationApply),
		}
		_, all[i].version, _ = strings.Cut(text("apiVersion"), "/")
		all[i].time, _ = time.Parse(time.RFC3339, text("time"))
	}
	for i, w := range all {
		all[i].superseded = slices.ContainsFunc(all, func(later write) bool {
			return later.manager == w.manager && later.version != w.version && later.time.After(w.time)
		})
	}
	return all
}

func (w *write) set() *fieldpath.Set {
	if w.fields == nil {
		raw, _ := json.Marshal(w.rawFields) // It was decoded from JSON.
		var err error
		// The server, too, takes an entry that does not parse to own nothing.
		if w.fields, err = managed.Fields(metav1.ManagedFieldsEntry{FieldsV1: metav1.NewFieldsV1(string(raw))}); err != nil {
			w.fields = fieldpath.NewSet()
		}
	}
	return w.fields
}

func (w *write) owns(path fieldpath.Path) bool {
	return w.set().Has(path)
}

func (w *write) ownsPartOf(value *crschema.Node) bool {
	path, _ := value.FieldPath()
	below := w.set()
	for _, element := range path {
		below = below.WithPrefix(element)
	}
	return !below.Empty() || w.owns(path)
}

func (all writes) owners(path fieldpath.Path) []string {
	var managers []string
	for i := range all {
		if all[i].owns(path) {
			managers = append(managers, all[i].manager)
		}
	}
	return managers
}

// lastUsed reports whether some manager's latest write went through a version.
func (all writes) lastUsed(version string) bool {
	return slices.ContainsFunc(all, func(w write) bool { return w.version == version && !w.superseded })
}

// endedWith is false if a write through another version may have come last.
func (all writes) endedWith(version string) bool {
	return all.endedWithAny(func(other string) bool { return other == version })
}

func (all writes) endedWithAny(matches func(version string) bool) bool {
	last := all.latest()
	return len(all) > 0 && !slices.ContainsFunc(all, func(w write) bool { return w.time.Equal(last) && !matches(w.version) })
}

func (all writes) latest() (last time.Time) {
	for _, w := range all {
		if w.time.After(last) {
			last = w.time
		}
	}
	return last
}

// sinceSpecOf reports whether the object is known to have been written under a CRD's present spec.
func (all writes) sinceSpecOf(crd *crdspec.CRD) bool {
	if crd.Generation == 1 {
		return true
	}
	var specChanged time.Time
	for _, entry := range crd.ManagedFields {
		if entry.Subresource == "" && entry.Time != nil && entry.Time.After(specChanged) {
			specChanged = entry.Time.Time
		}
	}
	return !specChanged.IsZero() && all.latest().After(specChanged.Add(SettleTime))
}
