package initconfig

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
)

// installer is how a release shows on the CRDs that it has installed.
type installer struct {
	// claims are those that stand for the release.
	claims []marks.Claim
	// tool is in the name of its field manager, as helm is in helm-controller and in most programs built on Helm.
	tool string
}

// shippedCopy is a CRD as a release has it.
type shippedCopy struct {
	name string
	// content returns its JSON.
	content func() ([]byte, error)
	// skipped says that the release is set not to install it.
	skipped bool
}

// weigh records why the live CRD cannot be shown to be the release's, unless it can.
func (s *survey) weigh(ctx context.Context, e *entry, shipped shippedCopy) {
	if live := s.live[shipped.name]; live != nil {
		e.doubts[shipped.name] = s.doubt(ctx, e.installer, live, shipped)
	}
}

// doubt goes by a tool's claim if there is one. A CRD from crds/ has none, and
// another vendor's copy then differs from the release's only in its spec and
// its field manager.
func (s *survey) doubt(ctx context.Context, release installer, live metav1.Object, shipped shippedCopy) string {
	if claims := marks.Claims(live); len(claims) > 0 {
		if slices.ContainsFunc(claims, func(c marks.Claim) bool { return slices.Contains(release.claims, c) }) {
			return ""
		}
		return fmt.Sprintf("It is marked for the %s.", claims[0])
	}
	if shipped.skipped {
		return "The release skips it, so something else may have installed it."
	}
	if !slices.ContainsFunc(live.GetManagedFields(), func(f metav1.ManagedFieldsEntry) bool { return strings.Contains(f.Manager, release.tool) }) {
		return fmt.Sprintf("No field manager of it has %s in its name, so something else may have installed it.", release.tool)
	}
	switch same, err := s.isLive(ctx, shipped); {
	case err != nil:
		return fmt.Sprintf("It could not be compared with the release's copy: %v.", err)
	case !same:
		return "It differs from the release's copy, so it is another version's or another product's."
	}
	return ""
}

func (s *survey) isLive(ctx context.Context, shipped shippedCopy) (bool, error) {
	object, err := s.reader.Get(ctx, crdspec.Resource.GroupResource(), "", shipped.name)
	if err != nil {
		return false, err
	}
	var specs [2]*crdspec.CRD
	for i, content := range []func() ([]byte, error){object.MarshalJSON, shipped.content} {
		data, err := content()
		if err != nil {
			return false, err
		}
		if specs[i], err = crdspec.Decode(data); err != nil {
			return false, err
		}
		specs[i].Spec.Conversion = nil // An operator may set it by itself.
	}
	return crdspec.SameSpec(specs[0], specs[1]), nil
}
