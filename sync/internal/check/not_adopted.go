package check

import (
	"context"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/merge"
)

func notAdopted(_ context.Context, c *Change) ([]report.Finding, error) {
	if !c.Foreign || c.Source.Observe {
		return nil, nil
	}
	owner, marked := inventory.OwnerOf(c.Live)
	elsewhere := marked && owner.Namespace != c.Inventory.Owner.Namespace
	if !elsewhere && c.Source.Adopt.Matches(c.Live.Name) {
		return nil, nil
	}

	glob := c.Exclusion()
	takeOver := fmt.Sprintf("take it over with adopt: [%q] (--adopt='%[1]s')", glob)
	if elsewhere {
		takeOver = fmt.Sprintf("release it first: crdsync disown %s --inventory-namespace %s", owner.Source, owner.Namespace)
	}
	return c.found(report.NotAdopted,
		"The CRD exists and %s; %s. If it is another product's, leave it out with exclude: [%q] (--exclude '%[3]s'). If it is this source's, %s.",
		provenance(c.Live), effect(c), glob, takeOver), nil
}

func provenance(live *crdspec.CRD) string {
	if owner, ok := inventory.OwnerOf(live); ok {
		return fmt.Sprintf("belongs to the source %q in the namespace %s", owner.Source, owner.Namespace)
	}
	installer := "was installed by something else"
	if managers := merge.Installers(live); len(managers) > 0 {
		installer = fmt.Sprintf("was installed by the field manager %s", prose.List(managers, 3))
	}
	if release := marks.HelmRelease(live); release != "" {
		installer += " for the Helm release " + release
	}
	return installer
}

func effect(c *Change) string {
	switch {
	case !c.SpecChanges:
		return "its spec would stay the same"
	case slices.ContainsFunc(c.Live.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return !equality.Semantic.DeepEqual(v.Schema, ptr.Deref(crdspec.Version(c.Next, v.Name), apiextensionsv1.CustomResourceDefinitionVersion{}).Schema)
	}):
		return "its schema would change"
	}
	return "its spec would change"
}
