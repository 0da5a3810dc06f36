// Package deploy tests the chart and the kustomize bases, without a cluster.
package deploy

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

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

func TestChartKnowsEveryBuiltInGroup(t *testing.T) {
	text, err := os.ReadFile("chart/built-in-groups.yaml")
	manifest.Must(t, err)
	var listed []string
	manifest.Must(t, yaml.Unmarshal(text, &listed))
	for _, version := range scheme.Scheme.PrioritizedVersionsAllGroups() {
		// The server refuses a CRD whose group has no dot.
		if strings.Contains(version.Group, ".") && !slices.Contains(listed, version.Group) {
			t.Errorf("add %s to built-in-groups.yaml", version.Group)
		}
	}
}

func TestMigrateWritesOnlyToTheSourcesGroups(t *testing.T) {
	granted := manifest.Grants(t, manifest.Render(t, "ops", `
rbac: {groups: [example.com], readOnlyGroups: [Example.org]}
config: {sources: [{name: a, migrate: true, local: {path: crds}}]}`))
	if !granted.HasAll("patch *.example.com", "list *.example.org") || granted.Has("patch *.example.org") {
		t.Errorf("granted %q", sets.List(granted))
	}
}
