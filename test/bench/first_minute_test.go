package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/test/corpus"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/server"
)

func BenchmarkAudit(b *testing.B) {
	const objects = 10_000
	corpus.All(b) // Skips without a corpus.
	bn := newBench(b)
	for kind, spec := range platformObjects {
		fields := strings.Fields(kind)
		bn.Store(fixture.CRD{Kind: fields[0], Group: fields[1]}, fields[2], objects/len(platformObjects), spec)
	}
	bn.crdsync(0, "sync", bn.WriteFile("platform.yaml", platformSet(bn)))
	list := func() cost {
		bn.awaitIdleServer()
		started, listed := time.Now(), 0
		crds, err := apiextensionsclient.NewForConfigOrDie(bn.Config).ApiextensionsV1().CustomResourceDefinitions().List(bn.Context(), metav1.ListOptions{})
		bn.Must(err)
		for _, crd := range crds.Items {
			listed += countByPages(bn, crdspec.GroupResource(crd.Name).WithVersion(crdspec.Storage(&crd)))
		}
		if listed != objects {
			b.Fatalf("listed %d objects of %d", listed, objects)
		}
		return cost{wall: time.Since(started)}
	}
	list() // The server prepares a kind at its first request.
	var audits, lists series
	for turn := range turns {
		lists[turn], audits[turn] = list(), bn.crdsync(0, "audit")
	}
	row("audit", fmt.Sprint(audits.median(), " (target: under 256 MiB)"))
	row("list", fmt.Sprintf("%7.2f s", lists.median().wall.Seconds()))
	row("time, of the list's", factors(audits, lists, wallTime)+" (target: at most 2)")
}

func BenchmarkHelmCommand(b *testing.B) {
	for _, chart := range [][2]string{{"keda", "2.20.2"}, {"argo-cd", "10.1.0"}, {"kube-prometheus-stack", "88.5.3"}} {
		b.Run(chart[0], func(b *testing.B) {
			packed, err := os.ReadFile(corpus.Get(b, chart[0], chart[1]).File)
			bn, charts := newBench(b), server.NewChartRepo(b)
			bn.Must(err)
			charts.Add(packed)
			terminal := bn.Terminal("helm")
			upgrade := "helm upgrade --install ours real/" + chart[0] + " -n $NS --no-hooks --history-max 2 --set webhooks.enabled=false,prometheusOperator.admissionWebhooks.enabled=false"
			terminal.Type(0, "helm repo add real "+charts.URL+"; crdsync "+upgrade+"; kubectl delete apiservice -l app.kubernetes.io/managed-by=Helm; crdsync "+upgrade)
			// Helm's own time varies by more than crdsync adds, so one that only answers questions stands in for it.
			bn.Must(os.Chmod(bn.WriteFile("idle-helm", "#!/bin/sh\ncase $2 in --help|--template=*) exec helm \"$@\";; esac\n"), 0o700))
			var same, changed series
			for turn := range turns {
				same[turn] = bn.measure(terminal.Shell("HELM_BIN=./idle-helm crdsync "+upgrade), 0)
			}
			for turn := range turns {
				changed[turn] = bn.measure(terminal.Shell(fmt.Sprintf("HELM_BIN=./idle-helm crdsync %s --set turn=%d", upgrade, turn)), 0)
			}
			row("added, with the same values", fmt.Sprintf("%.2f s (target: under 1)", same.median().wall.Seconds()))
			row("added, with other values", fmt.Sprintf("%.2f s (target: under 1)", changed.median().wall.Seconds()))
			row("Helm's own upgrade", fmt.Sprintf("%.2f s", bn.measure(terminal.Shell(upgrade), 0).wall.Seconds()))
		})
	}
}
