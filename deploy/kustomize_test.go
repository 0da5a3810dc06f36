package deploy

import (
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/crdsync/crdsync/config"
)

var ignoreHelmLabels = cmpopts.IgnoreMapEntries(func(key string, _ any) bool {
	return key == "helm.sh/chart" || key == "app.kubernetes.io/managed-by" || key == "app.kubernetes.io/version"
})

func kustomize(t *testing.T, dir string) objects {
	t.Helper()
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), dir)
	must(t, err)
	manifest, err := built.AsYaml()
	must(t, err)
	return parse(t, string(manifest))
}

func TestKustomizeBaseIsTheChartWithNoValues(t *testing.T) {
	base := kustomize(t, "kustomize")
	delete(base, "Namespace /"+config.DefaultNamespace) // Helm creates its own.
	chart := render(t, config.DefaultNamespace, "")
	if diff := cmp.Diff(chart, base, ignoreHelmLabels); diff != "" {
		t.Errorf("-chart +base:\n%s", diff)
	}
}

func TestDeleteGuardIsTheSameInTheChart(t *testing.T) {
	added, without := render(t, "ops", "deleteGuard: {enabled: true}"), render(t, "ops", "")
	maps.DeleteFunc(added, func(key string, _ *object) bool { return without[key] != nil })
	for _, object := range added {
		object.SetLabels(nil)
	}
	if diff := cmp.Diff(added, kustomize(t, "delete-guard")); diff != "" {
		t.Errorf("-chart +base:\n%s", diff)
	}
}
