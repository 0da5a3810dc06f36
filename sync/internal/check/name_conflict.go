package check

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
)

// A clash passes a dry run. The CRD is then stored, and never served under that name.
func nameConflict(ctx context.Context, c *Change) ([]report.Finding, error) {
	if c.Live != nil && equality.Semantic.DeepEqual(c.Live.Status.AcceptedNames, c.Next.Spec.Names) {
		return nil, nil
	}
	others, err := c.Names.inGroup(ctx, c.Next.Spec.Group)
	if err != nil {
		return nil, fmt.Errorf("finding the names taken in the group %s: %w", c.Next.Spec.Group, err)
	}
	var clashes []string
	for _, name := range claimsOf(c.Next.Spec.Names) {
		for _, other := range others[name] {
			if other != c.Next.Name {
				clashes = append(clashes, fmt.Sprintf("the %s %q is taken by %s", name.space, name.text, other))
			}
		}
	}
	if len(clashes) == 0 {
		return nil, nil
	}
	slices.Sort(clashes)
	return c.found(report.NameConflict, "In its group, %s. Change spec.names with patches, or exclude one of the CRDs.",
		prose.List(slices.Compact(clashes), shownPaths)), nil
}
