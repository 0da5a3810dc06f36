// Package managed reads and writes the entries of metadata.managedFields.
package managed

import (
	"bytes"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// Fields returns the fields that an entry owns.
func Fields(entry metav1.ManagedFieldsEntry) (*fieldpath.Set, error) {
	fields := fieldpath.NewSet()
	if entry.FieldsV1 == nil {
		return fields, nil
	}
	if err := fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
		// The parser's message would quote the keys of list items, which are values.
		return nil, fmt.Errorf("the managedFields entry of %q does not parse; remove that entry", entry.Manager)
	}
	return fields, nil
}

// FieldsOrNone takes an entry that does not parse for one that owns nothing, as the server does.
func FieldsOrNone(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	if fields, err := Fields(entry); err == nil {
		return fields
	}
	return fieldpath.NewSet()
}

// Touches reports whether a decoded fieldsV1 has anything at or below a path like spec.ports[*].name,
// or an atomic value above it.
func Touches(fields map[string]any, path string) bool {
	return reaches(fields, path, true)
}

// Names is Touches without the atomic values, and so is true only if the object had a value at the path.
func Names(fields map[string]any, path string) bool {
	return reaches(fields, path, false)
}

func reaches(fields map[string]any, path string, orAbove bool) bool {
	for key, below := range fields {
		rest, matches := crdspec.CutPath(path, crdspec.AnyElement)
		if name, isField := strings.CutPrefix(key, "f:"); isField && !matches {
			rest, matches = crdspec.CutPath(path, name)
		}
		if children, _ := below.(map[string]any); matches && key != "." && (rest == "" || orAbove && len(children) == 0 || reaches(children, rest, orAbove)) {
			return true
		}
	}
	return false
}

// WithFields returns the entry, owning just the given fields.
func WithFields(entry metav1.ManagedFieldsEntry, fields *fieldpath.Set) (metav1.ManagedFieldsEntry, error) {
	raw, err := fields.ToJSON()
	entry.FieldsType, entry.FieldsV1 = "FieldsV1", metav1.NewFieldsV1(string(raw))
	return entry, err
}
