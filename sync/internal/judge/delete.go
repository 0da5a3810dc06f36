package judge

import (
	"context"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// Delete judges the delete of a CRD, which deletes every object of its kind.
func (j *Judge) Delete(live *crdspec.CRD) Await {
	v := Verdict{CRD: live.Name, Waiver: marks.AllowDelete + "=true"}
	neverServed := !apihelpers.IsCRDConditionTrue(live, apiextensionsv1.Established)
	if hasConsent(live) || live.DeletionTimestamp != nil || neverServed {
		return settled(v)
	}
	resource := crdspec.GroupResource(live.Name).WithVersion(scan.ReadableVersion(live))
	if resource.Version == "" {
		return settled(unlisted(v, scan.ErrNothingServed))
	}
	uid, isManaged := live.UID, live.Labels[inventory.SourceLabel] != ""
	return func(ctx context.Context) Verdict {
		object, err := j.client.FirstObject(ctx, resource)
		switch {
		// No finding warns that a held release would delete its CRD, since this is what stops that.
		case err != nil && isManaged:
			return mayHaveObjects(v, err)
		case err != nil:
			return unlisted(v, err)
		case object != nil:
			v.Findings = []report.Finding{check.Finding(report.DataLoss, v.CRD,
				"Deleting the CRD would delete every object of its kind, such as %s. Move or delete them first (kubectl get %s -A).", cluster.ObjectName(object), v.CRD)}
		}
		return j.confirmed(ctx, uid, v)
	}
}

// hasConsent does not count crdsync's own annotation, which is for a CRD that was unused at the time.
func hasConsent(crd *crdspec.CRD) bool {
	value, annotated := crd.Annotations[marks.AllowDelete]
	return annotated && value != marks.Pruning && !strings.EqualFold(value, "false")
}
