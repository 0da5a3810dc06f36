//go:build tools

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

// guidesScript returns a function that runs the block under "From Helm" as it is written, apart from the names.
func guidesScript(h handover, chart []byte) func(syncFlags string) (string, error) {
	var path []string
	for _, tool := range []string{"helm", "kubectl", "bash", "grep"} {
		found, err := exec.LookPath(tool)
		if err != nil {
			h.Fatalf("put %s on the PATH", tool)
		}
		path = append(path, filepath.Dir(found))
	}
	e, charts := h.Env, server.NewChartRepo(h.TB)
	charts.Add(chart)
	_, script, _ := strings.Cut(readFromRepository(e, "docs/handover.md"), "```bash\n")
	script, _, _ = strings.Cut(script, "```")
	return func(flags string) (string, error) {
		crdsync := e.Command()
		bash := exec.CommandContext(e.Context(), "bash", "-c", strings.NewReplacer(
			"https://kedacore.github.io/charts", charts.URL, "2.20.2", "1.0.0", "-n keda", "-n "+e.Namespace, "keda", h.release,
			"crdsync sync", crdsync.Path+" sync --inventory-namespace "+e.Namespace+" --name "+e.Namespace+" "+flags,
			// Step 4 selects CRDs by their source's name, which no other test on this server may share.
			"source=keda", "source="+e.Namespace,
		).Replace(script))
		bash.Dir, bash.Env = e.Dir, crdsync.Env
		bash.Env = append(bash.Env, "PATH="+strings.Join(path, string(filepath.ListSeparator)))
		output, err := bash.CombinedOutput()
		return string(output), err
	}
}

func isClaimedByHelm(e *harness.Env, crd fixture.CRD) bool {
	return metav1.HasAnnotation(e.CRD(crd.Name()).ObjectMeta, "meta.helm.sh/release-name")
}

func TestTheGuidesScript(t *testing.T) {
	e := harness.New(t)
	h := installShop(e)
	held, run := h.heldCRDs(), guidesScript(h, shopChart(e, e.Kind("Gadget")))

	output, err := run("--exclude 'gadgets.*'")
	if printed := regexp.MustCompile(`CustomResourceDefinition +` + e.Kind("Gadget").Name()); err == nil || !printed.MatchString(output) {
		t.Fatalf("want the script to stop at the CRD that is not kept, got %v:\n%s", err, output)
	}
	wantEqual(t, "the CRDs in the release", h.heldCRDs(), held)

	if output, err := run(""); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	e.Must(e.Helm().Uninstall(h.release))
	h.wantIntact(held)
	wantEqual(t, "Helm's claim", isClaimedByHelm(e, e.Kind("Gadget")), false)
}

func TestTheGuidesScriptLeavesTheClaimWhileTheReleaseHoldsACRD(t *testing.T) {
	t.Parallel()
	for name, form := range map[string]struct {
		template  string
		stillHeld bool
	}{
		"as JSON":                      {"%s", true},
		"in a List":                    {"apiVersion: v1\nkind: List\nitems:\n- %s", true},
		"switched, and nothing beside": {"{{ if .Values.crds.install }}%s{{ end }}", false},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			gadget := e.Kind("Gadget")
			asJSON, err := yaml.YAMLToJSON([]byte(fixture.YAML(gadget)))
			e.Must(err)
			chart := server.Chart(t, "shop", "1.0.0", map[string]string{
				"values.yaml": "crds: {install: true}", "templates/crd.yaml": fmt.Sprintf(form.template, asJSON),
			})
			h := handover{Env: e, release: "shop", chart: e.WriteFile("shop.tgz", string(chart))}
			h.install("replicas: 2", gadget.Object("v1", "one", "{}"))

			output, err := guidesScript(h, chart)("")
			if stopped := err != nil; stopped != form.stillHeld || stopped && !strings.HasSuffix(output, "/"+gadget.Name()+"\n") {
				t.Errorf("the script ended with %v:\n%s", err, output)
			}
			wantEqual(t, "Helm's claim", isClaimedByHelm(e, gadget), form.stillHeld)
		})
	}
}
