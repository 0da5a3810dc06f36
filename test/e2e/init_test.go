package e2e

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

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
		wantEqual(n, "keepNewer", src.KeepNewer, true)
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

func TestInitAdoptsOnlyWhatIsTheReleases(t *testing.T) {
	t.Parallel()
	n := newNeighbourhood(harness.Isolated(t))
	n.Create("user", neighbourCRDs())
	const byHelm = "helm-controller"
	marked := func(kind string, labels, annotations map[string]string) fixture.CRD {
		crd := n.Kind(kind).WithFields("older")
		crd.Labels, crd.Annotations = labels, annotations
		return crd
	}
	claim := func(release string) map[string]string {
		return map[string]string{"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": n.Namespace}
	}
	origin := map[string]string{"helm.toolkit.fluxcd.io/name": "shop", "helm.toolkit.fluxcd.io/namespace": n.Namespace}
	n.Create(byHelm, fixture.YAML(n.Kind("Same"), marked("Claimed", nil, claim("renamed")), marked("Labelled", origin, nil)))
	n.Create(byHelm, fixture.YAML(marked("Other", nil, nil), marked("Foreign", nil, claim("another")), n.Kind("Skipped")))
	n.Create("kubectl", fixture.YAML(n.Kind("Manual")))
	var shipped []fixture.CRD
	for _, kind := range []string{"Same", "Claimed", "Labelled", "Other", "Foreign", "Manual", "Absent"} {
		shipped = append(shipped, n.Kind(kind))
	}
	n.publish("shop", "1.0.0", shipped...)
	n.release("shop", "shop", "1.0.0", "releaseName: renamed")
	// The first in the file ships a copy of a CRD that is the second's.
	n.publish("bundle", "1.0.0", n.Kind("Skipped"), n.Kind("Same").WithFields("bundled"))
	n.release("bundle", "bundle", "1.0.0", "install: {crds: Skip}, upgrade: {crds: Skip}")
	// Helm passes over a CRD that exists.
	n.Create("helm", fixture.YAML(marked("Existing", nil, nil)))
	n.Must(n.Helm().Install("plain", n.WriteFile("plain.tgz", string(n.publish("plain", "1.0.0", n.Kind("Existing"), n.Kind("Fresh")))), nil))
	n.Environ = []string{"HELM_REPOSITORY_CONFIG=" + n.WriteFile("repositories.yaml", "repositories: [{name: ours, url: '"+n.charts.URL+"'}]")}

	names := func(kinds ...string) (names []string) {
		for _, kind := range kinds {
			names = append(names, n.Kind(kind).Name())
		}
		return names
	}
	want := map[string]config.Adopt{"shop": names("Claimed", "Labelled", "Same"), "plain": names("Fresh")}
	printed, adopted := runInit(n.Env)
	wantEqual(t, "what each source adopts", adopted, want)
	wantText(t, printed, "# - name: bundle", n.Kind("Skipped").Name()+": The release skips it", n.Kind("Same").Name()+": The source shop has it",
		n.Kind("Other").Name()+": It differs", n.Kind("Existing").Name()+": It differs", n.Kind("Manual").Name()+": No field manager",
		n.Kind("Foreign").Name()+": It is marked for the Helm release "+n.Namespace+"/another")

	wantEqual(t, "the CRDs that a sync writes", syncedCRDs(n.Env), names("Absent", "Claimed", "Fresh", "Labelled", "Same"))
	// The source that follows no release now comes from its inventory, and has nothing left to adopt.
	want["shop"], want["plain"] = names("Absent", "Claimed", "Labelled", "Same"), nil
	_, adopted = runInit(n.Env)
	wantEqual(t, "what a second init adopts", adopted, want)
}

func TestInitLeavesAnotherVendorsCRDs(t *testing.T) {
	n := newNeighbourhood(corpusEnv(t))
	n.Create("user", neighbourCRDs())
	installAs(n.Env, "helm", "crunchy-pgo-crds", "v5.8.5")
	percona := n.Expect(done, fromCorpus(n.Env, "render", "percona-postgresql-operator", "v2.8.2")...).Stdout
	n.charts.Add(server.Chart(t, "percona", "1.0.0", map[string]string{"crds/crds.yaml": percona}))

	for _, spec := range []string{"", "install: {crds: Skip}, upgrade: {crds: Skip}"} {
		n.release("percona", "percona", "1.0.0", spec)
		_, adopted := runInit(n.Env)
		wantEqual(t, "what each source adopts", adopted, map[string]config.Adopt{"percona": nil})
	}
	written := syncedCRDs(n.Env)
	wantEqual(t, "the CRDs written", len(written), 4)
	for _, name := range written {
		wantText(t, name, ".pgv2.percona.com")
	}
}

// runInit makes the output of init the config, and returns it with what each source adopts.
func runInit(e *harness.Env) (printed string, adopted map[string]config.Adopt) {
	e.Helper()
	printed = e.Expect(done, "init", "--inventory-namespace", e.Namespace).Stdout
	cfg, err := config.Load(e.WriteFile("crdsync.yaml", printed))
	e.Must(err)
	adopted = map[string]config.Adopt{}
	for _, src := range cfg.Sources {
		adopted[src.Name] = src.Adopt
	}
	return printed, adopted
}

// syncedCRDs syncs the config, and returns the CRDs that were written.
func syncedCRDs(e *harness.Env) []string {
	e.Helper()
	return sets.List(sets.New(writtenCRDs(e, func() { e.Report(done, "sync") })...))
}

func TestInitSaysWhatItCannotRead(t *testing.T) {
	e := harness.New(t)
	becomeBlind(e)
	printed := e.Expect(done, "init", "--inventory-namespace", e.Namespace).Stdout
	wantText(t, printed, "namespace: "+e.Namespace, "These could not be read", "Helm keeps its releases in Secrets")
	e.WriteFile("crdsync.yaml", printed)
	wantEqual(t, "the sources", len(e.Report(done, "plan").Sources), 0)
}
