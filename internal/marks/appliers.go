package marks

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// KustomizationName is the label by which a Flux Kustomization names itself on what it applies.
	KustomizationName = "kustomize.toolkit.fluxcd.io/name"
	// SkipInKustomizations is the annotation that stops Flux from applying and pruning, as kubectl annotate takes it.
	SkipInKustomizations = fluxReconcile + "=" + Disabled
	// LeftArgoCD is the annotation in which a user records when a CRD was taken out of its Application.
	LeftArgoCD = "crdsync.dev/left-argo-cd"

	fluxReconcile = "kustomize.toolkit.fluxcd.io/reconcile"
	fluxSSA       = "kustomize.toolkit.fluxcd.io/ssa"
)

// Kustomization returns the NAMESPACE/NAME of the Flux Kustomization that last applied a CRD, or "".
func Kustomization(crd metav1.Object) string {
	for _, claim := range Claims(crd) {
		if claim.Kind == ByFluxKustomization {
			return claim.Name
		}
	}
	return ""
}

// SkippedByKustomizations reports whether a CRD has a mark that stops Flux from applying it again.
// Flux takes each as a label or an annotation, in any letter case.
func SkippedByKustomizations(crd metav1.Object) bool {
	skips := func(marks map[string]string) bool {
		return strings.EqualFold(marks[fluxReconcile], Disabled) ||
			strings.EqualFold(marks[fluxSSA], "Ignore") || strings.EqualFold(marks[fluxSSA], "IfNotPresent")
	}
	return skips(crd.GetLabels()) || skips(crd.GetAnnotations())
}

// LeftArgoCDSince reports whether a CRD is said to have left its Application at that time or later.
func LeftArgoCDSince(crd metav1.Object, since time.Time) bool {
	left, err := time.Parse(time.RFC3339, crd.GetAnnotations()[LeftArgoCD])
	return err == nil && !left.Before(since)
}
