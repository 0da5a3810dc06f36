// Package conversion tries a CRD's conversion webhook, by reading an object
// through each served version. The CRD's conditions say nothing about that.
package conversion

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// The server itself waits 30 s for a webhook.
const readTimeout = 10 * time.Second

// Address is where a webhook is: at a URL, or behind a Service.
type Address struct {
	URL     string
	Service types.NamespacedName
}

// AddressOf returns the zero Address for a CRD without a webhook.
func AddressOf(crd *crdspec.CRD) Address {
	client := crdspec.WebhookClient(crd)
	if client == nil {
		return Address{}
	}
	if client.Service != nil {
		return Address{Service: types.NamespacedName{Namespace: client.Service.Namespace, Name: client.Service.Name}}
	}
	return Address{URL: ptr.Deref(client.URL, "")}
}

// Outcome is what came of trying a webhook.
type Outcome struct {
	// Version is the first that could not be read, and Reason says why.
	Version, Reason string
	// TimedOut is true if the read was given up on.
	TimedOut bool
	// Err is a failure that says nothing about the webhook, such as a missing right.
	Err error
	// MissingService is set if the webhook's Service does not exist.
	MissingService types.NamespacedName
}

// SaysTheSame reports whether two outcomes agree about the webhook.
func (o Outcome) SaysTheSame(other Outcome) bool {
	return o.Version == other.Version && o.Reason == other.Reason && o.MissingService == other.MissingService
}

// webhook is what it takes to try a CRD's conversion.
type webhook struct {
	resource schema.GroupResource
	address  Address
	served   []string
}

// webhookOf returns nil for a CRD whose objects are never converted by a webhook.
func webhookOf(crd *crdspec.CRD) *webhook {
	if crd == nil || !crdspec.HasWebhook(crd) || len(crd.Spec.Versions) == 1 {
		return nil
	}
	return &webhook{resource: crdspec.GroupResource(crd.Name), address: AddressOf(crd), served: crdspec.Served(crd)}
}

func (w *webhook) try(ctx context.Context, client *cluster.Client) (outcome Outcome) {
	if service := w.address.Service; service.Name != "" && client.LacksService(ctx, service.Namespace, service.Name) {
		outcome.MissingService = service
	}
	for _, version := range w.served {
		err := read(ctx, client, w.resource.WithVersion(version))
		if cluster.IsConversionFailure(err) {
			outcome.Version, outcome.Reason, outcome.TimedOut = version, cluster.Explain(err, "list", w.resource), errors.Is(err, cluster.ErrSlowConversion)
			break
		}
		outcome.Err = cmp.Or(outcome.Err, err)
	}
	return outcome
}

func read(ctx context.Context, client *cluster.Client, resource schema.GroupVersionResource) error {
	ctx, cancel := context.WithTimeoutCause(ctx, readTimeout, cluster.ErrSlowConversion)
	defer cancel()
	object, err := client.FirstObject(ctx, resource)
	if object != nil {
		// The server may answer a list from its cache, and converts for every get.
		if _, err = client.GetObject(ctx, resource, object.GetNamespace(), object.GetName()); apierrors.IsNotFound(err) || cluster.IsUnauthorized(err) {
			return nil
		}
	}
	if err != nil && errors.Is(context.Cause(ctx), cluster.ErrSlowConversion) {
		return cluster.ErrSlowConversion
	}
	return err
}

const (
	// Each webhook has its own share, so that a dead one keeps no other waiting.
	triesPerWebhook = 16
	// This bounds the schemas in memory.
	crdReadsAtOnce = 4
)

// Monitor tries webhooks in the background, and remembers each CRD's last try.
type Monitor struct {
	client   *cluster.Client
	crdReads *semaphore.Weighted

	mu     sync.Mutex
	tries  map[string]*Try
	shares map[Address]*semaphore.Weighted
}

// NewMonitor returns a Monitor. It makes no request.
func NewMonitor(client *cluster.Client) *Monitor {
	return &Monitor{client: client, crdReads: semaphore.NewWeighted(crdReadsAtOnce), tries: map[string]*Try{}, shares: map[Address]*semaphore.Weighted{}}
}

// CRD identifies the spec of a live CRD.
type CRD struct {
	Name       string
	UID        types.UID
	Generation int64
}

// SpecOf identifies the spec that a CRD has now.
func SpecOf(crd metav1.Object) CRD {
	return CRD{Name: crd.GetName(), UID: crd.GetUID(), Generation: crd.GetGeneration()}
}

// Try is one try of one CRD's webhook.
type Try struct {
	crd     CRD
	began   time.Time
	done    chan struct{}
	earlier Outcome

	// These are set once done is closed.
	webhook   *webhook
	outcome   Outcome
	abandoned bool
}

// Try returns a try of the CRD that began at since or later, or is still under way.
func (m *Monitor) Try(ctx context.Context, crd CRD, since time.Time) *Try {
	m.mu.Lock()
	defer m.mu.Unlock()
	last, try := m.tries[crd.Name], &Try{crd: crd, began: time.Now(), done: make(chan struct{})}
	if last != nil {
		outcome, done := last.Outcome()
		if last.crd == crd && (!done || !last.abandoned && !last.began.Before(since)) {
			return last
		}
		if try.earlier = outcome; done && last.crd == crd {
			try.webhook = last.webhook
		}
	}
	m.tries[crd.Name] = try
	go func() {
		defer close(try.done)
		if err := m.run(ctx, try); err != nil || ctx.Err() != nil {
			try.outcome, try.abandoned = try.earlier, true
		}
	}()
	return try
}

func (m *Monitor) run(ctx context.Context, try *Try) error {
	if try.webhook == nil {
		if err := m.crdReads.Acquire(ctx, 1); err != nil {
			return err
		}
		crd, err := m.client.Get(ctx, try.crd.Name)
		m.crdReads.Release(1)
		if try.webhook = webhookOf(crd); try.webhook == nil {
			return err
		}
	}
	share := m.shareOf(try.webhook.address)
	if err := share.Acquire(ctx, 1); err != nil {
		return err
	}
	defer share.Release(1)
	try.outcome = try.webhook.try(ctx, m.client)
	return nil
}

func (m *Monitor) shareOf(address Address) *semaphore.Weighted {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.shares[address] == nil {
		m.shares[address] = semaphore.NewWeighted(triesPerWebhook)
	}
	return m.shares[address]
}

// Outcome returns what came of the try or, while it is not done, of the one before.
func (t *Try) Outcome() (_ Outcome, done bool) {
	select {
	case <-t.done:
		return t.outcome, true
	default:
		return t.earlier, false
	}
}

// Wait is Outcome once the try is done, or ctx is.
func (t *Try) Wait(ctx context.Context) (_ Outcome, done bool) {
	select {
	case <-t.done:
	case <-ctx.Done():
	}
	return t.Outcome()
}
