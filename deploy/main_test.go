// Package deploy tests the chart and the kustomize bases, without a cluster.
package deploy

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	"helm.sh/helm/v3/pkg/releaseutil"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/config"
)

// objects are keyed by "KIND NAMESPACE/NAME".
type objects map[string]*object

type object = unstructured.Unstructured

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t *testing.T, manifest string) objects {
	t.Helper()
	all := objects{}
	for _, document := range releaseutil.SplitManifests(manifest) {
		var object unstructured.Unstructured
		if must(t, yaml.UnmarshalStrict([]byte(document), &object.Object)); len(object.Object) > 0 {
			all[object.GetKind()+" "+object.GetNamespace()+"/"+object.GetName()] = &object
		}
	}
	return all
}

// tryRender renders the chart as the release crdsync.
func tryRender(t *testing.T, namespace, values string) (objects, error) {
	t.Helper()
	chart, err := loader.Load("chart")
	must(t, err)
	given, err := chartutil.ReadValues([]byte(values))
	must(t, err)
	all, err := chartutil.ToRenderValues(chart, given, chartutil.ReleaseOptions{Name: "crdsync", Namespace: namespace}, nil)
	if err != nil {
		return nil, err
	}
	files, err := engine.Render(chart, all)
	if err != nil {
		return nil, err
	}
	delete(files, "crdsync/templates/NOTES.txt")
	return parse(t, strings.Join(slices.Collect(maps.Values(files)), "\n---\n")), nil
}

func render(t *testing.T, namespace, values string) objects {
	t.Helper()
	all, err := tryRender(t, namespace, values)
	must(t, err)
	return all
}

// decode returns an object as its API type, and fails on a field that the type lacks.
func decode[T any](t *testing.T, all objects, key string) (typed T) {
	t.Helper()
	if all[key] == nil {
		t.Fatalf("no %s among %q", key, slices.Sorted(maps.Keys(all)))
	}
	must(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(all[key].Object, &typed, true))
	return typed
}

// loadConfig reads the rendered config as the daemon would.
func loadConfig(t *testing.T, all objects, namespace string) *config.Config {
	t.Helper()
	text, _, err := unstructured.NestedString(all["ConfigMap "+namespace+"/crdsync.config"].Object, "data", "crdsync.yaml")
	must(t, err)
	cfg, err := config.Parse([]byte(text), "crdsync.yaml")
	must(t, err)
	return cfg
}
