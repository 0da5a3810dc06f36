package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/cluster"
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

// Names knows which CRD will hold which name once a revision is written.
type Names struct {
	Client *cluster.Client
	// Rendered returns the names that the CRDs about to be written ask for, by CRD.
	Rendered func() map[string]apiextensionsv1.CustomResourceDefinitionNames
	// Live is every CRD in the cluster.
	Live map[string]*cluster.Metadata

	mu     sync.Mutex
	groups map[string]map[claim][]string
}

// claim is a name in one of a group's two name spaces.
type claim struct {
	space, text string
}

func claimsOf(names apiextensionsv1.CustomResourceDefinitionNames) []claim {
	claims := []claim{
		{"kind", names.Kind},
		{"kind", cmp.Or(names.ListKind, names.Kind+"List")},
		{"name", names.Plural},
		{"name", cmp.Or(names.Singular, strings.ToLower(names.Kind))},
	}
	for _, short := range names.ShortNames {
		claims = append(claims, claim{"name", short})
	}
	return claims
}

func (n *Names) inGroup(ctx context.Context, group string) (map[claim][]string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if holders, known := n.groups[group]; known {
		return holders, nil
	}
	byCRD := map[string]apiextensionsv1.CustomResourceDefinitionNames{}
	for crd, names := range n.Rendered() {
		if crdspec.GroupResource(crd).Group == group {
			byCRD[crd] = names
		}
	}
	if err := n.addLive(ctx, group, byCRD); err != nil {
		return nil, err
	}
	holders := map[claim][]string{}
	for crd, names := range byCRD {
		for _, name := range claimsOf(names) {
			holders[name] = append(holders[name], crd)
		}
	}
	if n.groups == nil {
		n.groups = map[string]map[claim][]string{}
	}
	n.groups[group] = holders
	return holders, nil
}

// addLive reads names from discovery, and a whole CRD only if it is not there.
func (n *Names) addLive(ctx context.Context, group string, byCRD map[string]apiextensionsv1.CustomResourceDefinitionNames) error {
	missing := sets.New[string]()
	for crd := range n.Live {
		if _, known := byCRD[crd]; !known && crdspec.GroupResource(crd).Group == group {
			missing.Insert(crd)
		}
	}
	if missing.Len() == 0 {
		return nil
	}
	versions, err := n.Client.Versions(ctx, group)
	if err != nil {
		return err
	}
	for _, version := range versions {
		// A version that does not answer leaves its CRDs to be read below.
		resources, _ := n.Client.Resources(ctx, schema.GroupVersion{Group: group, Version: version})
		for _, r := range resources {
			if crd := r.Name + "." + group; missing.Has(crd) {
				byCRD[crd] = apiextensionsv1.CustomResourceDefinitionNames{Plural: r.Name, Singular: r.SingularName, ShortNames: r.ShortNames, Kind: r.Kind}
				missing.Delete(crd)
			}
		}
	}
	for name := range missing {
		crd, err := n.Client.Get(ctx, name)
		if err != nil {
			return err
		}
		if crd != nil {
			byCRD[name] = crd.Status.AcceptedNames
		}
	}
	return nil
}
