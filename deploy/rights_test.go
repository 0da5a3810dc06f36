// Package deploy tests the chart and the kustomize bases, without a cluster.
package deploy

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/test/manifest"
)

func TestChartGrantsListedSecretsAndConfigMapsByName(t *testing.T) {
	added := manifest.Grants(t, manifest.Render(t, "ops", "rbac: {secrets: [shop/login, shop/values, login], configMaps: [keda/values]}")).Difference(manifest.Grants(t, manifest.Render(t, "ops", "")))
	want := []string{"keda get configmaps values", "ops get secrets login", "shop get secrets login", "shop get secrets values"}
	if diff := cmp.Diff(want, sets.List(added)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestChartCanLeaveRightsToTheUser(t *testing.T) {
	for key := range manifest.Render(t, "ops", "rbac: {create: false}") {
		if strings.Contains(key, "Role") {
			t.Errorf("rendered %s", key)
		}
	}
}
