package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

var (
	helmReleases = schema.GroupVersionResource{Group: "helm.toolkit.fluxcd.io", Version: "v2", Resource: "helmreleases"}
	helmCharts   = schema.GroupVersionResource{Group: "source.toolkit.fluxcd.io", Version: "v1", Resource: "helmcharts"}
	applications = schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "applications"}
)

// neighbourCRDs have the names of Flux's and Argo CD's, and no schema.
func neighbourCRDs() string {
	var manifest strings.Builder
	for _, fields := range []string{
		"HelmRelease helmreleases helm.toolkit.fluxcd.io v2", "Kustomization kustomizations kustomize.toolkit.fluxcd.io v1",
		"HelmChart helmcharts source.toolkit.fluxcd.io v1", "HelmRepository helmrepositories source.toolkit.fluxcd.io v1",
		"GitRepository gitrepositories source.toolkit.fluxcd.io v1", "Application applications argoproj.io v1alpha1",
	} {
		f, subresources := strings.Fields(fields), "{status: {}}"
		if f[0] == "Application" {
			subresources = "{}"
		}
		fmt.Fprintf(&manifest, `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[2]s.%[3]s},
 spec: {group: %[3]s, scope: Namespaced, names: {kind: %[1]s, plural: %[2]s}, versions: [{name: %[4]s, served: true, storage: true,
  subresources: %[5]s, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
`, f[0], f[1], f[2], f[3], subresources)
	}
	return manifest.String()
}

// TestBesideNeighbours has a server of its own, since the neighbours' CRDs have fixed names.
func TestBesideNeighbours(t *testing.T) {
	t.Parallel()
	plane := harness.Isolated(t).ControlPlane
	if !t.Run("releases whose CRDs crdsync itself installs are watched", func(t *testing.T) { followFromBootstrap(newNeighbourhood(harness.On(t, plane))) }) {
		return
	}
	// It sees every namespace, so it has the cluster to itself.
	t.Run("init passes plan unedited", func(t *testing.T) { initPassesPlan(newNeighbourhood(harness.On(t, plane))) })
	for name, test := range map[string]func(*neighbourhood){
		"a glob stands for the matches that ship CRDs": followGlobOnce,
		"a Secret that cannot be read gives the rule":  followWithLeastRights,
		"the daemon moves with a release":              followMoves,
		"a revert keeps the newer CRDs":                followRevert,
		"the daemon keeps a glob's members":            followGlobInDaemon,
		"watches end with the sources that need them":  followWatchesEnd,
		"the recipes pass a dry run":                   func(n *neighbourhood) { dryRunRecipes(n.Env) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newNeighbourhood(harness.On(t, plane)))
		})
	}
}

// neighbourhood does what Flux's and Argo CD's users and controllers would, with one chart repository.
type neighbourhood struct {
	*harness.Env
	charts *server.ChartRepo
}

func newNeighbourhood(e *harness.Env) *neighbourhood {
	return &neighbourhood{e, server.NewChartRepo(e.TB)}
}

// publish returns the chart, which has the CRDs in crds/.
func (n *neighbourhood) publish(chart, version string, crds ...fixture.CRD) []byte {
	packed := server.Chart(n.TB, chart, version, map[string]string{"crds/crds.yaml": fixture.YAML(crds...)})
	n.charts.Add(packed)
	return packed
}

func chartSpec(chart, version string) string {
	return fmt.Sprintf("chart: %s, version: '%s', sourceRef: {kind: HelmRepository, name: charts}", chart, version)
}

func (n *neighbourhood) release(name, chart, version, more string) {
	n.Helper()
	n.Apply("user", fmt.Sprintf(`
{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts}, spec: {url: '%s'}}
---
{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: %s}, spec: {interval: 1h, chart: {spec: {%s}}, %s}}`,
		n.charts.URL, name, chartSpec(chart, version), more))
}

// fluxResolves writes the HelmChart that helm-controller would, and the status that source-controller would.
func (n *neighbourhood) fluxResolves(release, chart, wanted, version string) {
	n.Helper()
	built := n.Apply("helm-controller", fmt.Sprintf("{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmChart, metadata: {name: %s-%s}, spec: {interval: 1h, %s}}",
		n.Namespace, release, chartSpec(chart, wanted)))
	n.Patch("source-controller", helmCharts, n.Namespace, built.GetName(), fmt.Sprintf(
		"status: {observedGeneration: %d, artifact: {revision: %s, path: chart.tgz, url: '%s/chart.tgz', digest: 'sha256:%064d', lastUpdateTime: '2026-01-01T00:00:00Z'}}",
		built.GetGeneration(), version, n.charts.URL, 0), "status")
}

