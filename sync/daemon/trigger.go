package daemon

import "time"

// Requests to poll a source at once are answered no closer together than this.
const triggerPace = 2 * time.Second

// trigger polls a source at once, or as soon as a burst of requests allows. It
// reports whether there is such a source.
func (s *scheduler) trigger(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.byName[name]
	if t == nil {
		return false
	}
	now := time.Now()
	if !t.triggeredFor.After(now) {
		t.triggeredFor = t.triggeredFor.Add(triggerPace)
		if t.triggeredFor.Before(now) {
			t.triggeredFor = now
		}
	}
	// Also when a poll is already due: the queue keeps only a source's earliest
	// time, so a retry may have taken that poll's place, and be over.
	s.polls.AddAfter(name, t.triggeredFor.Sub(now))
	return true
}
