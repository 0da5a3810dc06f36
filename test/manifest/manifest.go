// Package manifest renders the project's chart for tests, and reads the objects in it.
package manifest

import (
	"maps"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	"helm.sh/helm/v3/pkg/releaseutil"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/config"
)

// Objects are keyed by "KIND NAMESPACE/NAME".
type Objects map[string]*unstructured.Unstructured

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Parse reads a stream of YAML documents.
func Parse(t *testing.T, manifest string) Objects {
	t.Helper()
	all := Objects{}
	for _, document := range releaseutil.SplitManifests(manifest) {
		var object unstructured.Unstructured
		if Must(t, yaml.UnmarshalStrict([]byte(document), &object.Object)); len(object.Object) > 0 {
			all[object.GetKind()+" "+object.GetNamespace()+"/"+object.GetName()] = &object
		}
	}
	return all
}

const notes = "crdsync/templates/NOTES.txt"

func renderFiles(t *testing.T, namespace, values string) (map[string]string, error) {
	t.Helper()
	_, file, _, _ := goruntime.Caller(0)
	chart, err := loader.Load(filepath.Join(filepath.Dir(file), "../../deploy/chart"))
	Must(t, err)
	given, err := chartutil.ReadValues([]byte(values))
	Must(t, err)
	all, err := chartutil.ToRenderValues(chart, given, chartutil.ReleaseOptions{Name: "crdsync", Namespace: namespace}, nil)
	if err != nil {
		return nil, err
	}
	return engine.Render(chart, all)
}

// Notes returns what Helm prints after an install.
func Notes(t *testing.T, namespace, values string) string {
	t.Helper()
	files, err := renderFiles(t, namespace, values)
	Must(t, err)
	return files[notes]
}

// TryRender renders the chart as the release crdsync.
func TryRender(t *testing.T, namespace, values string) (Objects, error) {
	t.Helper()
	files, err := renderFiles(t, namespace, values)
	if err != nil {
		return nil, err
	}
	delete(files, notes)
	return Parse(t, strings.Join(slices.Collect(maps.Values(files)), "\n---\n")), nil
}

// Render is TryRender for values that have to be valid.
func Render(t *testing.T, namespace, values string) Objects {
	t.Helper()
	all, err := TryRender(t, namespace, values)
	Must(t, err)
	return all
}

// Decode returns an object as its API type, and fails on a field that the type lacks.
func Decode[T any](t *testing.T, all Objects, key string) (typed T) {
	t.Helper()
	if all[key] == nil {
		t.Fatalf("no %s among %q", key, slices.Sorted(maps.Keys(all)))
	}
	Must(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(all[key].Object, &typed, true))
	return typed
}

// LoadConfig reads the rendered config as the daemon would.
func LoadConfig(t *testing.T, all Objects, namespace string) *config.Config {
	t.Helper()
	text, _, err := unstructured.NestedString(all["ConfigMap "+namespace+"/crdsync.config"].Object, "data", "crdsync.yaml")
	Must(t, err)
	cfg, err := config.Parse([]byte(text), "crdsync.yaml")
	Must(t, err)
	return cfg
}

// Grants returns each thing that the roles allow, as "NAMESPACE VERB RESOURCE.GROUP NAME".
func Grants(t *testing.T, all Objects) sets.Set[string] {
	t.Helper()
	granted := sets.New[string]()
	for key, object := range all {
		if !strings.HasSuffix(object.GetKind(), "Role") {
			continue
		}
		for _, rule := range Decode[rbacv1.Role](t, all, key).Rules {
			if len(rule.ResourceNames) == 0 {
				rule.ResourceNames = []string{""}
			}
			for _, verb := range rule.Verbs {
				for _, resource := range rule.Resources {
					for _, group := range rule.APIGroups {
						for _, name := range rule.ResourceNames {
							granted.Insert(strings.Join(strings.Fields(object.GetNamespace()+" "+verb+" "+strings.TrimSuffix(resource+"."+group, ".")+" "+name), " "))
						}
					}
				}
			}
		}
	}
	return granted
}
