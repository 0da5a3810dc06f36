package merge

import (
	"bytes"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/sync/internal/managed"
)

// managers are the parsed managedFields of a CRD.
type managers struct {
	ours   *fieldpath.Set
	others []entry
	// installers are the managers that own the group, the names or the versions, whatever they
	// are called. Every other manager, such as a CA injector, counts as an operator.
	installers sets.Set[string]
}

type entry struct {
	metav1.ManagedFieldsEntry
	fields *fieldpath.Set
}

var installerFields = []fieldpath.Path{
	parsePath("spec.group"), parsePath("spec.versions"), parsePath("spec.names.kind"), parsePath("spec.names.plural"),
}

func readManagers(managedFields []metav1.ManagedFieldsEntry) (*managers, error) {
	m := &managers{ours: fieldpath.NewSet(), installers: sets.New[string]()}
	for _, raw := range managedFields {
		fields, err := managed.Fields(raw)
		if err != nil {
			return nil, err
		}
		if isOurs(raw) {
			m.ours = fields
			continue
		}
		m.others = append(m.others, entry{raw, fields})
		if slices.ContainsFunc(installerFields, fields.Has) {
			m.installers.Insert(raw.Manager)
		}
	}
	return m, nil
}

func isOurs(e metav1.ManagedFieldsEntry) bool {
	return e.Manager == inventory.FieldManager && e.Operation == metav1.ManagedFieldsOperationApply && e.Subresource == ""
}

func (m *managers) otherOwns(path fieldpath.Path) bool {
	return slices.ContainsFunc(m.others, func(e entry) bool { return e.fields.Has(path) })
}

func (m *managers) onlyWeOwn(path fieldpath.Path) bool {
	return m.ours.Has(path) && !m.otherOwns(path)
}

func (m *managers) installerOwns(path fieldpath.Path) bool {
	return slices.ContainsFunc(m.others, func(e entry) bool { return m.installers.Has(e.Manager) && e.fields.Has(path) })
}

func (m *managers) operatorOwns(path fieldpath.Path) bool {
	return slices.ContainsFunc(m.others, func(e entry) bool { return !m.installers.Has(e.Manager) && e.fields.Has(path) })
}

// takeOver returns managedFields in which crdsync alone owns the fields to remove, so that
// its next apply removes them. At adoption, installers keep only the labels and annotations
// that they track the CRD by. It returns nil if the apply needs no such preparation.
func (m *managers) takeOver(removed *fieldpath.Set, adopting bool) ([]metav1.ManagedFieldsEntry, error) {
	needed := adopting && m.installers.Len() > 0
	removed.Iterate(func(path fieldpath.Path) { needed = needed || !m.onlyWeOwn(path) })
	if !needed {
		return nil, nil
	}

	// If another manager still owned the empty webhook struct, the server would keep that.
	released := removed
	if removed.Has(parsePath("spec.conversion.webhook.conversionReviewVersions")) {
		released = removed.Union(fieldpath.NewSet(parsePath("spec.conversion.webhook")))
	}
	// The server drops an entry that owns nothing, so crdsync's always owns the group.
	ours, err := managed.WithFields(metav1.ManagedFieldsEntry{
		Manager:    inventory.FieldManager,
		Operation:  metav1.ManagedFieldsOperationApply,
		APIVersion: apiextensionsv1.SchemeGroupVersion.String(),
	}, m.ours.Union(removed).Union(fieldpath.NewSet(parsePath("spec.group"))))
	if err != nil {
		return nil, err
	}
	entries := []metav1.ManagedFieldsEntry{ours}
	for _, e := range m.others {
		kept := e.fields.RecursiveDifference(released)
		if adopting && m.installers.Has(e.Manager) {
			if kept = withoutInstalled(kept); isArgoCDSync(e.ManagedFieldsEntry) {
				kept.Insert(argoTrace)
			}
		}
		if kept.Empty() {
			continue
		}
		rewritten, err := managed.WithFields(e.ManagedFieldsEntry, kept)
		if err != nil {
			return nil, err
		}
		entries = append(entries, rewritten)
	}
	return entries, nil
}

// withoutInstalled removes the spec, and the labels and annotations that came
// with the CRD.
func withoutInstalled(fields *fieldpath.Set) *fieldpath.Set {
	kept := fieldpath.NewSet()
	fields.RecursiveDifference(fieldpath.NewSet(parsePath("spec"))).Iterate(func(path fieldpath.Path) {
		_, key, isKey := metadataKey(path)
		isMap := path.Equals(parsePath("metadata.labels")) || path.Equals(parsePath("metadata.annotations"))
		if !isMap && (!isKey || survivesAdoption(key)) {
			kept.Insert(path.Copy())
		}
	})
	return kept
}

// Installers returns the field managers, other than crdsync, that own a CRD's
// group, names or versions.
func Installers(crd metav1.Object) []string {
	m, err := readManagers(crd.GetManagedFields())
	if err != nil {
		return nil
	}
	return sets.List(m.installers)
}

// VersionsRewritten reports whether another manager has replaced the versions
// that crdsync applied.
func VersionsRewritten(crd metav1.Object) bool {
	m, err := readManagers(crd.GetManagedFields())
	return err != nil || !m.ours.Has(parsePath("spec.versions"))
}

// HasWebhook reports, from a CRD's metadata alone, whether it has a conversion webhook.
func HasWebhook(crd metav1.Object) bool {
	return crd.GetAnnotations()[marks.Conversion] != "" || slices.ContainsFunc(crd.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
		return e.FieldsV1 != nil && bytes.Contains(e.FieldsV1.GetRawBytes(), []byte(`"f:conversionReviewVersions"`))
	})
}

// LastWriter returns the manager, other than crdsync, that last wrote the CRD
// itself rather than its status, or "".
func LastWriter(crd metav1.Object) string {
	return lastWriter(crd, func(string) bool { return true })
}

// LastInstaller is LastWriter among the Installers.
func LastInstaller(crd metav1.Object) string {
	return lastWriter(crd, sets.New(Installers(crd)...).Has)
}

func lastWriter(crd metav1.Object, counts func(manager string) bool) string {
	var last metav1.ManagedFieldsEntry
	for _, e := range crd.GetManagedFields() {
		if e.Manager != inventory.FieldManager && e.Subresource == "" && counts(e.Manager) && (last.Manager == "" || !e.Time.Before(last.Time)) {
			last = e
		}
	}
	return last.Manager
}
