package deploy

import (
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/manifest"
)

var ignoreHelmLabels = cmpopts.IgnoreMapEntries(func(key string, _ any) bool {
	return key == "helm.sh/chart" || key == "app.kubernetes.io/managed-by" || key == "app.kubernetes.io/version"
})

func kustomize(t *testing.T, dir string) manifest.Objects {
	t.Helper()
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), dir)
	manifest.Must(t, err)
	text, err := built.AsYaml()
	manifest.Must(t, err)
	return manifest.Parse(t, string(text))
}

func TestKustomizeBaseIsTheChartWithNoValues(t *testing.T) {
	base := kustomize(t, "kustomize")
	delete(base, "Namespace /"+config.DefaultNamespace) // Helm creates its own.
	chart := manifest.Render(t, config.DefaultNamespace, "")
	if diff := cmp.Diff(chart, base, ignoreHelmLabels); diff != "" {
		t.Errorf("-chart +base:\n%s", diff)
	}
}

func TestDeleteGuardIsTheSameInTheChart(t *testing.T) {
	added, without := manifest.Render(t, "ops", "deleteGuard: {enabled: true}"), manifest.Render(t, "ops", "")
	maps.DeleteFunc(added, func(key string, _ *unstructured.Unstructured) bool { return without[key] != nil })
	for _, object := range added {
		object.SetLabels(nil)
	}
	if diff := cmp.Diff(added, kustomize(t, "delete-guard")); diff != "" {
		t.Errorf("-chart +base:\n%s", diff)
	}
}
