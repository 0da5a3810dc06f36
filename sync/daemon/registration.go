package daemon

import (
	"context"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/cert"

	"github.com/crdsync/crdsync/internal/probe"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/daemon/internal/certificate"
)

const (
	// The pause between two rounds doubles from the first to the second, and starts again when something changes.
	shortestPause, longestPause = time.Second, time.Minute
	roundTimeout                = 30 * time.Second
	// A Service takes a while to lead to a new Pod, so a daemon that was never reached gets more tries.
	triesAtStart, triesLater = 6, 2
)

// registration keeps the API server able to call the admission webhooks, and says when it cannot. Every replica runs it.
type registration struct {
	daemon        *daemon
	client        *admissionclient.AdmissionregistrationV1Client
	authorization *authorizationclient.AuthorizationV1Client
	// keeper is nil if the certificate is the user's own.
	keeper         *certificate.Keeper
	hasCertificate atomic.Bool
	lastError      string

	reachable prometheus.Gauge
	// failures counts the probes that failed in a row, which are announced once they are as many as tries.
	failures, tries int

	// unselected has the held releases that have been warned of.
	unselected      sets.Set[source.HelmRelease]
	unselectedCount prometheus.Gauge

	// unreadable has the API groups whose objects may not be listed, and announced those that have been warned of.
	unreadable atomic.Pointer[sets.Set[string]]
	announced  sets.Set[string]
}

func newRegistration(d *daemon) (*registration, error) {
	client, err := admissionclient.NewForConfig(d.restConfig)
	if err != nil {
		return nil, err
	}
	r := &registration{daemon: d, client: client, tries: triesAtStart, reachable: prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "crdsync_admission_reachable", Help: "1 if the API server reached a replica when this one last had it try.",
	})}
	r.unselectedCount = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "crdsync_admission_unselected_releases", Help: "The held HelmReleases whose records the webhook configuration does not select.",
	})
	unreadableCount := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "crdsync_admission_unreadable_groups", Help: "The API groups with a CRD whose objects admission may not list.",
	}, func() float64 { return float64(r.unreadableGroups().Len()) })
	if r.authorization, err = authorizationclient.NewForConfig(d.restConfig); err != nil {
		return nil, err
	}
	if d.AdmissionSecret.Name != "" {
		r.keeper = &certificate.Keeper{
			Secrets: d.core, Secret: d.AdmissionSecret, Configurations: client.ValidatingWebhookConfigurations(), Configuration: d.AdmissionConfiguration,
			Dir: d.AdmissionCerts, Log: d.Log,
		}
	}
	d.metrics.registry.MustRegister(r.reachable, r.unselectedCount, unreadableCount, prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "crdsync_admission_certificate_expiry_timestamp_seconds", Help: "When the certificate that this replica serves expires, or 0 without one.",
	}, r.expiry))
	return r, nil
}

func (r *registration) awaitsCertificate() bool {
	return r != nil && r.keeper != nil && !r.hasCertificate.Load()
}

func (r *registration) expiry() float64 {
	chain, err := cert.CertsFromFile(filepath.Join(r.daemon.AdmissionCerts, corev1.TLSCertKey))
	if err != nil {
		return 0
	}
	return float64(chain[0].NotAfter.Unix())
}

func (r *registration) run(ctx context.Context) {
	changed := make(chan struct{}, 1)
	var watching sync.WaitGroup
	defer watching.Wait()
	if r.keeper != nil {
		watching.Go(func() { r.watch(ctx, func() { signalOnce(changed) }) })
	}
	for pause := shortestPause; ; {
		wasFailing := r.failures > 0
		r.keepCertificate(ctx)
		r.warnOfUnselected(ctx)
		r.warnOfUnreadable(ctx)
		if r.probe(ctx); wasFailing != (r.failures > 0) {
			pause = shortestPause
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
			pause = shortestPause
		case <-time.After(pause):
			pause = min(2*pause, longestPause)
		}
	}
}

// watch is there because an upgrade can add a webhook that has no caBundle, and that fails closed.
func (r *registration) watch(ctx context.Context, changed func()) {
	byName := fields.OneTermEqualSelector("metadata.name", r.daemon.AdmissionConfiguration)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(r.client.RESTClient(), "validatingwebhookconfigurations", "", byName),
		ObjectType:    &admissionv1.ValidatingWebhookConfiguration{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { changed() }, UpdateFunc: func(_, _ any) { changed() }, DeleteFunc: func(any) { changed() },
		},
	})
	informer.RunWithContext(ctx)
}

func (r *registration) keepCertificate(ctx context.Context) {
	if r.keeper == nil {
		return
	}
	round, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	switch err := r.keeper.Reconcile(round, time.Now()); {
	case err == nil:
		r.lastError = ""
		r.hasCertificate.Store(true)
	case ctx.Err() == nil && err.Error() != r.lastError:
		r.lastError = err.Error()
		r.daemon.Log.Error("the certificate cannot be kept up to date", zap.Error(err))
	}
}

func (r *registration) probe(ctx context.Context) {
	d := r.daemon
	round, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	_, err := probe.Send(round, d.core.RESTClient(), d.namespace)
	if ctx.Err() != nil {
		return
	}
	r.reachable.Set(oneIf(err == nil))
	about := d.namespaceReference()
	if err != nil {
		if r.failures++; r.failures == r.tries {
			d.Log.Error("the API server cannot reach admission", zap.Error(err))
			d.event(about, corev1.EventTypeWarning, "Unreachable", "The API server cannot reach crdsync's admission webhooks: "+err.Error())
		}
		return
	}
	if r.failures >= r.tries {
		d.Log.Info("the API server reaches admission again")
		d.event(about, corev1.EventTypeNormal, "Reachable", "The API server reaches crdsync's admission webhooks again")
	}
	r.failures, r.tries = 0, triesLater
}
