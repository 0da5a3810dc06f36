package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

// Where a chart has its CRDs.
const inTemplates, inCRDs = "templates", "crds"

var ownValues = map[string]any{"password": secretValue}

func helm3(e *harness.Env) harness.Releaser { return e.Helm() }

// pack publishes a version of the chart widgets, and returns its file. A ConfigMap stands for the operator.
// A field named optional is there unless the value lean is set.
func (n *neighbourhood) pack(version, folder string, crds ...fixture.CRD) string {
	n.Helper()
	files := map[string]string{"templates/operator.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: operator},
  data: {version: "{{ .Chart.Version }}", password: "{{ .Values.password }}"}}`}
	for _, crd := range crds {
		crd.Labels = map[string]string{"helm.sh/chart": "widgets-" + version}
		// The server drops this default, which is enough for a conflict.
		text := strings.ReplaceAll(fixture.YAML(crd), "    served: true", "    served: true\n    deprecated: false")
		files[folder+"/"+crd.Name()+".yaml"] = strings.ReplaceAll(text, " optional:", ` {{ .Values.lean | default false | ternary "lean" "optional" }}:`)
	}
	packed := server.Chart(n.TB, "widgets", version, files)
	n.charts.Add(packed)
	return n.WriteFile("widgets-"+version+".tgz", string(packed))
}

func (n *neighbourhood) wantRunning(version string) {
	n.Helper()
	operator, err := n.Core.CoreV1().ConfigMaps(n.Namespace).Get(n.Context(), "operator", metav1.GetOptions{})
	n.Must(err)
	wantEqual(n, "the operator", operator.Data, map[string]string{"version": version, "password": secretValue})
}

// awaitField waits until the server keeps a new field of a Widget.
func (n *neighbourhood) awaitField(field string) {
	n.Helper()
	n.Eventually("the server has the field "+field, func() bool {
		object, err := n.TryApply(n.Widget().Object("v1", "probe", "{"+field+": x}"), metav1.ApplyOptions{FieldManager: "probe", DryRun: []string{metav1.DryRunAll}})
		return err == nil && strings.Contains(fmt.Sprint(object.Object["spec"]), field)
	})
}

func (g guarded) inventory(source string) *inventory.Inventory {
	return g.daemons().Inventory(source)
}

// wantCodes waits until a source is Ready with just these findings.
func (g guarded) wantCodes(source string, codes ...report.Code) {
	g.Helper()
	g.Eventually(fmt.Sprintf("%s is Ready with %v", source, codes), func() bool {
		last := g.inventory(source).Report
		var found []report.Code
		for _, f := range last.Findings {
			// Whether a release's write had to be repaired depends on which of the two came last.
			if f.Code != report.Repaired {
				found = append(found, f.Code)
			}
		}
		slices.Sort(found)
		return last.State == report.Ready && slices.Equal(slices.Compact(found), codes)
	})
}

// newest is a source that does not follow, and is at the chart's highest version when it is polled.
func newest(more string) func(guarded) string {
	return func(g guarded) string {
		return fmt.Sprintf("{name: %s, helm: {url: '%s', chart: widgets}, releaseName: widgets, releaseNamespace: %[1]s, adopt: true, hold: true, %[3]s}", g.Namespace, g.charts.URL, more)
	}
}

func following(key string) func(guarded) string {
	return func(g guarded) string {
		return fmt.Sprintf("{name: %s, follow: {%s: '%[1]s/*'}, adopt: true, hold: true}", g.Namespace, key)
	}
}

// matched is the name that a release gets from following.
func (g guarded) matched(release string) string {
	return g.Namespace + "-" + g.Namespace + "-" + release
}

// refusedAtMostOnce is for a release that brings a new templated CRD.
func refusedAtMostOnce(tb testing.TB, deploy func() error) {
	tb.Helper()
	if err := deploy(); err != nil {
		wantRefusal(tb, err, "Trying again will do")
		if err := deploy(); err != nil {
			tb.Fatal(err)
		}
	}
}

func (g guarded) install(helm harness.Releaser, chart string) {
	g.Helper()
	refusedAtMostOnce(g, func() error { return helm.Install("widgets", chart, ownValues) })
}

func init() { addHelmHoldCases("Helm 3", helm3) }

func addHelmHoldCases(name string, helm func(*harness.Env) harness.Releaser) {
	for _, folder := range []string{inTemplates, inCRDs} {
		holdCases[name+" waits for the CRDs in "+folder] = guardedCase{source: newest(""), test: func(g guarded) { holdUpgrades(g, helm(g.Env), folder) }}
	}
	holdCases[name+" takes a new CRD, and one that has moved"] = guardedCase{source: newest(""), test: func(g guarded) { holdNewCRDs(g, helm(g.Env)) }}
	holdCases[name+" rolls back with no conflict"] = guardedCase{source: newest(""), test: func(g guarded) { holdRollbacks(g, helm(g.Env)) }}
}

func holdUpgrades(g guarded, helm harness.Releaser, folder string) {
	widget := g.Widget()
	g.install(helm, g.pack("1.0.0", folder, widget.WithFields("size", "colour")))
	paint(g.Env)

	generation := g.CRD(widget.Name()).Generation
	g.Must(helm.Upgrade("widgets", g.pack("2.0.0", folder, widget.WithFields("size", "colour", "shape")), ownValues))
	g.wantRunning("2.0.0")
	wantEqual(g, "the fields", specFields(g.Env, widget.Name()), []string{"colour", "shape", "size"})
	wantEqual(g, "the CRD's generation", g.CRD(widget.Name()).Generation, generation+1)
	g.wantCodes(g.Namespace)

	harmful := g.pack("3.0.0", folder, widget.WithFields("size", "shape"))
	wantRefusal(g, helm.Upgrade("widgets", harmful, ownValues), "Blocked", "DataLoss", g.Namespace+"/red", "Trying again will not do")
	g.wantRunning("2.0.0")
	wantPainted(g.Env)
	awaitEvent(g.chart.Env, "Held", g.Namespace+"/widgets")

	unpaint(g.Env)
	g.Must(helm.Upgrade("widgets", harmful, ownValues))
	g.wantRunning("3.0.0")
	wantEqual(g, "the fields", specFields(g.Env, widget.Name()), []string{"shape", "size"})
}

func holdNewCRDs(g guarded, helm harness.Releaser) {
	widget, gadget := g.Widget(), g.Kind("Gadget")
	g.install(helm, g.pack("1.0.0", inCRDs, widget))
	// Helm looks at a CRD's marks before it asks, so a request of another kind has to set off the poll.
	moved := g.pack("2.0.0", inTemplates, widget)
	g.Must(helm.Upgrade("widgets", g.pack("1.0.0", inCRDs, widget), ownValues))
	g.Must(helm.Upgrade("widgets", moved, ownValues))

	added := g.pack("3.0.0", inTemplates, widget, gadget)
	refusedAtMostOnce(g, func() error {
		err := helm.Upgrade("widgets", added, ownValues)
		if err != nil {
			g.wantRunning("2.0.0")
		}
		return err
	})
	g.wantRunning("3.0.0")
	g.Create("shop", gadget.Object("v1", "one", "{size: big}"))
	g.Must(helm.Rollback("widgets", 0))
	g.Get(gadget.Resource("v1"), "one")
	g.wantCodes(g.Namespace)
}

func holdRollbacks(g guarded, helm harness.Releaser) {
	const options = "argocd.argoproj.io/sync-options"
	first, second := g.Widget().WithFields("size"), g.Widget().WithFields("size", "shape")
	first.Annotations, second.Annotations = map[string]string{options: "Replace=true"}, map[string]string{options: "ServerSideApply=true"}
	g.install(helm, g.pack("1.0.0", inTemplates, first))
	newer := g.pack("2.0.0", inTemplates, second)
	g.Must(helm.Upgrade("widgets", newer, ownValues))
	wantEqual(g, "the chart's annotation", g.CRD(first.Name()).Annotations[options], "ServerSideApply=true")
	wantEqual(g, "the mark that the chart lacks", g.CRD(first.Name()).Annotations["helm.sh/resource-policy"], "keep")

	// The source's CRD is put back, but not for ever.
	repairs := func() float64 {
		return g.chart.Pod.Metric(fmt.Sprintf("crdsync_repairs_total{source=%q}", g.Namespace))
	}
	for round := 1.0; round <= 3; round++ {
		g.Must(helm.Rollback("widgets", 1))
		g.Eventually("the CRD is put back", func() bool { return repairs() == round })
	}
	g.Must(helm.Rollback("widgets", 1))
	g.wantCodes(g.Namespace, report.NeighbourWrites)
	g.wantRunning("1.0.0")
	g.Must(helm.Upgrade("widgets", newer, ownValues))
	g.wantCodes(g.Namespace)
	wantEqual(g, "the fields", specFields(g.Env, first.Name()), []string{"shape", "size"})
}

var holdCases = map[string]guardedCase{
	"a chart that the source has not reached waits, and a source that is down holds nothing": {source: newest(""), test: func(g guarded) {
		installed := g.pack("1.0.0", inCRDs, g.Widget())
		g.install(g.Helm(), installed)
		unpublished := g.WriteFile("unpublished.tgz", string(server.Chart(g.TB, "widgets", "2.0.0", nil)))
		wantRefusal(g, g.Helm().Upgrade("widgets", unpublished, ownValues), "not Ready at 2.0.0", "1.0.0 is Ready", "move it forward")
		g.charts.Put("index.yaml", []byte("broken: ["))
		wantRefusal(g, g.Helm().Upgrade("widgets", unpublished, ownValues), "Failed", "the installed version is 1.0.0")
		g.Must(g.Helm().Upgrade("widgets", installed, ownValues))
	}},
	"an uninstall takes no objects of a kind that crdsync may not list": {source: newest(""), unreadable: true, test: func(g guarded) {
		g.install(g.Helm(), g.pack("1.0.0", inTemplates, g.Widget().WithFields("size", "colour")))
		paint(g.Env)
		if g.Helm().Uninstall("widgets") == nil {
			g.Error("it went through")
		}
		crds := g.Dynamic.Resource(crdspec.Resource)
		refusal := wantRefusal(g, crds.Delete(g.Context(), g.Widget().Name(), metav1.DeleteOptions{}), "Unverifiable", "rbac.groups")
		wantPainted(g.Env)
		waive(g.Env, refusal)
		g.Must(crds.Delete(g.Context(), g.Widget().Name(), metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	}},
	"values that change a CRD are checked": {source: newest(""), test: func(g guarded) {
		chart, lean := g.pack("1.0.0", inTemplates, g.Widget().WithFields("optional")), map[string]any{"lean": true}
		g.install(g.Helm(), chart)
		g.Create("shop", g.Widget().Object("v1", "one", "{optional: set}"))
		refusal := wantRefusal(g, g.Helm().Upgrade("widgets", chart, lean), "DataLoss", "spec.optional")
		g.wantRunning("1.0.0")
		// The one annotation gets the release past both webhooks, and crdsync then removes no field of the release's.
		waive(g.Env, refusal)
		g.Must(g.Helm().Upgrade("widgets", chart, lean))
		g.wantCodes(g.Namespace, report.NeighbourWrites, report.ValuesHidden)
		wantEqual(g, "the fields", specFields(g.Env, g.Widget().Name()), []string{"lean"})
	}},
	"a source lends its allow list": {source: newest("allow: [{code: DataLoss, crd: 'widgets.*', version: 2.x}]"), test: func(g guarded) {
		g.install(g.Helm(), g.pack("1.0.0", inCRDs, g.Widget().WithFields("size", "colour")))
		paint(g.Env)
		wantRefused(g.Env, g.Widget().WithFields("size"), "DataLoss")
		g.Must(g.Helm().Upgrade("widgets", g.pack("2.0.0", inCRDs, g.Widget().WithFields("size", "colour")), ownValues))
		wantAdmitted(g.Env, g.Widget().WithFields("size"), "DataLoss", "allow list accepts")
	}},
	"a source that waits only for the release's webhook lets it through": {source: newest(""), test: func(g guarded) {
		v1 := fixture.Version{Name: "v1", Spec: fixture.Fields("colour")}
		g.install(g.Helm(), g.pack("1.0.0", inCRDs, g.Widget().With(v1)))
		paint(g.Env)
		converted := g.Widget().With(v1, fixture.Version{Name: "v2"})
		_, ca := harness.ServeTLS(g, http.NotFound)
		converted.Conversion = serviceWebhook(g.Env, ca)
		g.Must(g.Helm().Upgrade("widgets", g.pack("2.0.0", inCRDs, converted), ownValues))
		finding(g.Env, g.inventory(g.Namespace).Report, report.ConversionUnavailable)

		harmful := converted.With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v2"})
		wantRefusal(g, g.Helm().Upgrade("widgets", g.pack("3.0.0", inCRDs, harmful), ownValues), "DataLoss")
	}},
	"a rule of the release's own does not keep a version from going": {source: newest(""), test: func(g guarded) {
		v1 := fixture.Version{Name: "v1"}
		g.install(g.Helm(), g.pack("1.0.0", inCRDs, g.Widget().With(v1, fixture.Version{Name: "v2"})))
		g.Apply("helm", ruleOnV2(g.Widget(), g.Namespace+"/other"))
		narrower := g.pack("2.0.0", inCRDs, g.Widget().With(v1))
		wantRefusal(g, g.Helm().Upgrade("widgets", narrower, ownValues), "VersionInUse")
		g.Apply("helm", ruleOnV2(g.Widget(), g.Namespace+"/widgets"))
		g.Must(g.Helm().Upgrade("widgets", narrower, ownValues))
	}},
	"a CRD in crds/ is not left to Helm, which would never write it": {source: newest(""), test: func(g guarded) {
		g.install(g.Helm(), g.pack("1.0.0", inCRDs, g.Widget().WithFields("shape")))
		wantAdmitted(g.Env, g.Widget().WithFields("legacy"))
		g.Eventually("the source is Blocked", func() bool { return g.inventory(g.Namespace).Report.State == report.Blocked })
	}},
	"a HelmRelease is held, and its revert keeps the newer CRDs": {source: following("helmRelease"), test: func(g guarded) {
		old, retired := g.Widget().WithFields("size"), g.Kind("Retired")
		first, second := g.pack("1.0.0", inCRDs, old, retired), g.pack("2.0.0", inCRDs, old.WithFields("size", "colour"))
		g.release("operator", "widgets", "2.0.0", "releaseName: widgets")
		g.install(g.Helm(), second)
		g.wantCodes(g.matched("operator"))
		paint(g.Env)

		g.release("operator", "widgets", "1.0.0", "releaseName: widgets")
		g.Must(g.Helm().Upgrade("widgets", first, ownValues))
		g.wantRunning("1.0.0")
		g.wantCodes(g.matched("operator"), report.KeptNewer)
		wantPainted(g.Env)
		g.Create("shop", retired.Object("v1", "one", "{size: big}"))

		g.release("operator", "widgets", "3.0.0", "releaseName: widgets")
		wantRefusal(g, g.Helm().Upgrade("widgets", g.pack("3.0.0", inCRDs, old), ownValues), "DataLoss", "the installed version is 2.0.0")
	}},
	"what Flux applies of a new version is not put back while that is being fetched": {source: following("helmRelease"), test: func(g guarded) {
		g.pack("1.0.0", inCRDs, g.Widget().WithFields("size", "retired"))
		g.release("widgets", "widgets", "1.0.0", "")
		g.wantCodes(g.matched("widgets"))
		newer, fetching := g.Widget().WithFields("size"), make(chan struct{})
		chart, announce := g.pack("2.0.0", inCRDs, newer), sync.OnceFunc(func() { close(fetching) })
		var fluxWrites sync.RWMutex
		fluxWrites.Lock()
		g.charts.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			announce()
			fluxWrites.RLock()
			defer fluxWrites.RUnlock()
			time.Sleep(500 * time.Millisecond) // A slow repository leaves time for a repair.
			next.ServeHTTP(w, r)
		})
		g.release("widgets", "widgets", "2.0.0", "")
		<-fetching
		g.Apply("helm-controller", fixture.YAML(newer))
		fluxWrites.Unlock()
		g.install(g.Helm(), chart)
		wantEqual(g, "the CRD's generation", g.CRD(newer.Name()).Generation, 2)
	}},
	"a release without CRDs goes on, also if its chart is out of reach": {source: following("helmRelease"), test: func(g guarded) {
		g.release("widgets", "widgets", "1.0.0", "")
		g.Must(g.Helm().Install("widgets", g.pack("1.0.0", inCRDs), ownValues))
		wantEqual(g, "whether it has an inventory", g.inventory(g.matched("widgets")).Exists(), false)

		g.release("widgets", "private", "2.0.0", "")
		wantRefusal(g, g.Helm().Upgrade("widgets", g.pack("2.0.0", inCRDs, g.Widget()), ownValues), "Failed", "private")
		g.Must(g.Helm().Upgrade("widgets", g.pack("2.0.0", inCRDs), ownValues))
		g.Must(g.Helm().Install("unfollowed", g.WriteFile("other.tgz", string(server.Chart(g.TB, "other", "1.0.0", nil))), nil))
	}},
	"an Application's sync is held, and its rollback is not": {source: following("application"), test: func(g guarded) {
		startSync := func(revision string, automated bool) error {
			_, err := g.TryApply(fmt.Sprintf("{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: app}, operation: {sync: {revision: %s}, initiatedBy: {automated: %t}}}",
				revision, automated), metav1.ApplyOptions{FieldManager: "argocd-server"})
			g.Patch("argocd-application-controller", applications, g.Namespace, "app", "operation: null")
			return err
		}
		g.pack("1.0.0", inTemplates, g.Widget().WithFields("size", "colour"))
		g.application("app", "widgets", "1.0.0")
		g.Must(startSync("1.0.0", true))
		wantEqual(g, "Helm's claim", g.CRD(g.Widget().Name()).Annotations["meta.helm.sh/release-name"], "")
		g.Patch("argocd-application-controller", applications, g.Namespace, "app", "status: {history: [{revision: 0.9.0}, {revision: 1.0.0}]}")
		paint(g.Env)

		// Argo CD records the revision of a range only after its first try.
		g.pack("1.1.0", inTemplates, g.Widget().WithFields("size", "colour", "shape"))
		g.application("app", "widgets", "1.x")
		g.argoResolves("app", "widgets", "1.x", "1.0.0")
		wantRefusal(g, startSync("1.1.0", true), "Trying again will do")
		g.argoResolves("app", "widgets", "1.x", "1.1.0")
		g.Must(startSync("1.1.0", true))
		wantEqual(g, "the fields", specFields(g.Env, g.Widget().Name()), []string{"colour", "shape", "size"})

		g.pack("2.0.0", inTemplates, g.Widget().WithFields("size"))
		g.application("app", "widgets", "2.0.0")
		wantRefusal(g, startSync("2.0.0", true), "DataLoss")
		wantRefusal(g, startSync("2.0.0", false), "DataLoss")
		g.Must(startSync("0.9.0", false))

		// Argo CD's own update drops the keys that are false.
		g.application("app", "widgets", "1.1.0")
		g.Patch("user", applications, g.Namespace, "app", "spec: {source: {helm: {skipCrds: false}}}")
		g.Patch("argocd-server", applications, g.Namespace, "app", "{spec: {source: {helm: null}}, operation: {sync: {revision: 1.1.0}}}")
		g.wantCodes(g.matched("app"))
	}},
}

// The chart cannot have seen a HelmRelease that is newer than its release.
func holdAStrayRecord(n *neighbourhood, chart *harness.Chart, leader *harness.Pod) {
	values := fmt.Sprintf("{admission: {enabled: true}, rbac: {groups: [%s]}, config: {sources: [{name: stray, follow: {helmRelease: %s/operator}, adopt: true, hold: true}]}}", n.Group, n.Namespace)
	chart.Upgrade(values)
	n.pack("1.0.0", inCRDs, n.Widget())
	n.release("operator", "widgets", "1.0.0", "releaseName: widgets")
	chart.AwaitState("stray", report.Ready)
	awaitEvent(chart.Env, "NotHeld", "add "+n.Namespace+"/widgets to")
	wantEqual(n, "the unselected releases", leader.Metric("crdsync_admission_unselected_releases"), 1)

	chart.Upgrade(values)
	n.Eventually("the warning ends", func() bool { return leader.Metric("crdsync_admission_unselected_releases") == 0 })
	wantRefusal(n, n.Helm().Install("widgets", n.pack("2.0.0", inCRDs, n.Widget()), ownValues), "the HelmRelease "+n.Namespace+"/operator has that version")
}

func TestASourceThatHoldsAnotherReleaseNamesTheRightOne(t *testing.T) {
	n := newNeighbourhood(harness.New(t))
	chart := n.pack("1.0.0", inTemplates, n.Widget())
	n.Must(n.Helm().Install("shop", chart, ownValues))
	finding(n.Env, n.Source(done, "sync", chart, "--adopt", "--hold"), report.HelmStillOwns,
		"holds the release default/widgets", "releaseNamespace: "+n.Namespace+" and releaseName: shop")
	wantEqual(n, "the findings", len(n.Source(done, "sync", chart, "--adopt", "--hold", "-n", n.Namespace, "--release-name", "shop").Findings), 0)
}

// A standby answers every request, so that each hold also shows the leader doing its part.
func TestHeldReleases(t *testing.T) {
	t.Parallel()
	e := harness.Isolated(t)
	e.Create("admin", neighbourCRDs())
	var leader, standby *harness.Pod
	chart := underAdmission(t, e, "", holdCases, func(chart *harness.Chart) {
		leader = chart.Pod
		e.Eventually("the first Pod leads", func() bool { return leader.Metric("crdsync_leader") == 1 })
		standby = chart.StartPod()
		chart.RouteTo(standby)
		chart.Pod = leader // The cases read its metrics.
	})

	kept, err := e.Core.CoreV1().ConfigMaps(chart.Namespace).List(t.Context(), metav1.ListOptions{})
	e.Must(err)
	events, err := e.Core.CoreV1().Events(chart.Namespace).List(t.Context(), metav1.ListOptions{})
	e.Must(err)
	if strings.Contains(leader.Log()+standby.Log()+kept.String()+events.String(), secretValue) {
		t.Error("a release's value is in the log, a ConfigMap or an Event")
	}
	e.Eventually("no question is left", func() bool {
		mailbox, err := e.Core.CoreV1().ConfigMaps(chart.Namespace).Get(t.Context(), "crdsync.holds", metav1.GetOptions{})
		return err == nil && len(mailbox.Data) == 0
	})
	holdAStrayRecord(newNeighbourhood(e), chart, leader)
}
