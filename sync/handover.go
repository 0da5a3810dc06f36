package sync

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
)

func (r *run) helmStillOwns(crd metav1.Object) []report.Finding {
	return check.HelmStillOwns(crd)
}
