package e2e

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

func impacts(crd report.CRD) map[string]report.Impact {
	byChange := map[string]report.Impact{}
	for _, c := range crd.Changes() {
		byChange[strings.TrimSpace(c.Type+" "+c.Path)] = c.Impact
	}
	return byChange
}

func TestPlanDiffSaysWhichChangesHurt(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().WithFields("size: {type: integer, maximum: 10}", "weight: {type: integer, maximum: 10}", "colour", "unused", "tier")
	described, marked := e.Kind("Described"), e.Kind("Marked")
	syncCRDs(e, widget, described)
	e.Create("helm", fixture.YAML(marked))
	e.Apply("gitops", widget.Object("v1", "one", "{size: 9, weight: 1, colour: "+secretValue+"}"))
	widget = widget.WithFields("size: {type: integer, maximum: 5}", "weight: {type: integer, maximum: 5}", "added", "tier: {type: string, default: basic}")
	widget.Labels = map[string]string{"team": "shop"}
	file := ship(e, widget, described.WithFields("size: {type: string, description: How large it is.}"), marked, e.Kind("New"))

	wantEqual(t, "changes without --diff", len(e.Source(blocked, "plan", file, "--adopt").CRDs[3].Changes()), 0)
	planned := e.Report(blocked, "plan", file, "--adopt", "--diff")
	kubeconfig, err := clientcmd.LoadFromFile(e.Kubeconfig)
	e.Must(err)
	wantEqual(t, "the cluster", planned.Cluster, kubeconfig.CurrentContext)
	crds := planned.Sources[0].CRDs
	wantEqual(t, "the new CRD", impacts(crds[2]), map[string]report.Impact{"CRDAdded": ""})
	wantEqual(t, "the Widget", impacts(crds[3]), map[string]report.Impact{
		"FieldRemoved spec.colour": report.Hurts, "FieldRemoved spec.unused": report.Harmless,
		"ConstraintTightened spec.size": report.Hurts, "ConstraintTightened spec.weight": report.Harmless,
		"DefaultChanged spec.tier": report.Affects, "FieldAdded spec.added": "", "MetadataChanged metadata.labels.team": "",
	})
	for format, phrases := range map[string][]string{
		"text":     {"spec.size (maximum 10 to 5): hurts objects here", "namespace " + e.Namespace + " (1 object)\n        one: spec.colour (managed by gitops)"},
		"markdown": {"## crdsync plan for `" + planned.Cluster + "`", "**Blocked: DataLoss**", "| `v1` | `spec.unused` | FieldRemoved |  | hurts no object here |", "| `one` | `spec.colour` | `gitops` |"},
	} {
		printed := e.Expect(blocked, "plan", file, "--adopt", "--diff", "--all-objects", "-o", format, "--inventory-namespace", e.Namespace).Stdout
		wantText(t, printed, append(phrases, "Only descriptions change.", "Only crdsync's marks change.", "5 breaking. Objects here are hurt by 2 of those.")...)
		wantEqual(t, "whether a value was printed", strings.Contains(printed, secretValue), false)
	}

	t.Log("a change that is blocked before its objects are looked at is not called harmless")
	unadopted := e.Source(blocked, "plan", ship(e, marked.WithFields("other")), "--diff").CRDs[1]
	wantEqual(t, "the impact", impacts(unadopted)["FieldRemoved spec.size"], report.Unchecked)
	wantText(t, e.Expect(failed, "plan", file, "--context", "absent", "-o", "markdown").Stdout, "plan for `absent`", "**Failed.**")
}

func TestARepairNamesWhatHadDrifted(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().WithFields("size: {type: string, maxLength: 5}", "colour")
	syncCRDs(e, widget)
	e.Apply("kubectl", fixture.YAML(widget.WithFields("size", "colour")))
	e.PatchCRD("kubectl", widget.Name(), "metadata: {annotations: {helm.sh/resource-policy: null}}")
	for _, command := range []string{"plan", "sync"} {
		wantEqual(t, "the paths", finding(e, e.Source(done, command, "crds.yaml"), report.Repaired, "spec.size").Paths, []string{"metadata.annotations.helm.sh/resource-policy", "spec.size"})
	}
	wantEqual(t, "the writes of the next sync", len(harness.Writes(e.Audit(func() { wantNoFindings(e, e.Source(done, "sync", "crds.yaml")) }))), 0)
}

func TestDiffTakesAConfig(t *testing.T) {
	n := newNeighbourhood(harness.New(t))
	n.publish("widgets", "1.0.0", n.Widget().WithFields("size: {type: string, enum: [s, m]}"), n.Kind("Excluded"))
	n.publish("widgets", "2.0.0", n.Widget().WithFields("size: {type: string, enum: [s]}"))
	n.WriteFile("other.yaml", fixture.YAML(n.Kind("Other")))
	for _, version := range []string{"1.0.0", "2.0.0"} {
		n.WriteFile(version+".yaml", fmt.Sprintf("sources: [{name: other, local: {path: other.yaml}}, {name: widgets, helm: {url: '%s', chart: widgets, version: %s}, exclude: [excluded*]}]", n.charts.URL, version))
	}
	for _, flags := range []string{"-c 1.0.0.yaml -c 2.0.0.yaml", "-c 1.0.0.yaml --source widgets --new-version 2.0.0", "-c 2.0.0.yaml --source widgets --old-version 1.0.0"} {
		wantText(t, n.Expect(blocked, strings.Fields("diff "+flags)...).Stdout, `ConstraintTightened spec.size (enum ["m", "s"] to ["s"])`, "1 change, 1 breaking.")
	}
	for flags, phrase := range map[string]string{
		"-c 1.0.0.yaml": "-c twice", "-c 1.0.0.yaml --new-version 2.0.0": "--source", "-c 1.0.0.yaml other.yaml": "not both",
		"-c 1.0.0.yaml --source other --new-version 2.0.0": "no git, oci or helm locator", "-c 1.0.0.yaml -c 2.0.0.yaml --source widget": `"widgets"`,
	} {
		wantText(t, n.Expect(failed, strings.Fields("diff "+flags)...).Stderr, phrase)
	}
}
