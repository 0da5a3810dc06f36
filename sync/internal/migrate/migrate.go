// Package migrate retires API versions: it rewrites every object, and only
// then takes the versions out of status.storedVersions.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// ErrChanged means that the CRD changed during the migration, so objects may still be in an old version.
var ErrChanged = errors.New("the CRD changed during the migration, so nothing was trimmed")

// Migration prepares the objects for a next CRD that lacks some of the live versions.
// The live CRD must already store and serve the final storage version.
type Migration struct {
	Client     *cluster.Client
	Live, Next *crdspec.CRD
	// Route has no stranded versions if only managedFields have to change.
	Route Route
	// MayRewrite is false if the migration has to stop at the first object.
	MayRewrite bool
	// Rate is in objects a second.
	Rate    int
	History *History
	// Progress is told how many objects the migration has been through.
	Progress func(objects int)
}

// Run writes each object that depends on a removed version, once. It can be stopped at any
// point, and begins again from what the cluster holds.
func (m *Migration) Run(ctx context.Context) error {
	attempt, err := m.History.begin(m.Live)
	if err != nil {
		return err
	}
	if err = m.run(ctx, attempt); ctx.Err() == nil {
		m.History.end(m.Live, attempt, err)
	}
	return err
}

func (m *Migration) run(ctx context.Context, attempt *attempt) error {
	if len(m.Route.Stranded) > 0 {
		// After this, every write stores its object in the final version, whoever makes it.
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(time.Until(attempt.began.Add(scan.SettleTime))):
		}
	}
	if err := newRewriter(m, attempt).rewriteAll(ctx); err != nil {
		return err
	}
	return m.trim(ctx)
}

func (m *Migration) trim(ctx context.Context) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		crd, err := m.Client.Get(ctx, m.Live.Name)
		switch {
		case err != nil:
			return err
		case crd == nil || crd.UID != m.Live.UID || crd.Generation != m.Live.Generation:
			return ErrChanged
		case len(m.Route.Stranded) == 0:
			return nil
		}
		return m.Client.SetStoredVersions(ctx, crd, crdspec.Storage(crd))
	})
	if cluster.IsUnauthorized(err) {
		return fmt.Errorf(`trimming storedVersions: %w; add the rule {apiGroups: ["apiextensions.k8s.io"], resources: ["customresourcedefinitions/status"], verbs: ["patch"]}`, err)
	}
	if err != nil {
		return fmt.Errorf("trimming storedVersions: %w", err)
	}
	return nil
}

// The pause after a migration's second failure in a row, which doubles with each further one.
const (
	firstPause   = 10 * time.Second
	longestPause = 15 * time.Minute
)

// History remembers the migrations that have not finished. A daemon that tries one
// again then pauses first, and does not write the same objects a second time.
type History struct {
	mu       sync.Mutex
	attempts map[string]*attempt
}

// attempt is the work on one generation of a CRD.
type attempt struct {
	crd        types.UID
	generation int64
	began      time.Time

	failure     error
	pause       time.Duration
	pausedUntil time.Time

	// stored has the UIDs of the objects that are known to be in the storage version.
	stored sync.Map
}

// begin returns the attempt for a CRD's generation. During a pause it returns the last failure instead.
func (h *History) begin(crd *crdspec.CRD) (*attempt, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	a := h.attempts[crd.Name]
	if a == nil || a.crd != crd.UID || a.generation != crd.Generation {
		a = &attempt{crd: crd.UID, generation: crd.Generation, began: time.Now()}
		if h.attempts == nil {
			h.attempts = map[string]*attempt{}
		}
		h.attempts[crd.Name] = a
	}
	if time.Now().Before(a.pausedUntil) {
		return nil, a.failure
	}
	return a, nil
}

func (h *History) end(crd *crdspec.CRD, a *attempt, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil || errors.Is(err, ErrChanged) {
		delete(h.attempts, crd.Name)
		return
	}
	a.failure, a.pausedUntil = err, time.Now().Add(a.pause)
	a.pause = min(max(2*a.pause, firstPause), longestPause)
}
