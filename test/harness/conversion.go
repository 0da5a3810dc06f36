package harness

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"path"
	"sync/atomic"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// WebhookAt returns the conversion of a CRD whose webhook is at a URL.
func WebhookAt(url string, ca []byte) *apiextensionsv1.CustomResourceConversion {
	return &apiextensionsv1.CustomResourceConversion{Strategy: "Webhook", Webhook: &apiextensionsv1.WebhookConversion{
		ConversionReviewVersions: []string{"v1"},
		ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: &url, CABundle: ca},
	}}
}

// ServeTLS returns the URL of a handler, and the certificate to trust it by.
func ServeTLS(tb testing.TB, handler http.HandlerFunc) (url string, ca []byte) {
	s := httptest.NewTLSServer(handler)
	tb.Cleanup(s.Close)
	return s.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})
}

// Converter is a running conversion webhook.
type Converter struct {
	Conversion *apiextensionsv1.CustomResourceConversion
	// While Down it answers 503, and while Hung not at all.
	Down, Hung atomic.Bool
}

// NewConverter serves a webhook that has convert turn each object's spec into that of a version.
func NewConverter(tb testing.TB, convert func(spec map[string]any, version string) error) *Converter {
	c := &Converter{}
	c.Conversion = WebhookAt(ServeTLS(tb, func(w http.ResponseWriter, r *http.Request) {
		var review apiextensionsv1.ConversionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil || c.Down.Load() {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		if c.Hung.Load() {
			select {
			case <-r.Context().Done():
			case <-tb.Context().Done():
			}
			return
		}
		review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
		for _, raw := range review.Request.Objects {
			object := &unstructured.Unstructured{}
			err := object.UnmarshalJSON(raw.Raw)
			if spec, ok := object.Object["spec"].(map[string]any); ok {
				err = convert(spec, path.Base(review.Request.DesiredAPIVersion))
			}
			if err != nil {
				review.Response.Result = metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
			}
			object.SetAPIVersion(review.Request.DesiredAPIVersion)
			review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: object})
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}))
	return c
}

// Rename moves a field's value, if it has one.
func Rename(fields map[string]any, from, to string) {
	if value, ok := fields[from]; ok {
		delete(fields, from)
		fields[to] = value
	}
}
