//go:build fleet

package fleet

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/test/corpus"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

// hasCRDsOf reports whether the cluster has each CRD as the release's own Helm would render it.
func hasCRDsOf(terminal harness.Terminal, arguments string) bool {
	terminal.Helper()
	all := true
	for _, object := range terminal.Parse(terminal.Type(0, "helm template --include-crds --kube-version 1.34.3 "+arguments).Stdout) {
		if object.GetKind() != "CustomResourceDefinition" {
			continue
		}
		data, err := object.MarshalJSON()
		terminal.Must(err)
		rendered, err := crdspec.Decode(data)
		terminal.Must(err)
		live := terminal.CRD(rendered.Name)
		all = all && live != nil && crdspec.ShapeOf(live) == crdspec.ShapeOf(rendered)
	}
	return all
}

func TestHelmCommandOnRealCharts(t *testing.T) {
	const withoutWebhooks = "--set grafana.enabled=false,victoria-metrics-operator.admissionWebhooks.enabled=false"
	for helm, program := range harness.HelmPrograms {
		for _, tc := range []struct {
			chart, from, to, flags string
			// underHelm4 are more flags for its upgrade.
			underHelm4 string
			// Helm does the CRDs of such a chart by itself, and would roll them back.
			templated bool
		}{
			{chart: "victoria-metrics-k8s-stack", from: "0.19.4", to: "0.24.5", flags: withoutWebhooks + ",vmagent.spec.externalLabels.cluster=ours"},
			// The default for externalLabels becomes an empty map, which a server-side apply turns into a null.
			{chart: "victoria-metrics-k8s-stack", from: "0.19.4", to: "0.24.5", flags: withoutWebhooks, underHelm4: " --server-side=false"},
			{chart: "keda", from: "2.0.0", to: "2.2.0"},
			{chart: "psmdb-operator", from: "1.11.0", to: "1.12.0"},
			{chart: "keda", from: "2.2.0", to: "2.20.2", flags: "--set webhooks.enabled=false"},
			{chart: "argo-cd", from: "8.1.0", to: "10.1.0", templated: true},
		} {
			t.Run(fmt.Sprintf("%s/%s %s", helm, tc.chart, tc.to), func(t *testing.T) {
				corpus.All(t) // Skips without a corpus.
				t.Parallel()
				terminal, charts := harness.Isolated(t).Terminal(program), server.NewChartRepo(t)
				for _, version := range []string{tc.from, tc.to} {
					packed, err := os.ReadFile(corpus.Get(t, tc.chart, version).File)
					terminal.Must(err)
					charts.Add(packed)
				}
				// Nothing here runs a Pod, so no hook would end, and no aggregated API would answer.
				at := func(version string) string {
					return fmt.Sprintf("ours real/%s --version %s -n $NS --no-hooks %s", tc.chart, version, tc.flags)
				}
				forgetAPIServices := "; kubectl delete apiservice -l app.kubernetes.io/managed-by=Helm"
				terminal.Type(0, "helm repo add real "+charts.URL+" && helm install "+at(tc.from)+forgetAPIServices)
				if !tc.templated {
					plain := terminal.Try("helm upgrade " + at(tc.to) + forgetAPIServices)
					wantEqual(t, "whether plain Helm does it", plain.Exit == 0 && hasCRDsOf(terminal, at(tc.to)), false)
				}

				upgrade := "crdsync helm upgrade " + at(tc.to) + map[string]string{"Helm 4": tc.underHelm4}[helm] + forgetAPIServices
				wantEqual(t, "whether there is a warning", strings.Contains(terminal.Type(0, upgrade).Stderr, "HelmStillOwns"), false)
				wantEqual(t, "whether the CRDs are the chart's", hasCRDsOf(terminal, at(tc.to)), true)
				// Helm 4 sends each template again, so the requests do not tell whether anything was written.
				const resourceVersions = "kubectl get crd -o custom-columns=:metadata.name,:metadata.resourceVersion"
				before := terminal.Type(0, resourceVersions).Stdout
				terminal.Type(0, upgrade)
				wantEqual(t, "the CRDs after a second run", terminal.Type(0, resourceVersions).Stdout, before)
				if tc.templated {
					terminal.Type(0, "helm rollback ours 1 -n $NS --no-hooks")
					wantEqual(t, "whether the CRDs are rolled back", hasCRDsOf(terminal, at(tc.from)), true)
				}
			})
		}
	}
}
