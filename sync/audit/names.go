package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// names has the resource that kubectl takes each word for.
type names map[string]schema.GroupResource

// namesIn goes as kubectl does: any plural or singular wins over a short name, and else the first in discovery.
func namesIn(ctx context.Context, client *cluster.Client) (names, error) {
	all, err := client.All(ctx)
	short, full := names{}, names{}
	for _, served := range slices.Backward(all) {
		resource := schema.GroupResource{Group: served.Group, Resource: served.Resource}
		full[served.Resource], full[served.SingularResource] = resource, resource
		for _, name := range served.ShortNames {
			short[name] = resource
		}
	}
	maps.Copy(short, full)
	return short, err
}

func (n names) conflicts(live *crdspec.CRD) (findings []report.Finding) {
	add := func(format string, args ...any) {
		findings = append(findings, report.Finding{Code: report.NameConflict, CRD: live.Name, Message: fmt.Sprintf(format, args...)})
	}
	if apihelpers.IsCRDConditionFalse(live, apiextensionsv1.NamesAccepted) {
		add("The API server has not accepted its names: %s. Rename or remove one of the CRDs that ask for it.", apihelpers.FindCRDCondition(live, apiextensionsv1.NamesAccepted).Message)
		return findings
	}
	for _, name := range live.Spec.Names.ShortNames {
		if other, known := n[name]; known && other != crdspec.GroupResource(live.Name) {
			add("kubectl takes the short name %q for %s, also in a delete. Use the full name: kubectl get %s", name, other, live.Name)
		}
	}
	return findings
}
