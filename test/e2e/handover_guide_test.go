//go:build tools

package e2e

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

// TestTheGuidesScript runs the block under "From Helm" as it is written, apart from the names.
func TestTheGuidesScript(t *testing.T) {
	var path []string
	for _, tool := range []string{"helm", "kubectl", "bash", "grep"} {
		found, err := exec.LookPath(tool)
		if err != nil {
			t.Fatalf("put %s on the PATH", tool)
		}
		path = append(path, filepath.Dir(found))
	}
	e := harness.New(t)
	h := installShop(e)
	held := h.heldCRDs()
	charts := server.NewChartRepo(t)
	charts.Add(shopChart(e, e.Kind("Gadget")))
	_, script, _ := strings.Cut(readFromRepository(e, "docs/handover.md"), "```bash\n")
	script, _, _ = strings.Cut(script, "```")
	run := func(flags string) (string, error) {
		crdsync := e.Command()
		bash := exec.CommandContext(t.Context(), "bash", "-c", strings.NewReplacer(
			"https://kedacore.github.io/charts", charts.URL, "2.20.2", "1.0.0", "-n keda", "-n "+e.Namespace, "keda", h.release,
			"crdsync sync", crdsync.Path+" sync --inventory-namespace "+e.Namespace+" "+flags,
		).Replace(script))
		bash.Dir, bash.Env = e.Dir, crdsync.Env
		bash.Env = append(bash.Env, "PATH="+strings.Join(path, string(filepath.ListSeparator)))
		output, err := bash.CombinedOutput()
		return string(output), err
	}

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
	wantEqual(t, "Helm's claim", metav1.HasAnnotation(e.CRD(e.Kind("Gadget").Name()).ObjectMeta, "meta.helm.sh/release-name"), false)
}
