package marks

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/prose"
)

// The annotations that stop a neighbour from deleting a CRD, as kubectl annotate takes them.
const (
	KeepFromHelm   = helmPolicy + "=keep"
	KeepFromArgoCD = argoOptions + "=Prune=false,Delete=false"
)

// KeptByHelm reports whether an upgrade leaves the CRD in the cluster when it
// leaves the release. Helm takes no other spelling there.
func KeptByHelm(crd metav1.Object) bool {
	return crd.GetAnnotations()[helmPolicy] == "keep"
}

// Unkept is the CRDs that a neighbour deletes once they leave its release.
type Unkept struct {
	// CRDs are valid names of objects, and so need no quotes in a shell.
	CRDs []string
	// Annotation is the one that protects them.
	Annotation string
	// ListedAt is the CRD whose finding names them all, however many they are.
	ListedAt string
}

// A longer list is given once, or a report would grow with the square of its CRDs.
const longestRepeatedList = 20

// Advice returns, for the finding on a CRD, what is at stake and the step that protects it.
func (u Unkept) Advice(crd string) string {
	stake := fmt.Sprintf("Taking the CRDs out of it would delete %s that this source does not protect, objects included.", prose.Count(len(u.CRDs), "CRD"))
	if len(u.CRDs) > longestRepeatedList && u.ListedAt != "" && crd != u.ListedAt {
		return fmt.Sprintf("%s Before anything else, run the command in the finding on %s.", stake, u.ListedAt)
	}
	return fmt.Sprintf("%s Before anything else, run: kubectl annotate --overwrite crd %s %s", stake, strings.Join(u.CRDs, " "), u.Annotation)
}
