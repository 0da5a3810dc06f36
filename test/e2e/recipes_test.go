package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/harness"
)

const recipes = "../../deploy/examples"

func recipeFile(tb testing.TB, name string) string {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join(recipes, name))
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

// dryRunRecipes needs Flux's and Argo CD's CRDs.
func dryRunRecipes(e *harness.Env) {
	for _, namespace := range []string{"crdsync-system", "flux-system", "argocd", "keda"} {
		e.Apply("test", "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}")
	}
	files, err := filepath.Glob(recipes + "/*/*.yaml")
	e.Must(err)
	nested, err := filepath.Glob(recipes + "/*/*/*.yaml")
	e.Must(err)
	for _, file := range append(files, nested...) {
		name := strings.TrimPrefix(filepath.ToSlash(file), recipes+"/")
		text := recipeFile(e, name)
		switch objects := e.Parse(text); filepath.Base(name) {
		case "crdsync.yaml":
			_, err := config.Load(file)
			e.Must(err)
		case "values.yaml":
			dryRunRecipeValues(e, name, objects[0].Object)
		case "helmfile.yaml", "workflow.yaml", "kustomization.yaml": // Other tools' files, which only have to parse.
		default:
			dryRunRecipe(e, name, text)
			for _, object := range objects {
				if chart, _, _ := unstructured.NestedString(object.Object, "spec", "chart", "spec", "chart"); chart == "deploy/chart" {
					values, _, _ := unstructured.NestedMap(object.Object, "spec", "values")
					dryRunRecipeValues(e, name, values)
				}
			}
		}
	}
}

func dryRunRecipe(e *harness.Env, name, manifest string) {
	e.Helper()
	if _, err := e.TryApply(manifest, metav1.ApplyOptions{FieldManager: "test", DryRun: []string{metav1.DryRunAll}}); err != nil {
		e.Errorf("%s: %v", name, err)
	}
}

// dryRunRecipeValues checks what the chart makes of a recipe's values, and the config among them.
func dryRunRecipeValues(e *harness.Env, name string, values map[string]any) {
	text, err := yaml.Marshal(values["config"])
	e.Must(err)
	_, err = config.Parse(text, name)
	e.Must(err)
	chart, err := loader.Load("../../deploy/chart")
	e.Must(err)
	all, err := chartutil.ToRenderValues(chart, values, chartutil.ReleaseOptions{Name: "crdsync", Namespace: "crdsync-system", IsInstall: true}, chartutil.DefaultCapabilities)
	e.Must(err)
	rendered, err := engine.Render(chart, all)
	e.Must(err)
	for template, manifest := range rendered {
		if filepath.Ext(template) == ".yaml" {
			dryRunRecipe(e, name+": "+template, manifest)
		}
	}
}

// Argo CD adds an Application's commonAnnotations to the kustomization, and builds that.
func TestThePreSyncJobWaitsForTheVersionOfItsApplication(t *testing.T) {
	var application struct {
		Spec struct {
			Sources []struct {
				TargetRevision string
				Kustomize      struct{ CommonAnnotations json.RawMessage }
			}
		}
	}
	e := &harness.Env{TB: t, Dir: t.TempDir()}
	e.Must(yaml.Unmarshal([]byte(strings.Replace(recipeFile(t, "argocd-presync/application.yaml"), "2.20.2", "2.21.0", 1)), &application))
	chart, gate := application.Spec.Sources[0], application.Spec.Sources[1]
	e.WriteFile("gate.yaml", recipeFile(t, "argocd-presync/gate.yaml"))
	e.WriteFile("kustomization.yaml", recipeFile(t, "argocd-presync/kustomization.yaml")+"commonAnnotations: "+string(gate.Kustomize.CommonAnnotations))
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), e.Dir)
	e.Must(err)
	manifest, err := built.Resources()[built.Size()-1].AsYAML()
	e.Must(err)
	var job batchv1.Job
	e.Must(yaml.Unmarshal(manifest, &job))

	pod := job.Spec.Template
	variable := pod.Spec.Containers[0].Env[0]
	annotation := strings.TrimSuffix(strings.TrimPrefix(variable.ValueFrom.FieldRef.FieldPath, "metadata.annotations['"), "']")
	command := strings.ReplaceAll(strings.Join(pod.Spec.Containers[0].Args, " "), "$("+variable.Name+")", pod.Annotations[annotation])
	wantEqual(t, "the chart's version", chart.TargetRevision, "2.21.0")
	wantText(t, command, "wait keda --version=2.21.0 ")
	wantEqual(t, "the Job's hook", job.Annotations["argocd.argoproj.io/hook"], "PreSync")
}

func TestRenovateRecipeFindsEveryVersion(t *testing.T) {
	var renovate struct {
		CustomManagers []struct{ MatchStrings []string }
	}
	if err := json.Unmarshal([]byte(recipeFile(t, "renovate/renovate.json")), &renovate); err != nil {
		t.Fatal(err)
	}
	pattern := regexp.MustCompile(renovate.CustomManagers[0].MatchStrings[0]) // Renovate uses RE2 too.
	var found []string
	for _, match := range pattern.FindAllStringSubmatch(recipeFile(t, "renovate/crdsync.yaml"), -1) {
		found = append(found, match[pattern.SubexpIndex("datasource")]+" "+match[pattern.SubexpIndex("currentValue")])
	}
	cfg, err := config.Load(recipes + "/renovate/crdsync.yaml")
	if err != nil {
		t.Fatal(err)
	}
	s := cfg.Sources
	wantEqual(t, "the versions", found, []string{"helm " + s[0].Helm.Version, "docker " + s[1].OCI.Version, "github-tags " + s[2].Git.Version})
}
