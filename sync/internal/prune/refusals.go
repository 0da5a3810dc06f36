package prune

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// The pause is long because each try lifts the delete guard for a moment, and no prune is urgent.
const refusalPause = time.Hour

// Refusals remembers the deletes that admission refused, so that a daemon does
// not try them at every poll. The zero value is ready for use.
type Refusals struct {
	byUID sync.Map
}

type refusal struct {
	reason string
	at     time.Time
}

func (r *Refusals) add(uid types.UID, reason string, now time.Time) {
	r.byUID.Store(uid, refusal{reason, now})
}

func (r *Refusals) recent(uid types.UID, now time.Time) string {
	stored, _ := r.byUID.Load(uid)
	if last, known := stored.(refusal); known && now.Sub(last.at) < refusalPause {
		return last.reason
	}
	r.byUID.Delete(uid)
	return ""
}
