package daemon

import (
	"slices"
	"time"

	"github.com/crdsync/crdsync/sync"
)

// A new revision waits this long for word of what the other sources ship, when
// a CRD may be changing hands. After that their inventories have to do.
const peerPatience = 3 * time.Second

// turnOf says how far a source may go now, and asks for the polls that this
// waits on. Two revisions that were published together are seen at different
// polls, so earlier waves are polled again before a later one is written.
// The caller holds the lock.
func (s *scheduler) turnOf(t *tracked) sync.Turn {
	if t.polledAt.IsZero() {
		return sync.RepairOnly
	}
	if !t.pending || t.src.Observe {
		return sync.Write
	}
	patience := time.Until(t.knownAt.Add(peerPatience))
	unsettled := false
	for _, peer := range s.order {
		if peer == t || peer.src.Observe || peer.src.Suspend {
			continue
		}
		earlier := peer.src.Wave < t.src.Wave && s.selected(peer)
		mayClaim := patience > 0 && (t.src.Prune || peer.polledAt.IsZero())
		switch {
		case (earlier || mayClaim) && peer.polledAt.Before(t.knownAt):
			unsettled = true
			if peer.pollingSince.Before(t.knownAt) {
				s.polls.Add(peer.src.Name)
			}
		case earlier && !peer.hasSettledSince(t.knownAt):
			unsettled = true
		case earlier && peer.resultOf.HoldsLaterWaves(peer.result.State):
			return sync.Hold
		}
	}
	if !unsettled {
		return sync.Write
	}
	if patience > 0 {
		s.syncs.AddAfter(t.src.Name, patience)
	}
	return sync.RepairOnly
}

// hasSettledSince reports whether the source's state tells what came of its
// newest revision, as of a poll that began after a time.
func (t *tracked) hasSettledSince(at time.Time) bool {
	hadItsTurn := !t.settledAt.Before(t.seenAt) && (!t.wasHeld || !t.pending)
	return hadItsTurn && !t.settledAt.Before(at)
}

// wakeWaiting wakes the sources whose turn has changed. The caller holds the lock.
func (s *scheduler) wakeWaiting() {
	for _, t := range s.order {
		if t.pending && t.turn != sync.Write && s.selected(t) && s.turnOf(t) != t.turn {
			s.syncs.Add(t.src.Name)
		}
	}
}

// wakeSharers wakes the sources that ship a CRD which t shipped or ships, since
// who owns it may have changed. The caller holds the lock.
func (s *scheduler) wakeSharers(t *tracked, targets ...*sync.Target) {
	for _, peer := range s.order {
		if peer != t && slices.ContainsFunc(targets, peer.target.Overlaps) {
			s.syncs.Add(peer.src.Name)
		}
	}
}
