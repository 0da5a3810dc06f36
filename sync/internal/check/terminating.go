package check

import (
	"context"

	"github.com/crdsync/crdsync/report"
)

func terminating(_ context.Context, c *Change) ([]report.Finding, error) {
	if c.Live == nil || c.Live.DeletionTimestamp == nil {
		return nil, nil
	}
	return c.found(report.Terminating,
		"The CRD is being deleted, with all its objects, and that cannot be cancelled. Wait until it is gone, and sync again. "+
			"If it stays, look for objects with finalizers: kubectl get %s -A", c.Live.Name), nil
}
