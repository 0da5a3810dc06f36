package check

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/merge"
)

// KustomizationWrites finds a Flux Kustomization that would put its own copy of a CRD back.
// live and next are the CRD before and after crdsync's write. Flux leaves its labels on a
// CRD that has left a Kustomization, so only a mark that stops Flux ends the finding.
func KustomizationWrites(live, next metav1.Object) []report.Finding {
	kustomization := marks.Kustomization(live)
	if kustomization == "" || marks.SkippedByKustomizations(next) || merge.OnlyWeSet(live, marks.KustomizationName) {
		return nil
	}
	return []report.Finding{Finding(report.NeighbourWrites, live.GetName(),
		"The Flux Kustomization %s has applied the CRD. If it still holds the CRD, it puts its own copy back, without crdsync's checks. "+
			"Once this source is Ready, stop Flux from applying or deleting the CRD: kubectl annotate --overwrite crd %s %s",
		kustomization, live.GetName(), marks.SkipInKustomizations)}
}

// ApplicationWrites finds that Argo CD has applied a CRD. Nothing on a CRD stops Argo CD,
// or shows that the CRD has left its Application, so the user has to say when it did.
func ApplicationWrites(live, next metav1.Object) []report.Finding {
	applied, ok := merge.AppliedByArgoCD(live)
	if !ok || marks.LeftArgoCDSince(next, applied) {
		return nil
	}
	return []report.Finding{Finding(report.NeighbourWrites, live.GetName(),
		"Argo CD has applied the CRD. If an Application still holds the CRD, a sync puts its own copy back, without crdsync's checks. "+
			"Once this source is Ready, and each of that Application's CRDs has the annotation %s, take the CRDs out of the Application. "+
			"Then record that you did: kubectl annotate --overwrite crd %s %s=$(date -u +%%FT%%TZ)",
		marks.KeepFromArgoCD, live.GetName(), marks.LeftArgoCD)}
}
