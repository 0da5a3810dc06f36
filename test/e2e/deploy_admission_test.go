package e2e

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

func TestChartWithAdmission(t *testing.T) {
	t.Parallel()
	e := harness.Isolated(t)
	widget := e.Widget().WithFields("size", "colour")
	e.Create("helm", fixture.YAML(widget))
	e.Create("shop", widget.Object("v1", "red", "{colour: red}"))
	wantProtected := func() {
		t.Helper()
		_, err := e.TryApply(fixture.YAML(widget.WithFields("size")), metav1.ApplyOptions{FieldManager: "helm", Force: true})
		wantText(t, fmt.Sprint(err), "denied the request: crdsync", "spec.colour")
		wantEqual(t, "the fields", specFields(e, widget.Name()), []string{"colour", "size"})
	}

	// It needs no source, no list of groups and no certificate.
	chart := e.InstallChart("admission: {enabled: true}")
	wantProtected()
	leader := chart.Pod
	e.Eventually("the first Pod leads", func() bool { return leader.Metric("crdsync_leader") == 1 })
	chart.RouteTo(chart.StartPod())
	wantProtected()

	// A Ready source with a finding has every series.
	chart.Upgrade(fmt.Sprintf("{admission: {enabled: true}, config: {sources: [{name: crds, hold: true, local: {path: crds.yaml}}]}, files: {crds.yaml: %q}}",
		strings.Replace(fixture.YAML(e.Kind("Gadget")), "spec:", "stray: true\nspec:", 1)))
	wantMonitoringToMatch(e, leader.Daemon)
	if log := leader.Log() + chart.Pod.Log(); strings.Contains(log, "forbidden") {
		t.Error("the daemon lacked a right")
	}
}
