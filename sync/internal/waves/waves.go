// Package waves decides which sources may write now. It makes no request, and reads no clock.
//
// Waves order what changes the cluster for good: a new revision, and a prune.
// A repair only puts back what was Ready, and waits for no wave.
package waves

import (
	"math"
	"time"

	"github.com/crdsync/crdsync/report"
)

// Patience is how long a revision waits for word of what the other sources ship,
// when a CRD may be changing hands. After that their inventories have to do.
const Patience = 3 * time.Second

// Gate says how far a source may go.
type Gate int

const (
	// Undecided allows only a repair, until more is known of the other sources.
	Undecided Gate = iota
	// Closed has a new revision planned and reported as Waiting, and keeps departed CRDs.
	Closed
	// Open allows everything, since every earlier wave is Ready.
	Open
)

// Source is where one source stands.
type Source struct {
	Name string
	Wave int
	// Active is false if the source is observed or suspended.
	Active bool
	// Selected is false if the source is polled only to learn what it ships.
	Selected bool
	// Pending says that its revision is not Ready yet, and Prunes that it may delete CRDs.
	Pending, Prunes bool

	// PolledAt is when its last finished poll began.
	PolledAt time.Time
	// SeenAt is when the poll that first saw its revision began, and KnownAt when
	// that poll ended. The revision may have been published in between.
	SeenAt, KnownAt time.Time
	// ReconciledAt is the PolledAt of the poll that it was last reconciled for.
	ReconciledAt time.Time
	// Gate is the gate that it had then, and Holds whether the outcome holds later waves.
	Gate  Gate
	Holds bool
}

// Decision is a source's gate, and what an Undecided one waits for.
type Decision struct {
	Gate Gate
	// Poll names the sources that have to be polled again first.
	Poll []string
	// RetryIn, if not zero, is when the decision changes without any news.
	RetryIn time.Duration
}

// Decide returns the gate of one of the sources. Two revisions that were published
// together are seen at different polls, so a new one waits for a fresh poll of each earlier wave.
func Decide(s *Source, sources []*Source, now time.Time) Decision {
	switch {
	case s.PolledAt.IsZero():
		return Decision{Gate: Undecided}
	case !s.Active || !s.Pending && !s.Prunes:
		return Decision{Gate: Open}
	}
	var decision Decision
	patience := s.KnownAt.Add(Patience).Sub(now)
	firstUnsettled, firstHolding := math.MaxInt, math.MaxInt
	for _, peer := range sources {
		if peer == s || !peer.Active {
			continue
		}
		earlier := peer.Wave < s.Wave && peer.Selected
		mayClaim := patience > 0 && (s.Prunes || peer.PolledAt.IsZero())
		if peer.PolledAt.Before(s.KnownAt) && (earlier || mayClaim) {
			decision.Poll = append(decision.Poll, peer.Name)
			decision.RetryIn = max(patience, 0)
		}
		switch {
		case !earlier:
		case !peer.hasSettledSince(s.KnownAt):
			firstUnsettled = min(firstUnsettled, peer.Wave)
		case peer.Holds:
			firstHolding = min(firstHolding, peer.Wave)
		}
	}
	switch {
	case firstHolding < firstUnsettled:
		decision.Gate = Closed
	case firstUnsettled == math.MaxInt && len(decision.Poll) == 0:
		decision.Gate = Open
	}
	return decision
}

// hasSettledSince reports whether Holds tells what came of the source's newest
// revision, as of a poll that began at a time or later.
func (s *Source) hasSettledSince(at time.Time) bool {
	wasHeld := s.Pending && s.Gate == Closed
	return !wasHeld && !s.ReconciledAt.Before(s.SeenAt) && !s.ReconciledAt.Before(at)
}

// Holds reports whether an active source in this state keeps later waves from being written.
// One that is Waiting for a CRD from a later wave does not, or neither could go on.
func Holds(state report.State, awaitsLaterWave bool) bool {
	switch state {
	case report.Blocked, report.Failed, report.Progressing:
		return true
	case report.Waiting:
		return !awaitsLaterWave
	default:
		return false
	}
}
