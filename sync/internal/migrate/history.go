package migrate

import (
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/internal/crdspec"
)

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
