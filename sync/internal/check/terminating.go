package check

import (
	"context"

	"github.com/crdsync/crdsync/report"
)

func terminating(_ context.Context, c *Change) ([]report.Finding, error) {
	if c.Live == nil || c.Live.DeletionTimestamp == nil {
		return nil, nil
	}
	return c.found(report.Terminating, "%s", beingDeleted(c.Live.Name)), nil
}

func beingDeleted(crd string) string {
	return "The CRD is being deleted, with all its objects, and that cannot be cancelled. It can be installed again once it is gone. " +
		"Finalizers may still hold some objects. If the delete was a mistake, stop their operator, and save them at once: kubectl get " + crd + " -A -o yaml"
}
