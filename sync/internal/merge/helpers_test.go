package merge

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/sync/internal/managed"
	"github.com/crdsync/crdsync/test/fixture"
)

const us = inventory.FieldManager

var (
	owner  = inventory.Owner{Namespace: "crdsync-system", Source: "widgets"}
	widget = fixture.CRD{Kind: "Widget", Group: "example.com"}
)

// fieldsByManager stands for managedFields. A path is like spec.group or metadata.labels.example.com/team.
type fieldsByManager map[string][]string

func (f fieldsByManager) entries() []metav1.ManagedFieldsEntry {
	var entries []metav1.ManagedFieldsEntry
	for _, manager := range slices.Sorted(maps.Keys(f)) {
		entry := metav1.ManagedFieldsEntry{Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate}
		if manager == us {
			entry.Operation = metav1.ManagedFieldsOperationApply
		}
		fields := fieldpath.NewSet()
		for _, path := range f[manager] {
			if parts := strings.SplitN(path, ".", 3); parts[0] == "metadata" && len(parts) == 3 {
				fields.Insert(metadataPath(parts[1], parts[2]))
			} else {
				fields.Insert(parsePath(path))
			}
		}
		entries = append(entries, must(managed.WithFields(entry, fields)))
	}
	return entries
}

func fieldsOf(entries []metav1.ManagedFieldsEntry) fieldsByManager {
	if entries == nil {
		return nil
	}
	f := fieldsByManager{}
	for _, entry := range entries {
		for path := range must(managed.Fields(entry)).All() {
			f[entry.Manager] = append(f[entry.Manager], strings.TrimPrefix(path.String(), "."))
		}
		slices.Sort(f[entry.Manager])
	}
	return f
}

func decoded(crd fixture.CRD) *crdspec.CRD {
	return must(crdspec.Decode(must(json.Marshal(crd.Build()))))
}

func liveCRD(crd fixture.CRD, fields fieldsByManager) *crdspec.CRD {
	live := decoded(crd)
	live.UID, live.ResourceVersion, live.ManagedFields = "the-uid", "42", fields.entries()
	return live
}

// installed returns a CRD as it is after crdsync has created it.
func installed(t *testing.T, crd fixture.CRD) *crdspec.CRD {
	t.Helper()
	next := newWrite(t, crd, nil, false).Next
	paths := []string{"spec.group", "spec.versions"}
	for key := range next.Labels {
		paths = append(paths, "metadata.labels."+key)
	}
	for key := range next.Annotations {
		paths = append(paths, "metadata.annotations."+key)
	}
	crd.Labels, crd.Annotations = next.Labels, next.Annotations
	return liveCRD(crd, fieldsByManager{us: paths})
}

func newWrite(t *testing.T, rendered fixture.CRD, live *crdspec.CRD, adopting bool) *Write {
	t.Helper()
	w, err := New(decoded(rendered), live, Writer{Owner: owner, Adopting: adopting})
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// applied returns what the server-side apply sends.
func applied(w *Write) *crdspec.CRD {
	return must(crdspec.Decode(must(w.ApplyBody(w.Next.ResourceVersion))))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
