package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/test/corpus"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// A write that crdsync does not answer in time must fail the benchmark, and not pass unchecked.
const withAdmission = "admission: {enabled: true, crds: {failurePolicy: Fail}}"

// platformObjects has a kind from each chart of the platform set, as KIND GROUP VERSION, and a spec.
var platformObjects = map[string]string{
	"ServiceMonitor monitoring.coreos.com v1": `{"selector":{"matchLabels":{"app":"shop"}},"endpoints":[{"port":"metrics","interval":"30s"}]}`,
	"Certificate cert-manager.io v1":          `{"secretName":"shop-tls","dnsNames":["shop.example.com"],"issuerRef":{"name":"acme","kind":"ClusterIssuer"}}`,
	"Application argoproj.io v1alpha1":        `{"project":"default","destination":{"name":"in-cluster"},"source":{"repoURL":"https://git.example.com/shop","path":"deploy"}}`,
	"ExternalSecret external-secrets.io v1":   `{"secretStoreRef":{"name":"vault"},"data":[{"secretKey":"password","remoteRef":{"key":"shop"}}]}`,
	"PolicyException kyverno.io v2":           `{"exceptions":[{"policyName":"no-root","ruleNames":["pods"]}],"match":{"any":[{"resources":{"kinds":["Pod"]}}]}}`,
	"ScaledObject keda.sh v1alpha1":           `{"scaleTargetRef":{"name":"shop"},"triggers":[{"type":"cpu","metadata":{"value":"60"}}]}`,
	"IngressRoute traefik.io v1alpha1":        `{"routes":[{"kind":"Rule","match":"Host(shop)","services":[{"name":"shop","port":80}]}]}`,
	"HTTPRoute gateway.networking.k8s.io v1":  httpRoute,
}

const objectsPerKind = 100

func reviews(crdsync *harness.Chart, verdict string) float64 {
	return crdsync.Pod.Metric(fmt.Sprintf(`crdsync_admission_reviews_total{verdict=%q,webhook="crds"}`, verdict))
}

// earlierPlatform returns a cluster with the platform set's earlier versions, objects, and admission.
func earlierPlatform(b *testing.B, apply func(*bench, string) cost) (*bench, *harness.Chart) {
	bn := newBench(b)
	for kind, spec := range platformObjects {
		fields := strings.Fields(kind)
		bn.Store(fixture.CRD{Kind: fields[0], Group: fields[1]}, fields[2], objectsPerKind, spec)
	}
	apply(bn, bn.WriteFile("earlier.yaml", renderAll(bn, earlierPlatformCharts)))
	// The server prepares a kind at its first request. In a cluster, that has come from the garbage collector.
	crds, err := apiextensionsclient.NewForConfigOrDie(bn.Config).ApiextensionsV1().CustomResourceDefinitions().List(bn.Context(), metav1.ListOptions{})
	bn.Must(err)
	for _, crd := range crds.Items {
		_, err := bn.Dynamic.Resource(crdspec.GroupResource(crd.Name).WithVersion(crdspec.Storage(&crd))).List(bn.Context(), metav1.ListOptions{Limit: 1})
		bn.Must(err)
	}
	return bn, bn.InstallChart(withAdmission)
}

func BenchmarkAdmissionOfAnUpgrade(b *testing.B) {
	corpus.All(b) // Skips without a corpus.
	apply := buildBaseline(b)
	upgrade := func(bn *bench) cost {
		c := apply(bn, bn.WriteFile("platform.yaml", platformSet(bn)))
		row("upgrade", fmt.Sprintf("%v, the server's CPU %.2f s", c, c.serverCPU.Seconds()))
		return c
	}
	var with, without series
	for turn := range turns {
		// This side has had the chart too, so that the server's periodic work falls on both alike.
		b.Run("without", func(b *testing.B) {
			bn, crdsync := earlierPlatform(b, apply)
			crdsync.Uninstall()
			without[turn] = upgrade(bn)
		})
		b.Run("with", func(b *testing.B) {
			bn, crdsync := earlierPlatform(b, apply)
			idle := crdsync.Pod.Metric("process_cpu_seconds_total")
			with[turn] = upgrade(bn)
			if reviews(crdsync, "admitted") == 0 || reviews(crdsync, "unchecked") > 0 {
				b.Fatalf("crdsync did not check the upgrade:\n%s", crdsync.Pod.Log())
			}
			row("the daemon", fmt.Sprintf("%7.2f s CPU, %.0f reviews", crdsync.Pod.Metric("process_cpu_seconds_total")-idle, reviews(crdsync, "admitted")))
		})
	}
	row("without admission", without.median())
	row("with admission", with.median())
	row("time, of that without", factors(with, without, wallTime)+" (target: at most 1.25)")
}

func BenchmarkAdmissionOfAHarmfulChange(b *testing.B) {
	const (
		objects = 1000
		parts   = "parts: {type: array, items: {type: object, properties: {name: {type: string}, count: {type: integer}}}}"
	)
	bn := newBench(b)
	// Each turn has a kind of its own, so that it finds no verdict from the one before.
	var kinds [turns]fixture.CRD
	for turn := range turns {
		kinds[turn] = bn.Kind(fmt.Sprint("Widget", turn)).WithFields("size", "colour", parts)
		store(bn, kinds[turn], objects)
		bn.Apply("kubectl", fixture.YAML(kinds[turn]))
	}
	bn.InstallChart(withAdmission)
	var refusals series
	for turn, crd := range kinds {
		harmful := fixture.YAML(crd.WithFields("size", parts))
		bn.awaitIdleServer()
		started := time.Now()
		_, err := bn.TryApply(harmful, metav1.ApplyOptions{FieldManager: "kubectl"})
		refusals[turn].wall = time.Since(started)
		if err == nil || !strings.Contains(err.Error(), fmt.Sprintf("In %d objects", objects)) {
			b.Fatalf("want a refusal that counts every object, got: %v", err)
		}
		row("refusal", fmt.Sprintf("%7.2f s", refusals[turn].wall.Seconds()))
	}
	row("refusal over 1,000 objects", fmt.Sprintf("%7.2f s (target: at most 2 s)", refusals.median().wall.Seconds()))
}
