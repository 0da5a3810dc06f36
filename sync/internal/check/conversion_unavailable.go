package check

import (
	"context"
	"fmt"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/conversion"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

func conversionUnavailable(ctx context.Context, c *Change) ([]report.Finding, error) {
	if !c.SpecChanges {
		return nil, nil
	}
	converting := c.Next
	if c.Route().ConvertsFirst {
		converting = c.Live
	}
	if !crdspec.HasWebhook(converting) || len(converting.Spec.Versions) == 1 && !c.trims() {
		return nil, nil
	}
	if is := conversion.AddressOf(converting); is != conversion.AddressOf(c.Live) {
		return c.checkNewWebhook(ctx, is)
	}
	if c.Conversion.Err != nil {
		return c.cannotList(c.Conversion.Err), nil
	}
	if c.Conversion.Version == "" {
		return nil, nil
	}
	findings := c.allowable(report.ConversionUnavailable,
		fmt.Sprintf("Objects exist, and reading them as %s fails: %s", c.Conversion.Version, c.Conversion.Reason),
		c.withoutWebhook("Bring the webhook up"))
	if c.Conversion.TimedOut && Blocks(findings) {
		c.result = &scan.Result{} // A list would hang too.
	}
	return findings, nil
}

func (c *Change) checkNewWebhook(ctx context.Context, address conversion.Address) ([]report.Finding, error) {
	service := address.Service
	if service.Name == "" {
		return c.untriedURL(ctx), nil
	}
	// A read that fails in the live webhook had an object to convert.
	if c.Conversion.Version == "" {
		version := scan.ReadableVersion(c.Live)
		if version == "" {
			return c.cannotList(scan.ErrNothingServed), nil
		}
		switch object, err := c.Client.FirstObject(ctx, crdspec.GroupResource(c.Live.Name).WithVersion(version)); {
		case cluster.IsConversionFailure(err):
		case err != nil:
			return c.cannotList(err), nil
		case object == nil:
			return nil, nil
		}
	}
	ready, err := c.Client.HasReadyEndpoint(ctx, service.Namespace, service.Name)
	switch {
	case cluster.IsUnauthorized(err):
		return c.cannotCheck(fmt.Sprintf("The endpoints of the webhook's Service %s cannot be checked: %s",
			service, cluster.Explain(err, "list", discoveryv1.Resource("endpointslices"))), err), nil
	case err != nil:
		return nil, fmt.Errorf("listing the endpoints of the Service %s: %w", service, err)
	case ready:
		return nil, nil
	}
	return c.allowable(report.ConversionUnavailable,
		fmt.Sprintf("Objects exist, and would be converted by the Service %s, which has no ready endpoint", service),
		c.withoutWebhook("Deploy it first")), nil
}

// untriedURL informs, because only the API server can tell whether a URL answers, and only once the CRD has it.
func (c *Change) untriedURL(ctx context.Context) []report.Finding {
	if objects := c.objects(ctx); objects.Listed && objects.Err == nil && objects.Of(scan.Exists).Count == 0 {
		return nil
	}
	return c.found(report.BreakingChange,
		"The conversion webhook is at a new URL, which cannot be tried before the CRD is written. "+
			"Unless it answers, reads and writes that need a conversion fail, so see that it runs first.")
}

// withoutWebhook returns the ways out of ConversionUnavailable.
func (c *Change) withoutWebhook(remedy string) string {
	if c.trims() {
		return remedy + ", since a migration without it stops halfway and can leave the objects unwritable. " +
			"Only if the webhook will answer under the new CRD, go on with " + c.allowing(report.ConversionUnavailable)
	}
	return remedy + ", or go on with " + c.allowing(report.ConversionUnavailable)
}
