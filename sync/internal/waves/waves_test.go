package waves

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/crdsync/crdsync/report"
)

// The source under test got to know its revision at this moment.
var known = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type change func(*Source)

// source is Ready, as of a poll that began after known.
func source(name string, wave int, changes ...change) *Source {
	s := &Source{Name: name, Wave: wave, Active: true, Selected: true, PolledAt: known, ReconciledAt: known, Gate: Open}
	for _, change := range changes {
		change(s)
	}
	return s
}

func pending(s *Source)    { s.Pending, s.SeenAt, s.KnownAt = true, known, known }
func prunes(s *Source)     { s.Prunes, s.SeenAt, s.KnownAt = true, known, known }
func holds(s *Source)      { s.Holds = true }
func held(s *Source)       { s.Pending, s.Gate, s.Holds = true, Closed, true }
func inactive(s *Source)   { s.Active = false }
func unselected(s *Source) { s.Selected = false }
func unpolled(s *Source)   { s.PolledAt, s.ReconciledAt = time.Time{}, time.Time{} }
func atWork(s *Source)     { s.ReconciledAt = known.Add(-time.Minute) }
func stale(s *Source)      { s.PolledAt, s.ReconciledAt = known.Add(-time.Minute), known.Add(-time.Minute) }
func newer(s *Source)      { s.SeenAt = known.Add(time.Millisecond) }

func TestDecide(t *testing.T) {
	open, closed, undecided := Decision{Gate: Open}, Decision{Gate: Closed}, Decision{Gate: Undecided}
	polling := func(retryIn time.Duration, names ...string) Decision { return Decision{Poll: names, RetryIn: retryIn} }
	for name, c := range map[string]struct {
		self  change
		peers []*Source
		after time.Duration
		want  Decision
	}{
		"a source is only repaired before its first poll":     {self: unpolled, want: undecided},
		"a new revision is written behind a Ready wave":       {self: pending, peers: []*Source{source("a", 0)}, want: open},
		"it is held behind a wave that is not Ready":          {self: pending, peers: []*Source{source("a", 0), source("b", -1, holds)}, want: closed},
		"a prune is held there too":                           {self: prunes, peers: []*Source{source("a", 0, holds)}, want: closed},
		"a repair is not":                                     {self: func(*Source) {}, peers: []*Source{source("a", 0, holds)}, want: open},
		"an observed source is not":                           {self: func(s *Source) { pending(s); inactive(s) }, peers: []*Source{source("a", 0, holds)}, want: open},
		"its own wave and later ones hold nothing":            {self: pending, peers: []*Source{source("a", 2, holds, atWork), source("b", 3, holds)}, want: open},
		"an observed or suspended source holds nothing":       {self: pending, peers: []*Source{source("a", 0, holds, stale, inactive)}, want: open},
		"a source that was not selected holds nothing":        {self: pending, peers: []*Source{source("a", 0, holds, stale, unselected)}, want: open},
		"it waits while an earlier wave is at work":           {self: pending, peers: []*Source{source("a", 0, atWork)}, want: undecided},
		"it waits for an earlier wave's newest revision":      {self: pending, peers: []*Source{source("a", 0, newer)}, want: undecided},
		"a failure counts once the rest of its wave is done":  {self: pending, peers: []*Source{source("a", 0, holds), source("b", 0, atWork)}, want: undecided},
		"a failure holds every wave after it":                 {self: pending, peers: []*Source{source("a", 0, holds), source("b", 1, held)}, want: closed},
		"a wave that was held has its turn before the next":   {self: pending, peers: []*Source{source("a", 0), source("b", 1, held)}, want: undecided},
		"earlier waves are polled again first":                {self: pending, peers: []*Source{source("a", 0, stale), source("b", 1, stale, holds)}, after: time.Hour, want: polling(0, "a", "b")},
		"its own wave is not":                                 {self: pending, peers: []*Source{source("a", 2, stale)}, want: open},
		"it waits a moment for a source that may ship a CRD":  {self: pending, peers: []*Source{source("a", 3, unpolled)}, after: time.Second, want: polling(Patience-time.Second, "a")},
		"a source that prunes waits a moment for every other": {self: prunes, peers: []*Source{source("a", 3, stale, unselected)}, want: polling(Patience, "a")},
		"it goes on once that moment has passed":              {self: prunes, peers: []*Source{source("a", 3, unpolled)}, after: Patience, want: open},
	} {
		t.Run(name, func(t *testing.T) {
			self := source("self", 2, c.self)
			if diff := cmp.Diff(c.want, Decide(self, append(c.peers, self), known.Add(c.after))); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func TestHolds(t *testing.T) {
	always := map[report.State]bool{report.Blocked: true, report.Failed: true, report.Progressing: true}
	for _, state := range report.States() {
		for _, awaitsLaterWave := range []bool{false, true} {
			if want := always[state] || state == report.Waiting && !awaitsLaterWave; Holds(state, awaitsLaterWave) != want {
				t.Errorf("Holds(%s, %t) is not %t", state, awaitsLaterWave, want)
			}
		}
	}
}
