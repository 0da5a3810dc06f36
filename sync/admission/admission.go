// Package admission answers the API server's AdmissionReviews. It refuses a write to a CRD
// that would harm the live objects, and holds a release until its CRDs are Ready.
//
// It writes no CRD. A hold has the daemon that leads sync the source; see package daemon.
package admission

import (
	"context"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/hold"
	"github.com/crdsync/crdsync/sync/internal/judge"
)

// Options configure the webhooks.
type Options struct {
	// Config is required, and returns the config in force. Its namespace must not change.
	Config func() *config.Config
	// Loader reads the releases that sources follow. It may be nil if no source holds.
	Loader *source.Loader
	// OnResult, if set, is told of each review, from several goroutines.
	OnResult func(Result)
}

// Result is what came of one review. It holds no value of an object or a release.
type Result struct {
	// Webhook is its path without the slash.
	Webhook string
	Verdict Verdict
	// Subject is the CRD's name, or the release's NAMESPACE/NAME.
	Subject string
	// Inventory is that of the source which holds the release, if one does.
	Inventory corev1.ObjectReference
	// User sent the request.
	User   string
	DryRun bool
	// Message is the refusal, or what stands in for one. It is empty if the Verdict is Admitted.
	Message string
	Took    time.Duration
}

// Verdict says whether a request went through. Later releases may add verdicts.
type Verdict string

// The verdicts.
const (
	Admitted Verdict = "admitted"
	Refused  Verdict = "refused"
	// Retry is a refusal that trying again will end, or turn into another verdict.
	Retry Verdict = "retry"
	// Warned would have been a refusal but for the mode warn.
	Warned Verdict = "warned"
	// Unchecked was admitted because crdsync lacks the right to list the objects.
	Unchecked Verdict = "unchecked"
)

// A cluster's upgrade changes what its server accepts.
const serverVersionPace = time.Hour

type webhooks struct {
	Options
	client  *cluster.Client
	store   *inventory.Store
	judge   *judge.Judge
	mailbox *hold.Mailbox
	// memory bounds the bytes that are decoded at once, held the releases that wait, and unpacked their records.
	memory, held, unpacked *semaphore.Weighted
}

// NewHandler serves POST /crds, /helm-releases and /applications. Checks go on in the background until ctx is done.
func NewHandler(ctx context.Context, restConfig *rest.Config, opts Options) (http.Handler, error) {
	w := &webhooks{Options: opts, memory: semaphore.NewWeighted(bytesAtOnce), held: semaphore.NewWeighted(mostHeld), unpacked: semaphore.NewWeighted(recordsAtOnce)}
	var err error
	if w.client, err = cluster.New(restConfig); err != nil {
		return nil, err
	}
	namespace := opts.Config().Namespace
	if w.store, err = inventory.NewStore(restConfig, namespace); err != nil {
		return nil, err
	}
	if w.mailbox, err = hold.NewMailbox(restConfig, namespace); err != nil {
		return nil, err
	}
	w.judge = judge.New(ctx, w.client, w.allows)
	// If this fails, the first check asks again.
	go wait.UntilWithContext(ctx, func(ctx context.Context) { _, _ = w.client.ServerVersion(ctx) }, serverVersionPace)

	mux := http.NewServeMux()
	mux.Handle("POST /crds", serve(ctx, w, w.reviewCRD))
	mux.Handle("POST /helm-releases", serve(ctx, w, w.reviewHelmRelease))
	mux.Handle("POST /applications", serve(ctx, w, w.reviewApplication))
	return mux, nil
}
