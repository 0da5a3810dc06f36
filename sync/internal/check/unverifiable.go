package check

import (
	"context"
	"fmt"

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
	if c.Review != nil && cluster.IsConversionFailure(err) && c.Found().SawAsStored(c.Live) {
		return c.allowable(report.ConversionUnavailable, fmt.Sprintf("The objects could not be checked as %s: %s",
			c.Found().FailedVersion, cluster.Explain(err, "list", crdspec.GroupResource(c.Live.Name))), "")
	}
	if c.trims() {
		return c.found(report.Unverifiable,
			"%s. No setting lifts this, because objects may still be stored as %s.", reason, prose.List(c.Route().Stranded, 5))
	}
	return c.cannotCheck(reason, err)
}

// cannotCheck blocks. But admission judges every CRD of the cluster, and must not stop those that crdsync has no rights for.
func (c *Change) cannotCheck(reason string, err error) []report.Finding {
	if c.Review != nil && cluster.IsUnauthorized(err) {
		c.Review.Unchecked = true
		return Accepted(report.Unverifiable, c.Next.Name, reason+". It is let through unchecked.")
	}
	return c.allowable(report.Unverifiable, reason, "Or go on unchecked with "+c.allowing(report.Unverifiable))
}
