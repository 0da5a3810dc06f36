package scan

import (
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"
	"time"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/sync/internal/crschema"
	"github.com/crdsync/crdsync/sync/internal/managed"
)

// SettleTime is how long an API server may keep using a CRD's former spec.
// With several servers, the slowest counts.
const SettleTime = 5 * time.Second

// managedEntry is one entry of an object's managedFields.
type managedEntry struct {
	manager, version, subresource string
	applies                       bool
	time                          time.Time
	// superseded is true if the manager has since written through another version.
	// A client that creates or patches then leaves its old entry behind.
	superseded bool

	rawFields any
	fields    *fieldpath.Set
}

type managedEntries []managedEntry

// managedEntriesOf reads an object's managedFields. It leaves the field sets unparsed, since few changes need them.
func managedEntriesOf(object crschema.Object) managedEntries {
	field, _, _ := unstructured.NestedFieldNoCopy(object, "metadata", "managedFields")
	list, _ := field.([]any)
	all := make(managedEntries, len(list))
	for i, raw := range list {
		entry, _ := raw.(map[string]any)
		text := func(key string) string { s, _ := entry[key].(string); return s }
		all[i] = managedEntry{
			manager: text("manager"), subresource: text("subresource"), rawFields: entry["fieldsV1"],
			applies: text("operation") == string(metav1.ManagedFieldsOperationApply),
		}
		_, all[i].version, _ = strings.Cut(text("apiVersion"), "/")
		all[i].time, _ = time.Parse(time.RFC3339, text("time"))
	}
	for i, e := range all {
		all[i].superseded = slices.ContainsFunc(all, func(later managedEntry) bool {
			return later.manager == e.manager && later.version != e.version && later.time.After(e.time)
		})
	}
	return all
}

func (e *managedEntry) set() *fieldpath.Set {
	if e.fields == nil {
		raw, _ := json.Marshal(e.rawFields) // It was decoded from JSON.
		e.fields = managed.FieldsOrNone(metav1.ManagedFieldsEntry{FieldsV1: metav1.NewFieldsV1(string(raw))})
	}
	return e.fields
}

func (e *managedEntry) owns(path fieldpath.Path) bool {
	return e.set().Has(path)
}

func (e *managedEntry) ownsPartOf(value *crschema.Node) bool {
	path, _ := value.FieldPath()
	below := e.set()
	for _, element := range path {
		below = below.WithPrefix(element)
	}
	return !below.Empty() || e.owns(path)
}

func (all managedEntries) owners(path fieldpath.Path) []string {
	var managers []string
	for i := range all {
		if all[i].owns(path) {
			managers = append(managers, all[i].manager)
		}
	}
	return managers
}

// concerned returns the managers that a note is about, a line each.
func (all managedEntries) concerned(n note) unique.Handle[string] {
	if n.effect == Written {
		return unique.Make(n.detail)
	}
	var owners, writers []string
	for _, e := range all {
		fields, _ := e.rawFields.(map[string]any)
		if writers = append(writers, e.manager); n.path != "" && managed.Touches(fields, n.path) {
			owners = append(owners, e.manager)
		}
	}
	if len(owners) == 0 {
		owners = writers
	}
	return unique.Make(strings.Join(owners, "\n"))
}

// lastUsed reports whether some manager's latest write went through a version.
func (all managedEntries) lastUsed(version string) bool {
	return slices.ContainsFunc(all, func(e managedEntry) bool { return e.version == version && !e.superseded })
}

// lastWrittenThrough reports whether the latest write to the object surely went through a matching version.
// The times are in whole seconds, so several entries can tie for the latest.
func (all managedEntries) lastWrittenThrough(matches func(version string) bool) bool {
	last := all.latest()
	return len(all) > 0 && !slices.ContainsFunc(all, func(e managedEntry) bool { return e.time.Equal(last) && !matches(e.version) })
}

func (all managedEntries) latest() (last time.Time) {
	for _, e := range all {
		if e.time.After(last) {
			last = e.time
		}
	}
	return last
}

// writtenSinceSpecOf reports whether the object is known to have been written under a CRD's present spec.
func (all managedEntries) writtenSinceSpecOf(crd *crdspec.CRD) bool {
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

var helmReleaseName = fieldpath.MakePathOrDie("metadata", "annotations", marks.HelmReleaseName)

// resolveHelmRelease returns the object's Helm release if that still uses a version that goes.
// If the release's stored manifest has moved on, it marks Helm's entry as superseded instead:
// an upgrade that changes only the apiVersion leaves that entry as it was.
func (s *Scan) resolveHelmRelease(ctx context.Context, object *unstructured.Unstructured, all managedEntries) (release string) {
	for i := range all {
		e := &all[i]
		if e.superseded || e.applies || !slices.Contains(s.withdrawn, e.version) || !e.owns(helmReleaseName) {
			continue
		}
		release = marks.HelmRelease(object)
		if e.superseded = s.change.ReleaseMoved(ctx, release, e.version); e.superseded {
			release = ""
		}
	}
	return release
}

// usage notes the versions and subresources that an object's managers use.
func (s *Scan) usage(all managedEntries) []note {
	var notes []note
	for _, e := range all {
		if slices.Contains(s.removed, e.version) {
			notes = append(notes, note{effect: NamesRemoved})
		}
		if e.superseded {
			continue
		}
		notes = append(notes, note{effect: Written, endpoint: e.version, detail: e.manager, time: e.time})
		if e.subresource != "" {
			notes = append(notes, note{effect: Written, endpoint: path.Join(e.version, e.subresource), detail: e.manager, time: e.time})
		}
	}
	return notes
}
