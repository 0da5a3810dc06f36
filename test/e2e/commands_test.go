package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

func TestBadUsageFailsAndSaysWhy(t *testing.T) {
	e := harness.New(t)
	file := ship(e, e.Widget())
	e.WriteConfig("sources: [{name: crds, local: {path: crds.yaml}}]")
	e.WriteFile("typo.yaml", "sources: [{name: crds, locl: {path: crds.yaml}}]")
	requests := e.Audit(func() {
		for want, args := range map[string][]string{
			"unknown flag":                  {"sync", "--adpot"},
			`did you mean "crds"`:           {"sync", "--source", "crd"},
			`did you mean "local"`:          {"run", "-c", "typo.yaml"},
			"as -c crdsync.yaml":            {"plan", "crdsync.yaml"},
			"takes no name":                 {"status", "crds"},
			"  sync\n":                      {"snyc"},
			"is empty":                      {"sync", "--source", ""},
			"set the key there":             {"sync", "--migrate"},
			"not both":                      {"plan", file, "-c", "crdsync.yaml"},
			"--version does not go with":    {"sync", file, "--version", "1.0.0"},
			"needs an equals sign":          {"sync", file, "--adopt", "widgets.*"},
			"cannot be allowed":             {"sync", file, "--allow", "Rejected"},
			"--set password does not parse": {"render", file, "--set", "password=a,b"},
			"choose one of text, json":      {"status", "-o", "yaml"},
			"needs --repo":                  {"plan", "keda"},
			"--old-version":                 {"diff", file},
			"name it with -c":               {"plan", "-c", "absent.yaml"},
		} {
			result := e.Expect(failed, args...)
			wantText(t, result.Stderr, want)
			wantEqual(t, "stdout", result.Stdout, "")
		}
	})
	wantEqual(t, "requests", len(requests), 0)
	wantText(t, e.Report(failed, "plan", "--source", "crd").Error, "no source named")
}

func TestReportWithoutACluster(t *testing.T) {
	e := harness.New(t)
	file := ship(e, e.Widget())
	e.Kubeconfig = e.WriteFile("empty", "")
	wantText(t, e.Report(failed, "plan", file).Error, "--kubeconfig")
	wantText(t, e.Report(failed, "status").Error, "--kubeconfig")
	wantText(t, e.Expect(done, "render", file).Stdout, "name: "+e.Widget().Name())
	wantText(t, e.Expect(done, "completion", "bash").Stdout, "crdsync")
	wantText(t, e.Expect(done, "version").Stdout, "crdsync ")
}

func TestHelmFlagsReachTheChart(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget()
	widget.Labels = map[string]string{"saw": "{{.Release.Name}}.{{.Release.Namespace}}.{{.Values.a}}.{{.Values.b}}.{{range .Values.list}}{{.}}{{end}}.{{.Capabilities.KubeVersion.Minor}}"}
	e.WriteFile("chart/Chart.yaml", "{apiVersion: v2, name: widgets, version: 1.0.0}")
	e.WriteFile("chart/templates/crd.yaml", fixture.YAML(widget))
	values := e.WriteFile("values.yaml", "{a: file, b: file, list: [a, b]}")

	rendered := e.Expect(done, "render", "chart", "-n", "shop", "-f", values, "--set", "b=flag,list[1]=c", "--kube-version", "1.31.2").Stdout
	wantText(t, rendered, "saw: widgets.shop.file.flag.ac.31")
}

func TestDiff(t *testing.T) {
	e := harness.New(t)
	e.Kubeconfig = e.WriteFile("empty", "")
	repo := server.NewChartRepo(t)
	for version, fields := range map[string][]string{"1.0.0": {"size"}, "1.1.0": {"size", "colour"}, "2.0.0": {"colour"}} {
		repo.Add(server.Chart(t, "widgets", version, map[string]string{"crds/crds.yaml": fixture.YAML(e.Widget().WithFields(fields...))}))
	}
	diff := func(exit int, before, after string, flags ...string) string {
		return e.Expect(exit, append([]string{"diff", "widgets", "--repo", repo.URL, "--old-version", before, "--new-version", after}, flags...)...).Stdout
	}

	wantText(t, diff(done, "1.0.0", "1.1.0"), "+ v1 FieldAdded spec.colour", "1 change, 0 breaking.")
	wantText(t, diff(blocked, "1.1.0", "2.0.0", "-o", "markdown"), "| `"+e.Widget().Name()+"` | `v1` | `spec.size` | FieldRemoved |")
	var printed map[string][]map[string]any
	e.Must(json.Unmarshal([]byte(diff(blocked, "1.1.0", "2.0.0", "-o", "json")), &printed))
	wantEqual(t, "JSON", printed["changes"], []map[string]any{
		{"crd": e.Widget().Name(), "version": "v1", "path": "spec.size", "type": "FieldRemoved", "breaking": true, "detail": ""},
	})
	wantText(t, diff(done, "1.0.0", "1.0.0", "-o", "json"), `"changes": []`)
	wantText(t, e.Expect(blocked, "diff", "widgets", ship(e, e.Kind("Gadget")), "--repo", repo.URL, "--old-version", "1.0.0").Stdout, "+ CRDAdded", "! CRDRemoved")

	none, some := e.WriteFile("none.yaml", ""), ship(e, e.Widget())
	wantText(t, e.Expect(done, "diff", none, some).Stdout, "+ CRDAdded")
	wantText(t, e.Expect(blocked, "diff", some, none).Stdout, "! CRDRemoved")
	wantText(t, e.Expect(failed, "diff", none, none).Stderr, "no CRDs")
}

func TestUnchangedChartIsNeitherDownloadedNorRendered(t *testing.T) {
	e := harness.New(t)
	registry := server.NewRegistry(t)
	pushWidgets(registry, e, "1.0.0", e.Widget())
	e.Source(done, "sync", registry.URL("widgets"), "--version", "1.x")

	registry.ResetRequests()
	cache := t.TempDir()
	e.Source(done, "sync", registry.URL("widgets"), "--version", "1.x", "--cache-dir", cache)
	written, err := os.ReadDir(cache)
	e.Must(err)
	wantEqual(t, "downloads, and files in an empty cache", []int{registry.Count("/blobs/"), len(written)}, []int{0, 0})
}

func TestTimeoutCoversAServerThatNeverAnswers(t *testing.T) {
	e := harness.New(t)
	silent := server.New(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	e.Kubeconfig = e.WriteFile("silent", fmt.Sprintf(
		"{clusters: [{name: a, cluster: {server: %q}}], contexts: [{name: a, context: {cluster: a}}], current-context: a}", silent.BaseURL()))
	wantText(t, e.Report(failed, "sync", ship(e, e.Widget()), "--timeout", "500ms").Error, "timed out after 500ms")
}
