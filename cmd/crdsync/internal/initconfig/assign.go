package initconfig

import (
	"fmt"
	"slices"

	"github.com/crdsync/crdsync/inventory"
)

// leftOut is a CRD that a source ships and excludes.
type leftOut struct{ crd, reason string }

// assignCRDs gives each CRD to the first source that may have it, since copies
// that differ would block both. The others exclude it, so that the config plans as it is.
func (s *survey) assignCRDs() {
	owners := map[string]*entry{}
	for _, e := range s.entries {
		for _, crd := range e.crds {
			if owners[crd] == nil && e.obstacle == "" && s.reasonAgainst(e, crd) == "" {
				owners[crd] = e
			}
		}
	}
	for _, e := range s.entries {
		for _, crd := range e.crds {
			switch owner, reason := owners[crd], s.reasonAgainst(e, crd); {
			case owner != nil && owner != e:
				e.taken = append(e.taken, leftOut{crd, fmt.Sprintf("The source %s has it.", owner.source.Name)})
			case reason != "":
				e.doubted = append(e.doubted, leftOut{crd, reason})
			case s.live[crd] != nil:
				e.source.Adopt = append(e.source.Adopt, crd)
			}
		}
		for _, left := range slices.Concat(e.doubted, e.taken) {
			e.source.Exclude = append(e.source.Exclude, left.crd)
		}
		if e.obstacle != "" || len(e.crds) == 0 {
			continue
		}
		switch len(e.crds) {
		case len(e.taken):
			e.obstacle = fmt.Sprintf("The source %s ships its CRDs too. Keep the one that has the newer copies.", owners[e.crds[0]].source.Name)
		case len(e.taken) + len(e.doubted):
			e.obstacle = "None of its CRDs can be shown to be this release's."
		}
	}
}

// reasonAgainst says why a source should not have a CRD, or is empty.
func (s *survey) reasonAgainst(e *entry, crd string) string {
	if live := s.live[crd]; live != nil {
		switch owner, marked := inventory.OwnerOf(live); {
		case marked && owner == inventory.Owner{Namespace: s.cfg.Namespace, Source: e.source.Name}:
			return ""
		case marked:
			return fmt.Sprintf("It belongs to the source %s in the namespace %s.", owner.Source, owner.Namespace)
		}
	}
	return e.doubts[crd]
}
