package check

import (
	"context"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

func unverifiable(ctx context.Context, c *Change) ([]report.Finding, error) {
	if err := c.objects(ctx).Err; err != nil {
		return c.cannotList(err), nil
	}
	return nil, nil
}

// cannotList reports a failed list, once however many checks meet it.
func (c *Change) cannotList(err error) []report.Finding {
	if c.listFailed {
		return nil
	}
	c.listFailed = true
	reason := "The change has to be checked against the live objects, and they cannot be listed: " +
		cluster.Explain(err, "list", crdspec.GroupResource(c.Live.Name))
	if c.trims() {
		return c.found(report.Unverifiable,
			"%s. No setting lifts this, because objects may still be stored as %s.", reason, prose.List(c.Route().Stranded, 5))
	}
	return c.allowable(report.Unverifiable, reason, "Or go on unchecked with "+c.allowing(report.Unverifiable))
}
