// Package probe finds out whether the API server can reach the admission webhooks. A webhook that
// fails open says nothing when it cannot, so the chart has one more, which only this probe sets off.
package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	// answer comes back as a warning. Without it, an admitted request may be one that no webhook saw.
	answer = "crdsync answered"
	// Each further warning that begins with this names something that admission does not protect.
	gapPrefix     = "crdsync: "
	longestReview = 1 << 20
)

var errNotAsked = errors.New("no webhook was asked, so the ValidatingWebhookConfiguration is gone or was changed; upgrade crdsync's chart to put it back")

// Send has the API server call the Handler of any replica, by the dry run of a create. It returns the gaps that
// the replica knows of, or why it was not called. The client is one for the core API group.
func Send(ctx context.Context, core rest.Interface, namespace string) (gaps []string, _ error) {
	probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "crdsync.probe", Labels: map[string]string{"crdsync.dev/probe": "admission"}}}
	result := core.Post().Namespace(namespace).Resource("configmaps").Param("dryRun", metav1.DryRunAll).
		WarningHandler(rest.NoWarnings{}).Body(probe).Do(ctx)
	isAnswered := false
	for _, warning := range result.Warnings() {
		isAnswered = isAnswered || warning.Text == answer
		if gap, ok := strings.CutPrefix(warning.Text, gapPrefix); ok {
			gaps = append(gaps, gap)
		}
	}
	if isAnswered {
		return gaps, nil // Even if another webhook, or a quota, refused the ConfigMap.
	}
	return nil, cmp.Or(result.Error(), errNotAsked)
}

// Handler admits the probe. gaps returns a sentence for each thing that admission does not protect.
func Handler(gaps func() []string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, longestReview)).Decode(&review); err != nil || review.Request == nil {
			http.Error(w, "send an AdmissionReview with a request", http.StatusBadRequest)
			return
		}
		warnings := []string{answer}
		for _, gap := range gaps() {
			warnings = append(warnings, gapPrefix+gap)
		}
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, Warnings: warnings}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review) // The API server reports an answer that it did not get.
	}
}
