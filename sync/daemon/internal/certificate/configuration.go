package certificate

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"time"

	"go.uber.org/zap"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	admissionapply "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	"k8s.io/client-go/util/cert"

	"github.com/crdsync/crdsync/inventory"
)

type configuration admissionv1.ValidatingWebhookConfiguration

// readConfiguration takes a missing one for an empty one. Deleting it is how admission is switched off, and a Pod has to start then too.
func (k *Keeper) readConfiguration(ctx context.Context) (*configuration, error) {
	live, err := k.Configurations.Get(ctx, k.Configuration, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return &configuration{}, nil
	case err != nil:
		return nil, fmt.Errorf("reading the ValidatingWebhookConfiguration %s: %w", k.Configuration, err)
	}
	return (*configuration)(live), nil
}

// hosts returns the names that the API server looks for in the certificate.
func (c *configuration) hosts() []string {
	hosts := sets.New[string]()
	for _, webhook := range c.Webhooks {
		if service := webhook.ClientConfig.Service; service != nil {
			hosts.Insert(service.Name + "." + service.Namespace + ".svc")
		} else if address, err := url.Parse(*webhook.ClientConfig.URL); err == nil {
			hosts.Insert(address.Hostname())
		}
	}
	return sets.List(hosts)
}

// trusted returns the certificates in any of the caBundles that have not expired.
func (c *configuration) trusted(now time.Time) (all []*x509.Certificate) {
	for _, webhook := range c.Webhooks {
		bundle, _ := cert.ParseCertsPEM(webhook.ClientConfig.CABundle) // A broken one trusts nothing, and is replaced.
		for _, certificate := range bundle {
			if now.Before(certificate.NotAfter) && !slices.ContainsFunc(all, certificate.Equal) {
				all = append(all, certificate)
			}
		}
	}
	return all
}

// publish writes nothing but the caBundles, and only if the configuration is still as it was read.
func (k *Keeper) publish(ctx context.Context, live *configuration, trusted []*x509.Certificate) error {
	bundle, err := cert.EncodeCertificates(trusted...)
	if err != nil {
		return err
	}
	change := admissionapply.ValidatingWebhookConfiguration(live.Name).WithResourceVersion(live.ResourceVersion)
	for _, webhook := range live.Webhooks {
		if !bytes.Equal(webhook.ClientConfig.CABundle, bundle) {
			change.WithWebhooks(admissionapply.ValidatingWebhook().WithName(webhook.Name).WithClientConfig(admissionapply.WebhookClientConfig().WithCABundle(bundle...)))
		}
	}
	if len(change.Webhooks) == 0 {
		return nil
	}
	patch, err := json.Marshal(change)
	if err != nil {
		return err
	}
	if _, err := k.Configurations.Patch(ctx, live.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: inventory.FieldManager}); err != nil {
		return fmt.Errorf("setting the caBundle of the ValidatingWebhookConfiguration %s: %w", live.Name, err)
	}
	k.Log.Info("set the caBundle", zap.String("configuration", live.Name), zap.Int("certificates", len(trusted)))
	return nil
}
