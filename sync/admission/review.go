package admission

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/sync/internal/judge"
	"github.com/crdsync/crdsync/sync/internal/limit"
)

const (
	// A decoded CRD takes about ten times its JSON.
	bytesAtOnce = 8 << 20
	// The API server allows a webhook no more than this.
	longestTimeout = 30 * time.Second
)

// outcome is a webhook's answer. The zero value admits.
type outcome struct {
	verdict   Verdict
	subject   string
	inventory corev1.ObjectReference
	message   string
	warnings  []string
}

// decide is the part of a review that may wait. It holds on to little, since any number of requests may be waiting.
type decide func(context.Context) outcome

func admit(context.Context) outcome { return outcome{} }

// unable is the outcome of a review that could not be made. When in doubt, the write waits.
func unable(subject string, err error) outcome {
	return outcome{verdict: Retry, subject: subject, message: fmt.Sprintf("crdsync could not check %s: %v. Try again.", cmp.Or(subject, "the request"), err)}
}

// The server writes the UID first. It is needed also for a review that is not read, since a webhook that fails may fail open.
var requestUID = regexp.MustCompile(`"request"\s*:\s*\{\s*"uid"\s*:\s*"([^"]*)"`)

// serve returns the handler of one webhook, which answers at once when running is done.
func serve[T any](running context.Context, w *webhooks, review func(context.Context, *request[T]) decide) http.HandlerFunc {
	return func(response http.ResponseWriter, r *http.Request) {
		result, began := Result{Webhook: strings.TrimPrefix(r.URL.Path, "/")}, time.Now()
		ctx, cancel := context.WithTimeoutCause(r.Context(), patience(r), errors.New("the time for the request is up"))
		defer cancel()
		defer context.AfterFunc(running, cancel)()
		_ = http.NewResponseController(response).SetReadDeadline(began.Add(longestTimeout)) // Without one, the server's own holds.

		body := bufio.NewReader(r.Body)
		var (
			uid  types.UID
			next decide
			o    outcome
		)
		start, _ := body.Peek(body.Size()) // A short body is all there.
		if match := requestUID.FindSubmatch(start); match != nil {
			uid = types.UID(match[1])
		}
		err := w.withMemory(ctx, r.ContentLength, func() error {
			req, err := decode[T](body)
			if err == nil {
				uid, result.User, result.DryRun, next = req.UID, req.UserInfo.Username, req.DryRun, review(ctx, req)
			}
			return err
		})
		if err == nil {
			err = limit.Recover(func() error { o = next(ctx); return nil })
		}
		if err != nil {
			_, _ = io.Copy(io.Discard, io.LimitReader(body, int64(largestReview))) // The server reads no answer before it has sent it all.
			o = unable("", err)
		}
		if uid == "" {
			http.Error(response, "the body is not an AdmissionReview of admission.k8s.io/v1 with a request", http.StatusBadRequest)
			return
		}
		o = o.under(w.Config().Admission.Mode)
		result.Verdict, result.Subject, result.Inventory, result.Message, result.Took = o.verdict, o.subject, o.inventory, o.message, time.Since(began)
		if w.OnResult != nil {
			w.OnResult(result)
		}
		response.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(response).Encode(o.review(uid)) // The server has then given up.
	}
}

// patience leaves time to answer before the server gives up, which it says in the query.
func patience(r *http.Request) time.Duration {
	timeout, err := time.ParseDuration(r.URL.Query().Get("timeout"))
	if err != nil || timeout <= 0 || timeout > longestTimeout {
		timeout = longestTimeout
	}
	return timeout - min(timeout/2, 2*time.Second)
}

// withMemory runs work once there is room for so many bytes. An unknown size, which is negative, takes all of it.
func (w *webhooks) withMemory(ctx context.Context, bytes int64, work func() error) error {
	if bytes < 0 || bytes > bytesAtOnce {
		bytes = bytesAtOnce
	}
	if w.memory.Acquire(ctx, bytes) != nil {
		return judge.ErrBusy
	}
	defer w.memory.Release(bytes)
	return limit.Recover(work)
}

func (o outcome) refuses() bool { return o.verdict == Refused || o.verdict == Retry }

// under returns the outcome in a mode, with its texts safe to print.
func (o outcome) under(mode config.Mode) outcome {
	o.verdict, o.message = cmp.Or(o.verdict, Admitted), prose.Inert(o.message)
	if o.refuses() && mode == config.Warn {
		o.verdict, o.warnings = Warned, append([]string{"admitted only because admission.mode is warn: " + o.message}, o.warnings...)
	}
	for i, warning := range o.warnings {
		o.warnings[i] = prose.Inert(warning)
	}
	return o
}

func (o outcome) review(uid types.UID) admissionv1.AdmissionReview {
	response := &admissionv1.AdmissionResponse{UID: uid, Allowed: !o.refuses(), Warnings: o.warnings}
	// Never Conflict or Invalid: at those, a client that forces its way deletes the CRD to create it anew.
	if o.refuses() {
		response.Result = &metav1.Status{Status: metav1.StatusFailure, Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: o.message}
	}
	return admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"}, Response: response}
}
