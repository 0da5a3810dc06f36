//go:build tools

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

func init() {
	for name, helm := range map[string]func(*harness.Env) harness.Releaser{"Helm 3": helm3, "Helm 4": func(e *harness.Env) harness.Releaser { return e.Helm4() }} {
		guardCases[name+" loses no object, and the docs' steps recover its release"] = guardedCase{test: func(g guarded) { surviveHelm(g, helm(g.Env)) }}
	}
	guardCases["kubectl is refused, and the commands in the refusals work"] = guardedCase{test: surviveKubectl}
	guardCases["the docs' steps finish a refused uninstall, and keep the CRDs"] = guardedCase{test: func(g guarded) { finishUninstall(g, packUsedAndUnused(g), func() {}) }}
	holdCases["the docs' steps uninstall a held release"] = guardedCase{source: following("helmRelease"), test: uninstallHeld}
	addHelmHoldCases("Helm 4", func(e *harness.Env) harness.Releaser { return e.Helm4() })
}

// shell runs a script as a cluster admin, with the machine's helm and kubectl.
func shell(e *harness.Env, script string) error {
	sh := exec.CommandContext(e.Context(), "sh", "-ec", script)
	sh.Dir, sh.Env = e.Dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + e.Dir, "KUBECONFIG=" + e.ControlPlane.Kubeconfig}
	if output, err := sh.CombinedOutput(); err != nil {
		return errors.New(string(output))
	}
	return nil
}

func surviveKubectl(g guarded) {
	widget := paintedWidget(g.Env)
	g.WriteFile("harmful.yaml", fixture.YAML(widget.WithFields("size")))
	g.WriteFile("harmless.yaml", fixture.YAML(widget.WithFields("size", "colour")))
	var refusal string
	for _, command := range []string{"delete", "apply", "replace"} {
		refusal = wantRefusal(g, shell(g.Env, "kubectl "+command+" -f harmful.yaml"), "DataLoss")
	}
	wantPainted(g.Env)
	g.Must(shell(g.Env, "kubectl replace -f harmless.yaml"))
	_, command, _ := strings.Cut(refusal, "run: ")
	g.Must(shell(g.Env, strings.TrimSpace(command)+" && kubectl replace -f harmful.yaml"))

	gadget := g.Kind("Gadget")
	g.Apply("kubectl", fixture.YAML(gadget))
	g.Create("shop", gadget.Object("v1", "one", "{size: big}"))
	wantAdmitted(g.Env, gadget.With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v2", Storage: true}))
	trim := "kubectl patch crd " + gadget.Name() + ` --subresource status --type merge -p '{"status":{"storedVersions":["v2"]}}'`
	g.Expect(done, strings.Fields(suggested(g, `with "crdsync (.*?)"`, wantRefusal(g, shell(g.Env, trim), "NeedsMigration")))...)
	wantEqual(g, "storedVersions", g.CRD(gadget.Name()).Status.StoredVersions, []string{"v2"})
}

func uninstallHeld(g guarded) {
	isReady := func() bool {
		return g.chart.Pod.Metric(fmt.Sprintf(`crdsync_source_state{source=%q,state="Ready"}`, g.matched("widgets"))) == 1
	}
	chart := packUsedAndUnused(g)
	g.release("widgets", "widgets", "1.0.0", "")
	finishUninstall(g, chart, func() {
		g.Eventually("the source is Ready", isReady)
		// Flux's finalizer keeps the HelmRelease while it uninstalls.
		g.Patch("helm-controller", helmReleases, g.Namespace, "widgets", "metadata: {finalizers: [finalizers.fluxcd.io]}")
		g.Must(g.Dynamic.Resource(helmReleases).Namespace(g.Namespace).Delete(g.Context(), "widgets", metav1.DeleteOptions{}))
		g.Eventually("the glob has let go", func() bool { return !isReady() })
	})
}

func packUsedAndUnused(g guarded) string {
	return g.pack("1.0.0", inTemplates, g.Widget().WithFields("size", "colour"), g.Kind("Unused"))
}

func finishUninstall(g guarded, chart string, endHold func()) {
	helm, widget, unused := g.Helm4(), g.Widget(), g.Kind("Unused")
	g.install(helm, chart)
	g.awaitField("colour")
	paint(g.Env)
	endHold()
	if helm.Uninstall("widgets") == nil {
		g.Fatal("it went through")
	}
	runFromDocs(g.Env, "install.md", "Finishing a refused uninstall", "keda-system", g.Namespace, "keda", "widgets")
	wantPainted(g.Env)
	g.Eventually("the CRD without objects is gone", func() bool { return g.CRD(unused.Name()) == nil })
	wantEqual(g, "the release that claims the CRD", marks.HelmRelease(g.CRD(widget.Name())), "")
	wantText(g, fmt.Sprint(shell(g.Env, "helm status widgets -n "+g.Namespace)), "not found")
}

func surviveHelm(g guarded, helm harness.Releaser) {
	widget := g.Widget()
	g.Must(helm.Install("widgets", g.pack("1.0.0", inTemplates, widget.WithFields("size")), ownValues))
	g.Must(helm.Upgrade("widgets", g.pack("2.0.0", inTemplates, widget.WithFields("size", "colour")), ownValues))
	g.awaitField("colour")
	paint(g.Env)

	harmful := g.pack("3.0.0", inTemplates, widget.WithFields("size", "shape"))
	for _, harm := range []func() error{
		func() error { return helm.Upgrade("widgets", harmful, ownValues) },
		func() error { return helm.Rollback("widgets", 1) },
		func() error { return helm.Uninstall("widgets") },
	} {
		if harm() == nil {
			g.Fatal("it went through")
		}
		wantPainted(g.Env)
		runFromDocs(g.Env, "admission.md", "Recovering a half-applied release", "-n keda", "-n "+g.Namespace, "keda", "widgets")
		g.wantRunning("2.0.0")
	}

	unpaint(g.Env)
	g.Must(helm.Upgrade("widgets", harmful, ownValues))
	g.Must(helm.Rollback("widgets", 1))
	g.wantRunning("1.0.0")
	g.Must(shell(g.Env, "kubectl delete -n "+g.Namespace+" "+widget.Name()+" red"))
	g.Must(helm.Uninstall("widgets"))
}
