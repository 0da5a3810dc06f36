package sync

import "fmt"

// observation is an observed source's plan for one CRD, and all that it rested
// on. Such a source records no entries, and would read each CRD at every poll.
type observation struct {
	basis string
	step  step
}

func (r *run) basisOf(name string) (key, basis string) {
	var resourceVersion string
	if live := r.live[name]; live != nil {
		resourceVersion = live.ResourceVersion
	}
	return r.src.Name + " " + name, fmt.Sprint(resourceVersion, r.target.revision.Fingerprint, r.src.Allow, r.src.Migrate)
}

// recallObservation completes a step from an earlier poll, if nothing has changed since.
func (r *run) recallObservation(s *step) bool {
	key, basis := r.basisOf(s.name)
	r.mu.Lock()
	defer r.mu.Unlock()
	last, known := r.observations[key]
	if known = known && r.src.Observe && last.basis == basis; known {
		*s = last.step
	}
	return known
}

// rememberObservation leaves out a plan that objects, other sources or a policy could change.
func (r *run) rememberObservation(s *step) {
	if !r.src.Observe || s.listed || s.shared || s.blocked() || len(s.findings)+len(s.objectFindings) > 0 {
		return
	}
	key, basis := r.basisOf(s.name)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.observations[key] = observation{basis: basis, step: *s}
}
