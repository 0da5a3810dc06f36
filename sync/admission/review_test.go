package admission

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/config"
)

const secret = "hunter2"

func recordReview(status string, unpacked []byte) string {
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = zipped.Write(unpacked)
	_ = zipped.Close()
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf(`{"request":{"uid":"1","operation":"CREATE","object":{"metadata":{"namespace":"shop","labels":{"name":"widgets","status":%q}},"type":"helm.sh/release.v1","data":{"release":%q}}}}`,
		status, encode([]byte(encode(packed.Bytes()))))
}

// No API server sends most of these, and none of them needs one.
func TestReviewsThatCannotBeJudged(t *testing.T) {
	absent := httptest.NewServer(http.NotFoundHandler())
	defer absent.Close()
	cfg := config.Default()
	cfg.Sources = []config.Source{{Name: "widgets", ReleaseNamespace: "shop", Hold: true}}
	handler, err := NewHandler(t.Context(), &rest.Config{Host: absent.URL}, Options{Config: func() *config.Config { return cfg }})
	if err != nil {
		t.Fatal(err)
	}
	const admitted = "admitted"
	for name, c := range map[string]struct{ path, body, want string }{
		"an empty body":                 {"/crds", "", "not an AdmissionReview"},
		"no request":                    {"/crds", `{"kind":"AdmissionReview"}`, "not an AdmissionReview"},
		"a request without objects":     {"/crds", `{"request":{"uid":"1"}}`, admitted},
		"an Application without any":    {"/applications", `{"request":{"uid":"1","operation":"UPDATE"}}`, admitted},
		"another kind of object":        {"/helm-releases", `{"request":{"uid":"1","object":{"data":"` + secret + `"}}}`, "check the webhook's rules"},
		"a review past the limit":       {"/crds", `{"request":{"uid":"1","name":"` + strings.Repeat("x", int(largestReview)) + `"}}`, "larger than 16 MiB"},
		"a record that is no JSON":      {"/helm-releases", recordReview("pending-upgrade", []byte(secret)), "not a record of Helm"},
		"a record past the limit":       {"/helm-releases", recordReview("pending-install", bytes.Repeat([]byte(" "), 65<<20)), "more than 64 MiB"},
		"a rollback, whatever it holds": {"/helm-releases", recordReview("pending-rollback", []byte(secret)), admitted},
		"a name that steers a terminal": {"/helm-releases", strings.Replace(recordReview("pending-upgrade", nil), "widgets", `\u001b[2J`, 1), `shop/\x1b[2J`},
	} {
		t.Run(name, func(t *testing.T) {
			answer := httptest.NewRecorder()
			handler.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, c.path, strings.NewReader(c.body)))
			got := answer.Body.String()
			// A refusal has to be a review with the UID, since the server lets any other failure of /crds through.
			var review admissionv1.AdmissionReview
			if json.Unmarshal(answer.Body.Bytes(), &review) == nil && review.Response.UID == "1" {
				if got = admitted; !review.Response.Allowed {
					got = review.Response.Result.Message
				}
			}
			if !strings.Contains(got, c.want) || strings.Contains(got, secret) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