func (n *neighbourhood) appSpec(chart, version string) string {
	return fmt.Sprintf("source: {repoURL: '%s', chart: %s, targetRevision: '%s'}, destination: {name: in-cluster, namespace: %s}", n.charts.URL, chart, version, n.Namespace)
}

func (n *neighbourhood) application(name, chart, version string) {
	n.Helper()
	n.Apply("user", fmt.Sprintf("{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: %s}, spec: {project: default, %s}}", name, n.appSpec(chart, version)))
}

func (n *neighbourhood) argoResolves(name, chart, wanted, version string) {
	n.Helper()
	n.Patch("argocd-application-controller", applications, n.Namespace, name,
		fmt.Sprintf("status: {sync: {status: OutOfSync, revision: %s, comparedTo: {%s}}}", version, n.appSpec(chart, wanted)))
}

func (n *neighbourhood) awaitVersion(source, version string) {
	n.Helper()
	n.Eventually(source+" is Ready at "+version, func() bool {
		inv := n.Inventory(source)
		return inv.Report.State == report.Ready && inv.Ready.Version == version
	})
}

func (n *neighbourhood) awaitError(source, phrase string) {
	n.Helper()
	n.Eventually(source+" fails with "+phrase, func() bool { return strings.Contains(n.Inventory(source).Report.Error, phrase) })
}

// member is the name of a release's source under the glob "all".
// declaredRepository and declaredRelease are manifests for follow.path.
func (n *neighbourhood) declaredRepository() string {
	return fmt.Sprintf("---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts, namespace: %s}, spec: {url: %q}}\n", n.Namespace, n.charts.URL)
}

func (n *neighbourhood) declaredRelease(chart, version string) string {
	return fmt.Sprintf("---\n{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: %s, namespace: %s}, spec: {chart: {spec: {%s}}}}\n",
		chart, n.Namespace, chartSpec(chart, version))
}

func (n *neighbourhood) member(release string) string { return "all-" + n.Namespace + "-" + release }

func followGlobOnce(n *neighbourhood) {
	n.publish("widgets", "1.0.0", n.Widget())
	n.publish("gadgets", "1.0.0", n.Kind("Gadget"))
	n.publish("plain", "1.0.0")
	n.release("widgets", "widgets", "1.0.0", "")
	n.release("plain", "plain", "1.0.0", "")
	n.release("remote", "widgets", "1.0.0", "kubeConfig: {secretRef: {name: other}}")
	n.release("named", "gadgets", "1.0.0", "install: {crds: Skip}, upgrade: {crds: Skip}")
	n.WriteConfig("sources: [{name: all, follow: {helmRelease: '%[1]s/*'}}, {name: own, wave: 1, follow: {helmRelease: %[1]s/named}}]", n.Namespace)

	for range 2 { // The second run skips the render.
		r := n.Report(done, "sync")
		wantEqual(n, "the states", states(r), []report.State{report.Suspended, report.Ready, report.Ready})
		wantEqual(n, "the match's name", r.Sources[1].Name, n.member("widgets"))
		wantText(n, r.Sources[0].Error, "remote", "another cluster")
		finding(n.Env, r.Sources[1], report.NeighbourWrites, "HelmRelease "+n.Namespace+"/widgets", "upgrade.crds to Skip")
		wantNoFindings(n.Env, r.Sources[2])
	}
	wantEqual(n, "the inventories", len(n.Report(done, "status").Sources), 2)
	wantEqual(n, "the first in the config's order", n.Report(done, "status", "-c", "crdsync.yaml").Sources[0].Name, n.member("widgets"))
	wantEqual(n, "what --source selects of a glob", len(n.Report(done, "plan", "--source", "all").Sources), 2)
	wantEqual(n, "what it selects of a match", n.Source(done, "plan", "--source", n.member("widgets")).Version, "1.0.0")
	rendered := n.Expect(done, "render", "--source", "all")
	wantEqual(n, "the CRDs rendered", len(n.Parse(rendered.Stdout)), 1)
	wantText(n, rendered.Stderr, "Skipped "+n.member("remote"))

	// A match that has had CRDs is not hidden, and the inventory of one that only ever failed is removed.
	n.release("widgets", "plain", "1.0.0", "")
	n.release("plain", "plain", "9.9.9", "")
	n.release("range", "plain", "1.x", "")
	wantEqual(n, "the states", states(n.Report(failed, "sync", "--source", "all")), []report.State{report.Failed, report.Failed, report.Suspended, report.Failed})
	wantEqual(n, "the inventories", len(n.Report(done, "status").Sources), 3)
	n.release("plain", "plain", "1.0.0", "")
	wantEqual(n, "the sources reported", len(n.Report(done, "sync", "--source", n.member("plain")).Sources), 0)
	wantEqual(n, "the inventories", len(n.Report(done, "status").Sources), 2)

	n.WriteConfig("sources: [{name: remote, follow: {helmRelease: %[1]s/remote}}, {name: missing, follow: {application: %[1]s/none}}]", n.Namespace)
	r := n.Report(failed, "plan")
	wantEqual(n, "the states of releases that are named", states(r), []report.State{report.Failed, report.Failed})
	wantText(n, r.Sources[1].Error, "Application "+n.Namespace+"/none does not exist")
}

