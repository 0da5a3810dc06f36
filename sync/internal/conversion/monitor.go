package conversion

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/sync/internal/cluster"
)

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
