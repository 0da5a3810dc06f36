package check

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/report"
)

// HelmStillOwns looks at metadata alone, so that it also runs on a CRD that does not change.
// unkept is what the CRD's release would delete, and holds back the steps of the handover.
func HelmStillOwns(crd metav1.Object, unkept marks.Unkept) []report.Finding {
	const claim = "The Helm release %s claims the CRD. While helm get manifest shows it, an upgrade can revert it, " +
		"and helm uninstall would delete it with its objects. "
	name, release := crd.GetName(), marks.HelmRelease(crd)
	switch {
	case release == "":
		return nil
	case len(unkept.CRDs) > 0:
		return []report.Finding{Finding(report.HelmStillOwns, name, claim+"%s", release, unkept.Advice(name))}
	}
	return []report.Finding{Finding(report.HelmStillOwns, name,
		claim+"Once this source is Ready, upgrade the release with its CRDs switched off and its other values as they are, if that is still to do. "+
			"Only once the manifest shows no CRD, remove its claim: kubectl annotate crd %s %s- %s-",
		release, name, marks.HelmReleaseName, marks.HelmReleaseNamespace)}
}