func followWithLeastRights(n *neighbourhood) {
	n.publish("widgets", "1.0.0", n.Widget())
	n.Create("user", "{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {values.yaml: 'password: correct-horse'}}")
	n.release("widgets", "widgets", "1.0.0", "valuesFrom: [{kind: Secret, name: values}]")
	n.WriteConfig("sources: [{name: all, follow: {helmRelease: '%s/*'}}]", n.Namespace)
	becomeBlind(n.Env)
	wantText(n, n.Source(failed, "sync").Error, `{apiGroups: ["helm.toolkit.fluxcd.io"], resources: [helmreleases], verbs: [get, list, watch]}`)
	wantEqual(n, "whether the glob has an inventory", n.Inventory("all").Exists(), false)

	grant(n.Env, "flux", "{apiGroups: [helm.toolkit.fluxcd.io, source.toolkit.fluxcd.io], resources: ['*'], verbs: [get, list]}")
	const rule = `{apiGroups: [""], resources: [secrets], resourceNames: [values], verbs: [get]}`
	wantText(n, n.Source(failed, "sync").Error, "a Role in the namespace "+n.Namespace, rule)
	grant(n.Env, "secret", rule)
	for _, request := range n.Audit(func() { n.Source(done, "sync") }) {
		if request.Resource == "secrets" && request.Verb != "get" {
			n.Errorf("Secrets are to be read by name: %s", request)
		}
	}

	n.application("private", "widgets", "1.0.0")
	n.charts.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusUnauthorized) })
	grant(n.Env, "argo", "{apiGroups: [argoproj.io], resources: [applications], verbs: [get]}")
	n.WriteConfig("sources: [{name: private, follow: {application: %s/private}}]", n.Namespace)
	wantText(n, n.Source(failed, "plan").Error, "401", "only be found by listing Secrets", "its own auth")
}

func TestFollowPathNeedsNoNeighbour(t *testing.T) {
	n := newNeighbourhood(harness.New(t))
	n.publish("widgets", "1.0.0", n.Widget().WithFields("size", "colour"))
	n.publish("widgets", "1.1.0", n.Widget().WithFields("size"))
	declare := func(version string) {
		n.WriteFile("apps/widgets.yaml", "{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: widgets, namespace: argocd}, spec: {"+n.appSpec("widgets", version)+"}}")
	}
	n.WriteConfig("sources: [{name: all, follow: {application: '*/*', path: apps}}]")
	declare("1.0.0")
	n.WriteFile("old.yaml", n.Expect(done, "render").Stdout)
	declare("1.x")
	n.WriteFile("new.yaml", n.Expect(done, "render").Stdout)
	wantText(t, n.Expect(blocked, "diff", "old.yaml", "new.yaml", "-o", "markdown").Stdout, "colour")

	wantEqual(t, "the version", n.Source(done, "sync").Version, "1.1.0")
	declare("1.0.0")
	finding(n.Env, n.Source(blocked, "sync"), report.Downgrade, "1.0.0", "1.1.0")
}
