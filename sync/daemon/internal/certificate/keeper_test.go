package certificate

import (
	"crypto/tls"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"

	"github.com/crdsync/crdsync/internal/probe"
	"github.com/crdsync/crdsync/test/harness"
)

func TestMain(m *testing.M) {
	harness.Main(m)
}

const day = 24 * time.Hour

// fleet is two replicas, each with a webhook of its own, so that one request reaches both.
type fleet struct {
	*harness.Env
	replicas []*Keeper
	webhooks string
	// now is the replicas' clock. It starts in the past, so that the real server accepts both the old certificate and the new.
	now time.Time
}

func newFleet(t *testing.T) *fleet {
	// These tests take turns. A server that rereads its webhooks for one test may keep another's former caBundle in its cache.
	f := &fleet{Env: harness.Shared(t), now: time.Now().Add(-300 * day)}
	f.Create("helm", "{apiVersion: v1, kind: Secret, metadata: {name: certificate}}")
	for _, name := range []string{"a", "b"} {
		keeper := &Keeper{
			Secrets: f.Core.CoreV1(), Secret: types.NamespacedName{Namespace: f.Namespace, Name: "certificate"},
			Configurations: f.Core.AdmissionregistrationV1().ValidatingWebhookConfigurations(), Configuration: f.Namespace,
			Dir: t.TempDir(), Log: zap.NewNop(),
		}
		server := httptest.NewUnstartedServer(probe.Handler(func() []string { return nil }))
		server.Listener = tls.NewListener(server.Listener, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return served(keeper) }})
		server.Config.SetKeepAlivesEnabled(false) // An open connection would hide a certificate that is not trusted.
		server.Start()
		t.Cleanup(server.Close)
		f.replicas = append(f.replicas, keeper)
		f.webhooks += fmt.Sprintf(`
  - name: %s.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: "https://%s"}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
    objectSelector: {matchLabels: {probe: both}}`, name, server.Listener.Addr(), f.Namespace)
	}
	f.configure(f.webhooks)

	// Replicas start together, and have to settle on one certificate.
	var starting sync.WaitGroup
	for _, replica := range f.replicas {
		starting.Go(func() {
			if err := replica.Reconcile(t.Context(), f.now); err != nil {
				t.Error(err)
			}
		})
	}
	starting.Wait()
	f.want("at the start", 1, f.serial(0), f.serial(0))
	return f
}

func served(k *Keeper) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(filepath.Join(k.Dir, "tls.crt"), filepath.Join(k.Dir, "tls.key"))
	return &pair, err
}

func (f *fleet) configure(webhooks string) {
	f.Apply("helm", "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\nmetadata: {name: "+f.Namespace+"}\nwebhooks:"+webhooks)
}

func (f *fleet) configuration() *admissionv1.ValidatingWebhookConfiguration {
	live, err := f.replicas[0].Configurations.Get(f.Context(), f.Namespace, metav1.GetOptions{})
	f.Must(err)
	return live
}

func (f *fleet) serial(replica int) string {
	pair, err := served(f.replicas[replica])
	f.Must(err)
	return pair.Leaf.SerialNumber.String()
}

// after moves the clock, and has the replicas do a round in turn. The server has to trust both after each.
func (f *fleet) after(d time.Duration, replicas ...int) {
	f.Helper()
	f.now = f.now.Add(d)
	for _, replica := range replicas {
		f.Must(f.replicas[replica].Reconcile(f.Context(), f.now))
		f.Must(f.call())
	}
}

func (f *fleet) call() error {
	f.AwaitWebhooks()
	both := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe", Labels: map[string]string{"probe": "both"}}}
	_, err := f.Core.CoreV1().ConfigMaps(f.Namespace).Create(f.Context(), both, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// want checks how many certificates each webhook trusts, and which one each replica serves.
func (f *fleet) want(when string, trusted int, serials ...string) {
	f.Helper()
	for _, webhook := range f.configuration().Webhooks {
		if bundle, _ := cert.ParseCertsPEM(webhook.ClientConfig.CABundle); len(bundle) != trusted {
			f.Errorf("%s, %s trusts %d certificates, want %d", when, webhook.Name, len(bundle), trusted)
		}
	}
	for replica, want := range serials {
		if got := f.serial(replica); got != want {
			f.Errorf("%s, replica %d serves %s, want %s", when, replica, got, want)
		}
	}
}

func TestTheServerTrustsEveryReplicaThroughoutARenewal(t *testing.T) {
	for name, comeDue := range map[string]func(*fleet){
		"the certificate grows old": func(f *fleet) { f.now = f.now.Add(100 * day) },
		"the Secret is emptied": func(f *fleet) {
			f.Patch("admin", corev1.SchemeGroupVersion.WithResource("secrets"), f.Namespace, "certificate", "data: null")
		},
		"the key is garbled": func(f *fleet) {
			f.Patch("admin", corev1.SchemeGroupVersion.WithResource("secrets"), f.Namespace, "certificate", "stringData: {tls.key: x}")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			old, written := f.serial(0), f.configuration().ResourceVersion
			f.after(199*day, 0, 1)
			if f.want("before it is due", 1, old, old); f.configuration().ResourceVersion != written {
				t.Error("an idle round wrote the configuration")
			}

			comeDue(f)
			f.after(0, 0)
			f.after(serveAfter/2, 0, 1)
			f.want("just after the renewal", 2, old, old)
			f.after(serveAfter/2, 0, 1)
			renewed := f.serial(0)
			if f.want("a little later", 2, renewed, old); renewed == old {
				t.Error("the old certificate is still served")
			}
			f.after(serveAfter, 0, 1)
			f.want("once both have seen it for long enough", 2, renewed, renewed)
			f.after(distrustAfter, 0, 1)
			f.want("much later", 1, renewed, renewed)
		})
	}
}

func TestAWipedCABundleComesBack(t *testing.T) {
	f := newFleet(t)
	first, wiped := f.serial(0), f.configuration()
	for i := range wiped.Webhooks {
		wiped.Webhooks[i].ClientConfig.CABundle = nil
	}
	_, err := f.replicas[0].Configurations.Update(t.Context(), wiped, metav1.UpdateOptions{})
	if f.Must(err); f.call() == nil {
		t.Error("the server trusts the replicas without a caBundle")
	}
	f.after(0, 1)
	f.want("after one round", 1, first, first)
}

func TestACertificateThatCannotWorkIsReplacedAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		spoil   func(*fleet)
		host    string
		trusted int
	}{
		"it has expired": {func(f *fleet) { f.now = f.now.Add(2 * lifetime) }, "127.0.0.1", 1},
		"a webhook has another host": {func(f *fleet) {
			f.configure(f.webhooks + "\n  - {name: c.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: ops, name: crdsync}}}")
		}, "crdsync.ops.svc", 2},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			c.spoil(f)
			f.Must(f.replicas[0].Reconcile(t.Context(), f.now))
			pair, err := served(f.replicas[0])
			if f.Must(err); pair.Leaf.VerifyHostname(c.host) != nil || pair.Leaf.NotAfter.Before(f.now) {
				t.Errorf("serves a certificate for %q until %s", pair.Leaf.DNSNames, pair.Leaf.NotAfter)
			}
			f.want("after one round", c.trusted)
		})
	}
}
