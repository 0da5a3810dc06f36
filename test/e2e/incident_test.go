package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

func findingsSeries(source string, code report.Code) string {
	return fmt.Sprintf(`crdsync_source_findings{blocking="false",code=%q,source=%q}`, code, source)
}

func warningsOf(e *harness.Env, reason report.Code) (count int) {
	events, err := e.Core.CoreV1().Events(e.Namespace).List(e.Context(), metav1.ListOptions{FieldSelector: "type=Warning,reason=" + string(reason)})
	e.Must(err)
	return len(events.Items)
}

func TestTheDaemonStaysLoudAboutHarmThatOthersDo(t *testing.T) {
	n := newNeighbourhood(harness.New(t))
	widget, gadget := n.Widget().WithFields("size", "colour"), n.Kind("Gadget")
	n.publish("widgets", "1.0.0", widget, gadget)
	n.publish("widgets", "2.0.0", n.Widget(), gadget)
	n.at(done, "sync", "1.0.0")
	paint(n.Env)
	n.WriteConfig("sources: [{name: widgets, helm: {url: '%s', chart: widgets, version: 2.0.0}}]", n.charts.URL)
	d := n.Start("--ui", "127.0.0.1:0")
	awaitSyncs(n.Env, d, "widgets", report.Blocked, 1)
	wantEqual(t, "the versions' metric", d.Metric(`crdsync_source_version_info{installed_version="1.0.0",source="widgets",version="2.0.0"}`), 1)
	_, page := d.Request(http.MethodGet, d.Address("ui"), "")
	wantText(t, page, "<code>2.0.0</code>", "installed: <code>1.0.0</code>")

	t.Log("another change to the CRD is only drift")
	drift(n.Env, widget)
	awaitEvent(n.Env, "Repaired", "at spec.names")
	wantEqual(t, "incidents", len(n.Inventory("widgets").Incidents), 0)

	n.Apply("argocd-controller", fixture.YAML(n.Widget()))
	awaitEvent(n.Env, "ValuesHidden", `"argocd-controller"`)
	hidden := finding(n.Env, n.AwaitState("widgets", report.Ready), report.ValuesHidden, "still in etcd until each object's next write", "kubectl patch crd")
	wantEqual(t, "what it is about", [][]string{hidden.Paths, hidden.Objects}, [][]string{{"spec.colour"}, {n.Namespace + "/red"}})

	n.DeleteCRD(gadget.Name())
	awaitEvent(n.Env, "Recreated", gadget.Name())
	n.Eventually("both findings are in the metrics", func() bool {
		return d.Metric(findingsSeries("widgets", report.ValuesHidden)) == 1 && d.Metric(findingsSeries("widgets", report.Recreated)) == 1
	})

	t.Log("a restart neither forgets them nor announces them again")
	d.Stop()
	d = n.Start()
	awaitSyncs(n.Env, d, "widgets", report.Ready, 1)
	status := n.Source(done, "status")
	finding(n.Env, status, report.ValuesHidden)
	finding(n.Env, status, report.Recreated)
	wantEqual(t, "the Warnings", []int{warningsOf(n.Env, report.ValuesHidden), warningsOf(n.Env, report.Recreated)}, []int{1, 1})
}

func TestValuesThatAnotherWriterHidesAreNamed(t *testing.T) {
	t.Parallel()
	for name, beforehand := range map[string]func(e *harness.Env){
		"while the source is Ready": func(*harness.Env) {},
		"while the loss is allowed, and something else blocks": func(e *harness.Env) {
			e.Create("other", fixture.YAML(e.Kind("Foreign")))
			e.Source(blocked, "sync", ship(e, e.Widget(), e.Kind("Foreign")), "--allow", "DataLoss:*")
			e.Must(os.RemoveAll(filepath.Join(e.Dir, ".cache")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			syncCRDs(e, e.Widget().WithFields("size", "colour", "unused"))
			paint(e)
			beforehand(e)
			newer := e.Widget().WithFields("size", "added")
			e.Apply("helm", fixture.YAML(newer))
			e.Source(blocked, "sync", "crds.yaml")
			wantEqual(t, "the paths", finding(e, syncCRDs(e, newer), report.ValuesHidden, `"helm"`, "1 object").Paths, []string{"spec.colour"})
		})
	}
}

func TestWhatIsNoIncident(t *testing.T) {
	t.Parallel()
	widget := func(e *harness.Env) fixture.CRD { return e.Widget().WithFields("size", "colour") }
	for name, resolve := range map[string]func(*harness.Env){
		"a loss that is then allowed": func(e *harness.Env) { e.Source(done, "sync", "crds.yaml", "--allow", "DataLoss:*") },
		"values that were removed first": func(e *harness.Env) {
			e.Patch("shop", widget(e).Resource("v1"), e.Namespace, "red", "spec: {colour: null}")
			e.Source(done, "plan", "crds.yaml")
			e.Source(done, "sync", "crds.yaml", "--observe")
			e.Apply("helm", fixture.YAML(e.Widget()))
		},
		"the delete of a CRD that has left its source": func(e *harness.Env) {
			syncCRDs(e, e.Kind("Gadget"))
			e.DeleteCRD(widget(e).Name())
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			syncCRDs(e, widget(e))
			paint(e)
			e.Source(blocked, "sync", ship(e, e.Widget()))
			resolve(e)
			e.Source(done, "sync", "crds.yaml")
			wantEqual(t, "incidents", len(e.Inventory("crds").Incidents), 0)
		})
	}
}
