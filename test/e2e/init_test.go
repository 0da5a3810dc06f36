package e2e

import (
	"strings"
	"testing"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

func initPassesPlan(n *neighbourhood) {
	const private = "correct-horse"
	install := func(release string, packed []byte, values map[string]any) {
		n.Must(n.Helm().Install(release, n.WriteFile(release+".tgz", string(packed)), values))
	}
	shared := n.Kind("Shared")
	install("widgets", n.publish("widgets", "1.0.0", n.Widget(), shared), nil) // As Flux does.
	n.release("widgets", "widgets", "1.0.0", "")
	n.publish("plain", "1.0.0")
	n.release("plain", "plain", "1.0.0", "")
	n.release("remote", "widgets", "1.0.0", "kubeConfig: {}")

	n.publish("gadgets", "1.0.0", n.Kind("Gadget"), shared.WithFields("other"))
	n.Apply("argocd-controller", fixture.YAML(n.Kind("Gadget")))
	n.application("gadgets", "gadgets", "1.0.0")

	templated := server.Chart(n.TB, "gizmos", "1.10.0", map[string]string{
		"values.yaml": "crds: {enabled: false}", "templates/crds.yaml": "{{ if .Values.crds.enabled }}\n" + fixture.YAML(n.Kind("Gizmo")) + "{{ end }}",
	})
	n.charts.Add(templated)
	install("gizmos", templated, map[string]any{"crds": map[string]any{"enabled": true}, "debug": true, "password": private})
	// The repository has a chart of this name and version, but it is another.
	n.publish("unknown", "1.0.0", n.Kind("Unknown").WithFields("other"))
	install("unknown", server.Chart(n.TB, "unknown", "1.0.0", map[string]string{"crds/crds.yaml": fixture.YAML(n.Kind("Unknown"))}), nil)
	install("stack", server.Chart(n.TB, "stack", "1.0.0", map[string]string{
		"Chart.yaml":             "{apiVersion: v2, name: stack, version: 1.0.0, dependencies: [{name: crds, version: 1.0.0}]}",
		"charts/crds/Chart.yaml": "{apiVersion: v2, name: crds, version: 1.0.0}", "charts/crds/crds/crds.yaml": fixture.YAML(fixture.CRD{Kind: "Stack", Group: n.Namespace + ".example.org"}),
	}), nil)
	n.Environ = []string{"HELM_REPOSITORY_CONFIG=" + n.WriteFile("repositories.yaml", "repositories: [{name: ours, url: '"+n.charts.URL+"'}]")}

	var printed string
	wantEqual(n, "the writes", len(harness.Writes(n.Audit(func() { printed = n.Expect(done, "init").Stdout }))), 0)
	cfg, err := config.Load(n.WriteFile("crdsync.yaml", printed))
	n.Must(err)
	adopted := map[string]config.Adopt{}
	for _, src := range cfg.Sources {
		adopted[src.Name] = src.Adopt
	}
	wantEqual(n, "what each source adopts", adopted, map[string]config.Adopt{
		"widgets": {shared.Name(), n.Widget().Name()}, "gadgets": {n.Kind("Gadget").Name()}, "gizmos": {n.Kind("Gizmo").Name()},
	})
	wantEqual(n, "the Helm release's values", cfg.Sources[2].Values, config.Values{"crds": map[string]any{"enabled": true}})
	wantText(n, printed, "# - name: unknown", "url: REPOSITORY", "# - name: remote", "another cluster", "#   Flux HelmRelease "+n.Namespace+"/plain\n")
	wantText(n, printed, "# - name: stack", "Its subcharts may ship CRDs")
	_, unaccounted, _ := strings.Cut(printed, "No release accounts for")
	wantText(n, unaccounted, "#   argoproj.io\n")
	if strings.Contains(printed, private) || strings.Contains(unaccounted, n.Group) {
		n.Errorf("the config has a secret value, or lists a release's group as no release's:\n%s", printed)
	}
	for _, src := range n.Report(done, "plan").Sources {
		wantEqual(n, "the state of "+src.Name, src.State, report.OutOfSync)
	}
}

func TestInitSaysWhatItCannotRead(t *testing.T) {
	e := harness.New(t)
	becomeBlind(e)
	printed := e.Expect(done, "init", "--inventory-namespace", e.Namespace).Stdout
	wantText(t, printed, "namespace: "+e.Namespace, "These could not be read", "Helm keeps its releases in Secrets")
	e.WriteFile("crdsync.yaml", printed)
	wantEqual(t, "the sources", len(e.Report(done, "plan").Sources), 0)
}
