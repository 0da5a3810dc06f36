// Package conversion tries a CRD's conversion webhook, by reading an object
// through each served version. The CRD's conditions say nothing about that.
package conversion

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// The server itself waits 30 s for a webhook.
const readTimeout = 10 * time.Second

// Address is where a webhook is: at a URL, or behind a Service.
type Address struct {
	URL     string
	Service types.NamespacedName
}

// AddressOf returns the zero Address for a CRD without a webhook.
func AddressOf(crd *crdspec.CRD) Address {
	if !crdspec.HasWebhook(crd) || crd.Spec.Conversion.Webhook == nil || crd.Spec.Conversion.Webhook.ClientConfig == nil {
		return Address{}
	}
	client := crd.Spec.Conversion.Webhook.ClientConfig
	if client.Service != nil {
		return Address{Service: types.NamespacedName{Namespace: client.Service.Namespace, Name: client.Service.Name}}
	}
	return Address{URL: ptr.Deref(client.URL, "")}
}

// Outcome is what came of trying a webhook.
type Outcome struct {
	// Version is the first that could not be read, and Reason says why.
	Version, Reason string
	// TimedOut is true if the read was given up on.
	TimedOut bool
	// Err is a failure that says nothing about the webhook, such as a missing right.
	Err error
	// MissingService is set if the webhook's Service does not exist.
	MissingService types.NamespacedName
}

// SaysTheSame reports whether two outcomes agree about the webhook.
func (o Outcome) SaysTheSame(other Outcome) bool {
	return o.Version == other.Version && o.Reason == other.Reason && o.MissingService == other.MissingService
}

// webhook is what it takes to try a CRD's conversion.
type webhook struct {
	resource schema.GroupResource
	address  Address
	served   []string
}

// webhookOf returns nil for a CRD whose objects are never converted by a webhook.
func webhookOf(crd *crdspec.CRD) *webhook {
	if crd == nil || !crdspec.HasWebhook(crd) || len(crd.Spec.Versions) == 1 {
		return nil
	}
	return &webhook{resource: crdspec.GroupResource(crd.Name), address: AddressOf(crd), served: crdspec.Served(crd)}
}

func (w *webhook) try(ctx context.Context, client *cluster.Client) (outcome Outcome) {
	if service := w.address.Service; service.Name != "" && client.LacksService(ctx, service.Namespace, service.Name) {
		outcome.MissingService = service
	}
	for _, version := range w.served {
		err := read(ctx, client, w.resource.WithVersion(version))
		if cluster.IsConversionFailure(err) {
			outcome.Version, outcome.Reason, outcome.TimedOut = version, cluster.Explain(err, "list", w.resource), errors.Is(err, cluster.ErrSlowConversion)
			break
		}
		outcome.Err = cmp.Or(outcome.Err, err)
	}
	return outcome
}

func read(ctx context.Context, client *cluster.Client, resource schema.GroupVersionResource) error {
	ctx, cancel := context.WithTimeoutCause(ctx, readTimeout, cluster.ErrSlowConversion)
	defer cancel()
	object, err := client.FirstObject(ctx, resource)
	if object != nil {
		// The server may answer a list from its cache, and converts for every get.
		if _, err = client.GetObject(ctx, resource, object.GetNamespace(), object.GetName()); apierrors.IsNotFound(err) || cluster.IsUnauthorized(err) {
			return nil
		}
	}
	if err != nil && errors.Is(context.Cause(ctx), cluster.ErrSlowConversion) {
		return cluster.ErrSlowConversion
	}
	return err
}
