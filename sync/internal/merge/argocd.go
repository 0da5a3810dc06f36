package merge

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/sync/internal/managed"
)

// argoTrace is the field that Argo CD keeps at an adoption. It puts no mark on a CRD, so its entry
// in managedFields is the only sign of it. A CRD's scope cannot change, and so causes no conflict.
var argoTrace = parsePath("spec.scope")

// AppliedByArgoCD returns when a sync by Argo CD last changed a CRD, if one ever did.
func AppliedByArgoCD(crd metav1.Object) (last time.Time, applied bool) {
	for _, e := range crd.GetManagedFields() {
		if isArgoCDSync(e) {
			if applied = true; e.Time != nil && e.Time.After(last) {
				last = e.Time.Time
			}
		}
	}
	return last, applied
}

// isArgoCDSync goes by fields that no apply of crdsync's takes away. A create and
// a server-side apply own the scope, and a client-side apply owns its annotation.
func isArgoCDSync(e metav1.ManagedFieldsEntry) bool {
	if !strings.HasPrefix(e.Manager, "argocd") {
		return false
	}
	fields, err := managed.Fields(e)
	return err == nil && (fields.Has(argoTrace) || fields.Has(metadataPath(annotations, corev1.LastAppliedConfigAnnotation)))
}
