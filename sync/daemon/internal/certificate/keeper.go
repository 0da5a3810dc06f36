// Package certificate issues and renews the certificate of the admission webhooks.
//
// The replicas share it through a Secret, and need no leader. A new certificate joins the old one in the
// caBundle, is served a little later, and is alone there much later. So the API server trusts every replica throughout.
package certificate

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/crdsync/crdsync/inventory"
)

// Both count from when a replica first saw the new certificate in the caBundle.
const (
	// serveAfter gives every API server the time to read the caBundle.
	serveAfter = time.Minute
	// distrustAfter gives every replica the time to stop serving the old certificate.
	distrustAfter = time.Hour
)

// Keeper is one replica's part. It is for one goroutine.
type Keeper struct {
	Secrets corev1client.SecretsGetter
	// Secret has to exist, since a right to create Secrets cannot be limited to a name.
	Secret types.NamespacedName

	Configurations admissionclient.ValidatingWebhookConfigurationInterface
	// Configuration names the hosts, and gets the caBundle.
	Configuration string

	// Dir gets the tls.crt and tls.key to serve.
	Dir string
	Log *zap.Logger

	served, published *pair
	publishedAt       time.Time
}

// Reconcile brings the Secret, the caBundle and the folder to where they should be now.
func (k *Keeper) Reconcile(ctx context.Context, now time.Time) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error { return k.reconcile(ctx, now) })
}

func (k *Keeper) reconcile(ctx context.Context, now time.Time) error {
	// In this order, the caBundle has no certificate that is newer than the Secret's.
	webhooks, err := k.readConfiguration(ctx)
	if err != nil {
		return err
	}
	hosts, trusted := webhooks.hosts(), webhooks.trusted(now)
	current, err := k.current(ctx, hosts, now)
	if err != nil {
		return err
	}

	isPublished := slices.ContainsFunc(trusted, current.Equal)
	if !isPublished || k.published == nil || !k.published.Equal(current.Certificate) {
		k.published, k.publishedAt = current, now
	}
	age := now.Sub(k.publishedAt)
	switch {
	case !isPublished:
		trusted = append(trusted, current.Certificate)
	case age >= distrustAfter:
		trusted = []*x509.Certificate{current.Certificate}
	}

	stillWorks := k.served != nil && k.served.isGood(hosts, now) && slices.ContainsFunc(trusted, k.served.Equal)
	if !stillWorks || age >= serveAfter && !k.served.Equal(current.Certificate) {
		if err := current.writeTo(k.Dir); err != nil {
			return fmt.Errorf("%w; --admission-certs has to be a folder that crdsync can write to", err)
		}
		k.served = current
	}
	return k.publish(ctx, webhooks, trusted)
}

// current returns the Secret's certificate, after replacing one that is missing, for other hosts, or due.
func (k *Keeper) current(ctx context.Context, hosts []string, now time.Time) (*pair, error) {
	secrets := k.Secrets.Secrets(k.Secret.Namespace)
	secret, err := secrets.Get(ctx, k.Secret.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the Secret %s: %w; it has to exist, and may be empty, as the chart makes it", k.Secret, err)
	}
	if stored, err := parse(secret.Data); err == nil && stored.isGood(hosts, now.Add(renewBefore)) {
		return stored, nil
	}
	issued, err := issue(hosts, now)
	if err != nil {
		return nil, fmt.Errorf("issuing a certificate for %q: %w", hosts, err)
	}
	secret.Data = issued.files
	if _, err := secrets.Update(ctx, secret, metav1.UpdateOptions{FieldManager: inventory.FieldManager}); err != nil {
		return nil, fmt.Errorf("storing a certificate in the Secret %s: %w", k.Secret, err)
	}
	k.Log.Info("issued a certificate", zap.Strings("hosts", hosts), zap.Time("expires", issued.NotAfter))
	return issued, nil
}
