package scan

import (
	"slices"
	"time"
	"unique"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// Effect is one thing that a change does to an object, or to its clients.
type Effect int

// The effects. Their details are field paths, unless another comment says otherwise.
const (
	// Dropped values are a user's, and would vanish.
	Dropped Effect = iota
	// Mistyped values would have the wrong type.
	Mistyped
	// Overwritten values would go when another manager applies its own. The details name both.
	Overwritten
	// Lost counts the objects that have any of the three above.
	Lost
	// Invalid objects pass validation today, and would not. The details name the rule.
	Invalid

	// Expendable values would be dropped too, but are only old defaults or a controller's status.
	Expendable
	// Defaulted objects would gain a value.
	Defaulted
	// Redefaulted objects have a value only by a default, which changes or goes.
	Redefaulted
	// HiddenElsewhere values are dropped by a version that is not preferred, and that the object's managers do not use.
	HiddenElsewhere
	// InvalidElsewhere is Invalid, in such a version.
	InvalidElsewhere
	// InvalidAgain is Invalid, for objects that are invalid already and lose no further kind of write.
	InvalidAgain
	// InvalidLater is Invalid, on a newer release of Kubernetes.
	InvalidLater
	// Reowned values would have other managers.
	Reowned
	// Untracked objects may lose their managedFields at a write through the preferred version. The details say why.
	Untracked
	// Restricted values could no longer change freely. The details name the rule.
	Restricted
	// Resurfaced values had stayed in etcd after their field was removed, and can be read again.
	Resurfaced
	// Unfit values have resurfaced, and the schema that brought them back refuses them.
	Unfit

	// NamesRemoved objects have a managedFields entry in a version that is removed.
	NamesRemoved
	// Written objects were last written through an endpoint like v1 or v1/status. The details are the managers.
	Written
	// InRelease objects are a Helm release's, which last changed them through a version that goes. The details are the releases.
	InRelease
	// Exists counts every object.
	Exists
)

// note is one effect on one object. It holds names and paths, never values.
type note struct {
	effect       Effect
	endpoint     string
	path, detail string
	time         time.Time
	// managers is set only for Change.AllObjects.
	managers unique.Handle[string]
}

type tallyKey struct {
	effect   Effect
	endpoint string
}

// Result is what the change would do to the objects.
type Result struct {
	// Listed is false if the change gave no reason to list the objects.
	Listed bool
	// Err says why a list failed. The rest is then incomplete.
	Err error
	// FailedVersion is the version that the failed list went through, if there was one.
	FailedVersion string
	// Unwatched says why later writes cannot be seen, if they were meant to be.
	Unwatched error

	tallies map[tallyKey]*Tally
	// mayRepeat is true if an object can turn up again later, in another list or in a watch.
	// Only then must a tally remember every object that it has counted.
	mayRepeat  bool
	allObjects bool
}

// SawAsStored reports, after a list has failed, whether the objects were checked in every version that they may be stored in.
// Those versions are listed first.
func (r *Result) SawAsStored(live *crdspec.CRD) bool {
	return r.FailedVersion != "" && !slices.ContainsFunc(live.Status.StoredVersions, func(version string) bool {
		return version == r.FailedVersion || !crdspec.Serves(live, version)
	})
}

// Of returns the objects that have an effect.
func (r *Result) Of(effect Effect) *Tally {
	return r.tally(tallyKey{effect: effect})
}

// WrittenThrough returns the objects that a manager last wrote through a version,
// or through a subresource like v1/status.
func (r *Result) WrittenThrough(endpoint string) *Tally {
	return r.tally(tallyKey{Written, endpoint})
}

func (r *Result) tally(t tallyKey) *Tally {
	if r.tallies[t] == nil {
		if r.tallies == nil {
			r.tallies = map[tallyKey]*Tally{}
		}
		r.tallies[t] = newTally(r.allObjects)
	}
	return r.tallies[t]
}

func (r *Result) add(object string, notes []note) {
	for _, n := range notes {
		r.tally(tallyKey{n.effect, n.endpoint}).add(object, n, r.mayRepeat)
		if n.effect < Lost {
			r.Of(Lost).add(object, note{path: n.path, managers: n.managers}, r.mayRepeat)
		}
	}
}

func (r *Result) clone() *Result {
	cloned := *r
	cloned.tallies = nil
	for key, t := range r.tallies {
		*cloned.tally(key) = t.clone()
	}
	return &cloned
}
