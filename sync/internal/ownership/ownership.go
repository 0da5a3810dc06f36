// Package ownership decides which source a CRD belongs to. It makes no request.
package ownership

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/inventory"
)

// Source is what ownership needs to know of one source of the config.
type Source struct {
	Name string
	// Ships reports whether it asks for a CRD, and Recorded whether its inventory has that CRD.
	Ships, Recorded func(crd string) bool
	// Active is false if it is observed or suspended.
	Active bool
	// Unknown says that neither a render nor an inventory tells what it ships.
	Unknown bool
	// Unlisted says that it is a glob whose matches could not be listed.
	Unlisted bool
}

// Claimant is a source that ships a CRD, and asks whose it is.
type Claimant struct {
	Inventory *inventory.Inventory
	// Sources is every source of the config, the claimant included, in the file's order.
	Sources []Source
	// Repair says that the claimant's revision is its Ready one.
	Repair bool
}

// Verdict says whose a CRD is. The zero value means that it is the claimant's.
type Verdict struct {
	// Other names the other source of the config that it belongs to.
	Other string
	// Foreign says that it exists and is no source's, so that taking it is an adoption.
	Foreign bool
}

// Of returns the verdict on a CRD. live is nil if the CRD does not exist.
func Of(c Claimant, crd string, live metav1.Object) Verdict {
	if live != nil {
		if marked, ok := inventory.OwnerOf(live); ok {
			return c.byMarks(crd, marked)
		}
	}
	entry, recorded := c.Inventory.CRDs[crd]
	if recorded && (live == nil && entry.Departure == nil || live != nil && live.GetUID() == entry.UID) {
		return Verdict{}
	}
	// With no marks to go by, it belongs to the source that has recorded it, or else to the first in the file.
	owner := c.first(func(s Source) bool { return s.Ships(crd) && s.Recorded(crd) })
	if owner == nil {
		owner = c.firstToShip(crd)
	}
	if c.isOther(owner) {
		return Verdict{Other: owner.Name}
	}
	return Verdict{Foreign: live != nil}
}

func (c Claimant) byMarks(crd string, marked inventory.Owner) Verdict {
	if marked == c.Inventory.Owner {
		return Verdict{}
	}
	owner := c.first(func(s Source) bool { return s.Name == marked.Source })
	if owner == nil {
		owner = c.first(func(s Source) bool { return s.Unlisted && strings.HasPrefix(marked.Source, s.Name+"-") })
	}
	if owner == nil || marked.Namespace != c.Inventory.Owner.Namespace {
		return Verdict{Foreign: true}
	}
	// A CRD moves only once its owner is known to have let it go. A repair takes
	// one over only if it shared it, and never takes back one that has moved away.
	_, shared := c.Inventory.Shared[crd]
	if owner.Ships(crd) || owner.Unknown || c.Repair && !shared {
		return Verdict{Other: owner.Name}
	}
	if heir := c.firstToShip(crd); c.isOther(heir) {
		return Verdict{Other: heir.Name}
	}
	return Verdict{}
}

func (c Claimant) isOther(s *Source) bool {
	return s != nil && s.Name != c.Inventory.Owner.Source
}

func (c Claimant) firstToShip(crd string) *Source {
	return c.first(func(s Source) bool { return s.Active && s.Ships(crd) })
}

func (c Claimant) first(matches func(Source) bool) *Source {
	if at := slices.IndexFunc(c.Sources, matches); at >= 0 {
		return &c.Sources[at]
	}
	return nil
}
