package e2e

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/test/harness"
)

func webhookAt(url string, ca []byte) *apiextensionsv1.CustomResourceConversion {
	return &apiextensionsv1.CustomResourceConversion{Strategy: "Webhook", Webhook: &apiextensionsv1.WebhookConversion{
		ConversionReviewVersions: []string{"v1"},
		ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: &url, CABundle: ca},
	}}
}

// serveTLS returns the URL of a handler, and the certificate to trust it by.
func serveTLS(tb testing.TB, handler http.HandlerFunc) (url string, ca []byte) {
	s := httptest.NewTLSServer(handler)
	tb.Cleanup(s.Close)
	return s.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})
}

func newCA(tb testing.TB) []byte {
	_, ca := serveTLS(tb, http.NotFound)
	return ca
}

// renamingWebhook converts between spec.size in v1 and spec.length in v2.
type renamingWebhook struct {
	conversion *apiextensionsv1.CustomResourceConversion
	down       atomic.Bool
}

func newRenamingWebhook(tb testing.TB) *renamingWebhook {
	hook := &renamingWebhook{}
	hook.conversion = webhookAt(serveTLS(tb, func(w http.ResponseWriter, r *http.Request) {
		var review apiextensionsv1.ConversionReview
		if hook.down.Load() || json.NewDecoder(r.Body).Decode(&review) != nil {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
		from, to := "size", "length"
		if strings.HasSuffix(review.Request.DesiredAPIVersion, "/v1") {
			from, to = to, from
		}
		for _, raw := range review.Request.Objects {
			object := &unstructured.Unstructured{}
			if err := object.UnmarshalJSON(raw.Raw); err != nil {
				tb.Error(err)
			}
			if spec, ok := object.Object["spec"].(map[string]any); ok && spec[from] != nil {
				spec[to] = spec[from]
				delete(spec, from)
			}
			object.SetAPIVersion(review.Request.DesiredAPIVersion)
			raw.Raw, raw.Object = nil, object
			review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, raw)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}))
	return hook
}

// admit puts an admission webhook before updates in the test's group. It
// returns once the webhook has seen probe, which has to cause such an update.
func admit(e *harness.Env, probe func(), refusal func(*admissionv1.AdmissionRequest) string) {
	var seen atomic.Bool
	url, ca := serveTLS(e, func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			return
		}
		seen.Store(true)
		message := ""
		if review.Request.UserInfo.Username == e.User {
			message = refusal(review.Request)
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: message == "", Result: &metav1.Status{Message: message}}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	})
	e.Create("test", fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s}, webhooks: [{
    name: gate.%[1]s, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s},
    rules: [{apiGroups: [%[1]s], apiVersions: ["*"], resources: ["*"], operations: [UPDATE]}]}]}`, e.Group, url, base64.StdEncoding.EncodeToString(ca)))
	e.Eventually("the admission webhook is called", func() bool { probe(); return seen.Load() })
}
