package inventory

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/marks"
)

// The marks on a managed CRD.
const (
	// SourceLabel holds the name of the source.
	SourceLabel = "crdsync.dev/source"
	// OwnerAnnotation holds the Owner's ID. It is the one that cli-utils uses.
	OwnerAnnotation = marks.OwningInventory
)

// Owner identifies an inventory.
type Owner struct {
	Namespace string
	Source    string
}

// ID returns NAMESPACE_SOURCE.
func (o Owner) ID() string {
	return o.Namespace + "_" + o.Source
}

// OwnerOf reads a CRD's marks. ok is false unless it has both, and they agree.
func OwnerOf(crd metav1.Object) (owner Owner, ok bool) {
	namespace, source, _ := strings.Cut(crd.GetAnnotations()[OwnerAnnotation], "_")
	if source == "" || source != crd.GetLabels()[SourceLabel] {
		return Owner{}, false
	}
	return Owner{Namespace: namespace, Source: source}, true
}

// Owns reports whether the CRD carries this owner's marks.
func (o Owner) Owns(crd metav1.Object) bool {
	owner, ok := OwnerOf(crd)
	return ok && owner == o
}
