package check

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/report"
)

// HelmStillOwns looks at metadata alone, so that it also runs on a CRD that does not change.
func HelmStillOwns(crd metav1.Object) []report.Finding {
	release := marks.HelmRelease(crd)
	if release == "" {
		return nil
	}
	return []report.Finding{Finding(report.HelmStillOwns, crd.GetName(),
		"The Helm release %s can still revert the CRD, and helm uninstall would delete it with its objects. "+
			"First upgrade the release with its CRDs switched off. Only once helm get manifest shows none, remove its claim: kubectl annotate crd %s %s- %s-",
		release, crd.GetName(), marks.HelmReleaseName, marks.HelmReleaseNamespace)}
}
