package controller

import "time"

// Requests to poll a source at once are answered no closer together than this.
const triggerPace = 2 * time.Second

// Trigger polls a source at once, or as soon as a burst of requests allows. It
// reports whether there is such a source.
func (c *Controller) Trigger(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.byName[name]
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
	c.polls.AddAfter(name, t.triggeredFor.Sub(now))
	return true
}
