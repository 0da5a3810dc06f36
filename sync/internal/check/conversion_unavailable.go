package check

import (
	"context"
	"fmt"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

func conversionUnavailable(ctx context.Context, c *Change) ([]report.Finding, error) {
	converting := c.Next
	if c.trims() {
		converting = c.Route().Bridge(c.Live, c.Next)
	}
	if c.Live == nil || !c.SpecChanges || !crdspec.HasWebhook(converting) || len(converting.Spec.Versions) == 1 {
		return nil, nil
	}
	resource := crdspec.GroupResource(c.Live.Name)
	readable := scan.ReadableVersions(c.Live)
	if len(readable) == 0 {
		return c.cannotList(scan.ErrNothingServed), nil
	}
	// A list that fails in the webhook had an object to convert.
	exist, err := c.Client.AnyObject(ctx, resource.WithVersion(readable[0]))
	if err != nil && !cluster.IsConversionFailure(err) {
		return c.cannotList(err), nil
	}
	if err == nil && !exist {
		return nil, nil
	}

	was, is := webhookOf(c.Live), webhookOf(converting)
	if was.url != is.url || was.service != is.service {
		return c.checkService(ctx, is.service)
	}
	for _, version := range crdspec.Served(c.Live) {
		if _, err := c.Client.AnyObject(ctx, resource.WithVersion(version)); err != nil {
			return c.found(report.ConversionUnavailable,
				"Objects exist, and listing them as %s fails: %s. Bring the webhook up, or go on with %s.",
				version, cluster.Explain(err, "list", resource), c.allowing(report.ConversionUnavailable)), nil
		}
	}
	return nil, nil
}

func (c *Change) checkService(ctx context.Context, service types.NamespacedName) ([]report.Finding, error) {
	if service.Name == "" {
		return nil, nil // Only the API server can tell whether a URL answers.
	}
	ready, err := c.Client.HasReadyEndpoint(ctx, service.Namespace, service.Name)
	switch {
	case cluster.IsUnauthorized(err):
		return c.found(report.Unverifiable, "The endpoints of the webhook's Service %s cannot be checked: %s. Or go on unchecked with %s.",
			service, cluster.Explain(err, "list", discoveryv1.Resource("endpointslices")), c.allowing(report.Unverifiable)), nil
	case err != nil:
		return nil, fmt.Errorf("listing the endpoints of the Service %s: %w", service, err)
	case ready:
		return nil, nil
	}
	return c.found(report.ConversionUnavailable,
		"Objects exist, and would be converted by the Service %s, which has no ready endpoint. Deploy it first, or go on with %s.",
		service, c.allowing(report.ConversionUnavailable)), nil
}

type webhookAddress struct {
	url     string
	service types.NamespacedName
}

func webhookOf(crd *crdspec.CRD) webhookAddress {
	if !crdspec.HasWebhook(crd) || crd.Spec.Conversion.Webhook == nil || crd.Spec.Conversion.Webhook.ClientConfig == nil {
		return webhookAddress{}
	}
	client := crd.Spec.Conversion.Webhook.ClientConfig
	if client.Service != nil {
		return webhookAddress{service: types.NamespacedName{Namespace: client.Service.Namespace, Name: client.Service.Name}}
	}
	return webhookAddress{url: ptr.Deref(client.URL, "")}
}
