package initconfig

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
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
			case s.live[crd] != nil && e.release.Kind != byCrdsync:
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

// content returns a CRD's JSON.
type content func() ([]byte, error)

// shippedCopy is a CRD as a release has it.
type shippedCopy struct {
	name    string
	content content
	// skipped says that the release is set not to install it.
	skipped bool
}

// weigh records why the live CRD cannot be shown to be the release's, unless it can.
func (s *survey) weigh(ctx context.Context, e *entry, shipped shippedCopy) {
	if live := s.live[shipped.name]; live != nil {
		e.doubts[shipped.name] = s.doubt(ctx, e.release, live, shipped)
	}
}

// doubt goes by a tool's claim if there is one. A CRD from crds/ has none, and
// another vendor's copy then differs from the release's only in its spec and
// its field manager.
func (s *survey) doubt(ctx context.Context, release marks.Claim, live metav1.Object, shipped shippedCopy) string {
	if claims := marks.Claims(live); len(claims) > 0 {
		if slices.ContainsFunc(claims, func(c marks.Claim) bool { return s.standsFor(c, release) }) {
			return ""
		}
		return fmt.Sprintf("It is marked for the %s.", claims[0])
	}
	if shipped.skipped {
		return "The release skips it, so something else may have installed it."
	}
	tool := "helm" // It is in the name of helm-controller too, and of most programs built on Helm.
	if release.Kind == marks.ByArgoApplication {
		tool = "argocd"
	}
	if !slices.ContainsFunc(live.GetManagedFields(), func(f metav1.ManagedFieldsEntry) bool { return strings.Contains(f.Manager, tool) }) {
		return fmt.Sprintf("No field manager of it has %s in its name, so something else may have installed it.", tool)
	}
	switch same, err := s.isLive(ctx, shipped); {
	case err != nil:
		return fmt.Sprintf("It could not be compared with the release's copy: %v.", err)
	case !same:
		return "It differs from the release's copy, so it is another version's or another product's."
	}
	return ""
}

// standsFor reports whether a claim on a CRD is one that the release makes.
func (s *survey) standsFor(claim, release marks.Claim) bool {
	if release.Kind == marks.ByFluxHelmRelease && claim.Kind == marks.ByHelmRelease {
		return s.fluxReleases[claim.Name] == release.Name
	}
	isShort := release.Kind == marks.ByArgoApplication && claim.Name == path.Base(release.Name)
	return claim.Kind == release.Kind && (claim.Name == release.Name || isShort)
}

func (s *survey) isLive(ctx context.Context, shipped shippedCopy) (bool, error) {
	object, err := s.reader.Get(ctx, crdspec.Resource.GroupResource(), "", shipped.name)
	if err != nil {
		return false, err
	}
	// An operator may set the conversion by itself.
	return sameSpec(object.MarshalJSON, shipped.content, func(crd *crdspec.CRD) { crd.Spec.Conversion = nil })
}

// sameSpec compares two CRDs, after ignore has cleared what may differ.
func sameSpec(a, b content, ignore func(*crdspec.CRD)) (bool, error) {
	var crds [2]*crdspec.CRD
	for i, read := range []content{a, b} {
		data, err := read()
		if err != nil {
			return false, err
		}
		if crds[i], err = crdspec.Decode(data); err != nil {
			return false, err
		}
		ignore(crds[i])
	}
	return crdspec.SameSpec(crds[0], crds[1]), nil
}
