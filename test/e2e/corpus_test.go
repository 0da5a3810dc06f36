package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/corpus"
	"github.com/crdsync/crdsync/test/harness"
)

// corpusEnv returns a cluster of the test's own, since real CRDs have fixed names.
func corpusEnv(t *testing.T) *harness.Env {
	corpus.All(t) // Skips without a corpus.
	t.Parallel()
	return harness.Isolated(t)
}

// renderFlags are the flags that render an entry as the corpus says.
func renderFlags(e *harness.Env, entry corpus.Entry) []string {
	values, err := json.Marshal(entry.Values)
	e.Must(err)
	return []string{
		"--name", entry.Name, "--release-name", entry.ReleaseName, "-n", cmp.Or(entry.Namespace, "default"),
		"-f", e.WriteFile("values-"+entry.Name+".json", string(values)),
	}
}

// fromCorpus returns a command's arguments for an entry as a local source.
func fromCorpus(e *harness.Env, command, name, version string, flags ...string) []string {
	entry := corpus.Get(e, name, version)
	return slices.Concat([]string{command, entry.File, "--path", entry.Path}, renderFlags(e, entry), flags)
}

func readEntry(e *harness.Env, name, version string) []byte {
	data, err := os.ReadFile(corpus.Get(e, name, version).File)
	e.Must(err)
	return data
}

// installAs creates an entry's CRDs as another tool would.
func installAs(e *harness.Env, manager, name, version string) {
	e.Create(manager, e.Expect(done, fromCorpus(e, "render", name, version)...).Stdout)
}

// keepsUntouched runs an upgrade, after which the object and every CRD have to be the same ones.
func keepsUntouched(e *harness.Env, resource schema.GroupVersionResource, name string, upgrade func()) {
	e.Helper()
	state := func() []any {
		object := e.Get(resource, name)
		return append(content(object), object.GetManagedFields(), object.GetResourceVersion())
	}
	before := state()
	for _, write := range harness.Writes(e.Audit(upgrade)) {
		if write.Verb == "delete" || !slices.Contains([]string{crdResource, "configmaps"}, write.Resource) {
			e.Errorf("the upgrade sent %s", write)
		}
	}
	wantEqual(e, "the object "+name, state(), before)
}

func resourceOf(crd, version string) schema.GroupVersionResource {
	return crdspec.GroupResource(crd).WithVersion(version)
}

// createNow does not wait for the kind, as Env.Create would.
func createNow(e *harness.Env, resource schema.GroupVersionResource, namespace, manifest string) {
	e.Helper()
	_, err := e.Dynamic.Resource(resource).Namespace(namespace).Create(e.Context(), e.Parse(manifest)[0], metav1.CreateOptions{})
	e.Must(err)
}

func TestCorpusRenders(t *testing.T) {
	entries := corpus.All(t)
	e := harness.New(t)
	for _, entry := range entries {
		args := fromCorpus(e, "render", entry.Name, entry.Version, "-o", "json")
		if slices.ContainsFunc(slices.Collect(maps.Values(entry.CRDs)), func(c corpus.CRD) bool { return strings.HasSuffix(c.APIVersion, "v1beta1") }) {
			wantText(t, e.Expect(failed, args...).Stderr, "apiextensions.k8s.io/v1beta1")
			continue
		}
		var list struct {
			Items []struct {
				APIVersion string
				Metadata   struct{ Name string }
				Spec       struct {
					Versions []struct {
						Name    string
						Storage bool
					}
				}
			}
		}
		e.Must(json.Unmarshal([]byte(e.Expect(done, args...).Stdout), &list))
		got := map[string]corpus.CRD{}
		for _, item := range list.Items {
			crd := corpus.CRD{APIVersion: item.APIVersion}
			for _, version := range item.Spec.Versions {
				if crd.Versions = append(crd.Versions, version.Name); version.Storage {
					crd.Storage = version.Name
				}
			}
			got[item.Metadata.Name] = crd
		}
		wantEqual(t, entry.Name+" "+entry.Version, got, entry.CRDs)
	}
}

// needsItsFeatures skips the rest of a test on a server that is too old for an entry's CRDs.
func needsItsFeatures(e *harness.Env, entry corpus.Entry) {
	const since = 31
	if e.ServerIsAtLeast(since) {
		return
	}
	rendered := e.Expect(done, fromCorpus(e, "render", entry.Name, entry.Version)...).Stdout
	for _, feature := range []string{"selectableFields", "isIP("} {
		if strings.Contains(rendered, feature) {
			e.NeedsServer(since, fmt.Sprintf("%q, which %s uses,", feature, entry.Version))
		}
	}
}

func TestCorpusProjectsGoThroughTheirVersions(t *testing.T) {
	projects := map[string][]corpus.Entry{}
	for _, entry := range corpus.Sample(t) {
		if entry.Name != "keda" || entry.Version != "1.5.0" {
			projects[entry.Name] = append(projects[entry.Name], entry)
		}
	}
	t.Parallel()
	for name, entries := range projects {
		if len(entries) == 1 {
			continue // Nothing to go through; the benchmarks and the other tests install these.
		}
		t.Run(name, func(t *testing.T) {
			e := corpusEnv(t)
			for _, entry := range entries {
				needsItsFeatures(e, entry)
				wantEqual(t, "state at "+entry.Version, e.Source(done, fromCorpus(e, "sync", name, entry.Version)...).State, report.Ready)
			}
			// With nothing recorded, every CRD is compared whole, and has to be found equal.
			e.Must(e.Core.CoreV1().ConfigMaps(e.Namespace).Delete(t.Context(), "crdsync-"+name, metav1.DeleteOptions{}))
			wantEqual(t, "changes afterwards", e.Source(done, fromCorpus(e, "plan", name, entries[len(entries)-1].Version)...).HasChanges(), false)
		})
	}
}
