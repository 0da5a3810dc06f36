package merge

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/sync/internal/managed"
)

// A held release writes its CRDs after crdsync has. Helm 4 does so with a server-side apply that it does
// not force, and in a rollback with other values. So crdsync keeps no field that any chart could set.

const managedByLabel = "app.kubernetes.io/managed-by"

// besideRelease adds the marks against pruning only where the chart has no value of its own.
// It also claims a templated CRD for its Helm release, which would otherwise refuse to import it.
func (m appliedMetadata) besideRelease(live *crdspec.CRD, release inventory.CoWriter) {
	for key, keep := range marks.KeepFromNeighbours() {
		if _, rendered := m.annotations[key]; !rendered {
			m.annotations[key] = cmp.Or(live.Annotations[key], keep)
		}
	}
	if release.Templated && cmp.Or(marks.HelmRelease(live), release.HelmRelease) == release.HelmRelease {
		m.labels[managedByLabel] = "Helm"
		m.annotations[marks.HelmReleaseNamespace], m.annotations[marks.HelmReleaseName], _ = strings.Cut(release.HelmRelease, "/")
	}
}

// disclaimedMarks are those that besideRelease may set.
func disclaimedMarks() *fieldpath.Set {
	paths := fieldpath.NewSet(
		metadataPath(labels, managedByLabel), metadataPath(annotations, marks.HelmReleaseName), metadataPath(annotations, marks.HelmReleaseNamespace))
	for key := range marks.KeepFromNeighbours() {
		paths.Insert(metadataPath(annotations, key))
	}
	return paths
}

// ownMarks returns those of the fields that only crdsync sets.
func ownMarks(fields *fieldpath.Set) *fieldpath.Set {
	return fields.Intersection(fieldpath.NewSet(
		metadataPath(labels, inventory.SourceLabel), metadataPath(annotations, inventory.OwnerAnnotation),
		metadataPath(annotations, marks.Prune), metadataPath(annotations, marks.Conversion),
	))
}

// Disclaim returns managedFields in which crdsync owns only its own marks. The other fields stay as they are, without an owner.
func Disclaim(crd metav1.Object) ([]metav1.ManagedFieldsEntry, error) {
	entries := slices.Clone(crd.GetManagedFields())
	for i, e := range entries {
		if !isOurs(e) {
			continue
		}
		fields, err := managed.Fields(e)
		if err == nil {
			entries[i], err = managed.WithFields(e, ownMarks(fields))
		}
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}
