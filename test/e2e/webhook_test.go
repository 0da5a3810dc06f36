package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/test/harness"
)

func newCA(tb testing.TB) []byte {
	_, ca := harness.ServeTLS(tb, http.NotFound)
	return ca
}

// newRenamingWebhook converts between spec.size in v1 and spec.length in every other version.
func newRenamingWebhook(tb testing.TB) *harness.Converter {
	return harness.NewConverter(tb, func(spec map[string]any, version string) error {
		if version == "v1" {
			harness.Rename(spec, "length", "size")
		} else {
			harness.Rename(spec, "size", "length")
		}
		return nil
	})
}

// admit puts an admission webhook before updates in the test's group. It
// returns once the webhook has seen probe, which has to cause such an update.
func admit(e *harness.Env, probe func(), refusal func(*admissionv1.AdmissionRequest) string) {
	var seen atomic.Bool
	url, ca := harness.ServeTLS(e, func(w http.ResponseWriter, r *http.Request) {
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
