//go:build tools

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/test/harness"
)

func init() {
	chartWithTools = followTheInstallGuide
}

// runFromDocs runs the first block of commands under a heading, with pairs of the example's names and the test's.
func runFromDocs(e *harness.Env, page, heading string, names ...string) {
	e.Helper()
	_, section, found := strings.Cut(readFromRepository(e, "docs/"+page), "# "+heading+"\n")
	if !found {
		e.Fatalf("docs/%s has no heading %q", page, heading)
	}
	_, script, _ := strings.Cut(section, "```sh\n")
	script, _, _ = strings.Cut(script, "```")
	e.Must(shell(e, strings.NewReplacer(names...).Replace(script)))
}

func followTheInstallGuide(e *harness.Env) {
	const values = "{admission: {enabled: true}, config: {sources: [{name: shop, hold: true, local: {path: missing}}]}}"
	chart := e.InstallChart(values)
	certificate := func() (pem, caBundle string) {
		configuration, err := e.Core.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(e.Context(), "crdsync", metav1.GetOptions{})
		e.Must(err)
		secret, err := e.Core.CoreV1().Secrets(chart.Namespace).Get(e.Context(), "crdsync-admission", metav1.GetOptions{})
		e.Must(err)
		return string(secret.Data[corev1.TLSCertKey]), string(configuration.Webhooks[0].ClientConfig.CABundle)
	}
	first, _ := certificate()

	// No way to deploy the chart again takes the certificate away. The daemon is stopped, so that it cannot hide that.
	chart.Pod.Stop()
	stored, err := chart.Helm().Values(chart.Release)
	e.Must(err)
	rendered, err := chart.Helm().Manifest(chart.Release)
	e.Must(err)
	upgradeWithHelm4 := func(flags ...string) error {
		return chart.Helm4(append(flags, "--server-side=true")...).Upgrade(chart.Release, filepath.Join(repositoryRoot, "deploy/chart"), stored)
	}
	for tool, deploy := range map[string]func(){
		"Helm 3":                     func() { chart.Upgrade(values) },
		"Helm 4":                     func() { e.Must(upgradeWithHelm4()) },
		"a forced server-side apply": func() { e.Apply("argocd-controller", rendered) },
	} {
		deploy()
		pem, caBundle := certificate()
		wantEqual(e, "the certificate and the caBundle after "+tool, []string{pem, caBundle}, []string{first, first})
	}

	wantEqual(e, "the held release waits", recordWaits(e, "default/shop", "pending-upgrade"), true)
	runFromDocs(e, "install.md", "Switching admission off in an emergency")
	e.AwaitWebhooks()
	wantEqual(e, "the held release waits after the command", recordWaits(e, "default/shop", "pending-upgrade"), false)

	// A Pod starts without the configuration, and an upgrade switches admission back on, here with a new key.
	chart.StartPod().Stop()
	runFromDocs(e, "install.md", "The certificate")
	chart.Upgrade(values)
	chart.Restart()
	if second, caBundle := certificate(); second == first || caBundle != second {
		e.Errorf("want only a new certificate trusted, got:\n%s", caBundle)
	}

	// Helm 4 takes the caBundle over from the daemon only by force.
	chart.Pod.Stop()
	stored["admission"].(map[string]any)["certificate"] = map[string]any{"secret": "own", "caBundle": first}
	wantText(e, fmt.Sprint(upgradeWithHelm4()), "conflict")
	e.Must(upgradeWithHelm4("--force-conflicts"))

	chart.Upgrade(strings.Replace(values, "enabled: true", "enabled: false", 1))
	wantEqual(e, "the held release waits with admission off", recordWaits(e, "default/shop", "pending-upgrade"), false)
	chart.Uninstall()
}
