//go:build flux

package flux

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

const example = "../../deploy/examples/flux-gate"

var helmReleases = schema.GroupVersionResource{Group: "helm.toolkit.fluxcd.io", Version: "v2", Resource: "helmreleases"}

// gated is a cluster that runs the example, on a chart repository of the test's own.
type gated struct {
	*cluster
	charts *server.ChartRepo
}

func newGated(t *testing.T) gated {
	t.Parallel()
	g := gated{startFlux(harness.Isolated(t)), server.NewChartRepo(t)}
	g.Namespace = "crdsync-system"
	g.Create("user", "{apiVersion: v1, kind: Namespace, metadata: {name: crdsync-system}}")
	for version := range fieldsAt {
		g.charts.Add(server.Chart(t, "keda", version, map[string]string{
			"values.yaml": "crds: {install: true}", "templates/crds.yaml": "{{ if .Values.crds.install }}\n" + fixture.YAML(widgetAt(version)) + "{{ end }}",
		}))
	}
	g.WriteFile("crdsync.yaml", g.exampleFile("crdsync.yaml"))
	return g
}

func (g gated) exampleFile(name string) string {
	data, err := os.ReadFile(filepath.Join(example, name))
	g.Must(err)
	return strings.ReplaceAll(string(data), "https://kedacore.github.io/charts", g.charts.URL)
}

// filesAt returns the example with the one edit that an upgrade takes. No helm-controller
// runs, so a Deployment beside the HelmRelease stands for what that would roll out.
func (g gated) filesAt(version string) map[string]string {
	files := map[string]string{
		"cluster/keda.yaml":             g.exampleFile("kustomizations.yaml"),
		"keda/release/helmrelease.yaml": strings.Replace(g.exampleFile("release/helmrelease.yaml"), first, version, 1),
		"keda/release/deployment.yaml":  g.deploymentAt(version),
	}
	gate, err := os.ReadDir(filepath.Join(example, "gate"))
	g.Must(err)
	for _, file := range gate {
		files["keda/gate/"+file.Name()] = g.exampleFile("gate/" + file.Name())
	}
	return files
}

func (g gated) helmRelease(name string) map[string]any {
	g.Helper()
	release, err := g.Dynamic.Resource(helmReleases).Namespace("keda").Get(g.Context(), name, metav1.GetOptions{})
	g.Must(err)
	return release.Object
}

func (g gated) wantRelease(version string, generation int64) {
	g.Helper()
	g.wantDeployment(version, generation)
	if got, _, _ := unstructured.NestedString(g.helmRelease("keda"), "spec", "chart", "spec", "version"); got != version {
		g.Fatalf("the HelmRelease is at %s; want %s", got, version)
	}
}

// wantClosed has the release try a revision at which the gate has failed.
func (g gated) wantClosed(revision string) {
	g.Helper()
	// A check that waited for its time-out would keep a revert waiting too.
	wantText(g, g.awaitFailure("keda-gate", revision), "failed early", "crdsync-keda")
	if ready := g.reconcile("keda"); ready.Reason != "DependencyNotReady" {
		g.Fatalf("the gate let %s through: %+v", revision, ready)
	}
}

func TestTheGateStopsAHarmfulCommit(t *testing.T) {
	t.Parallel()
	for name, parent := range parents {
		t.Run(name, func(t *testing.T) {
			g := newGated(t)
			g.Start()
			g.land("the install", "keda", g.filesAt(first))
			g.createRedWidget()

			g.land("the harmless commit", "keda", besideParent(g.filesAt(harmless), parent))
			g.wantRelease(harmless, 2)
			g.wantCRD(harmless)

			revision := g.commit(besideParent(g.filesAt(harmful), parent))
			g.awaitParent(parent, revision)
			if blocked := g.AwaitState("keda", report.Blocked); blocked.Version != harmful {
				t.Fatalf("want %s to be Blocked, got %+v", harmful, blocked)
			}
			g.reconcile("keda-gate")
			g.wantClosed(revision)
			g.wantRelease(harmless, 2)
			g.wantCRD(harmless)

			g.land("the revert", "keda", besideParent(g.filesAt(harmless), parent))
			g.wantRelease(harmless, 2)
			g.AwaitState("keda", report.Ready)
			g.wantCRD(harmless)
		})
	}
}

func TestTheGateNeverPassesOnAnOldState(t *testing.T) {
	g := newGated(t)
	// Flux creates the inventory, which has no state yet.
	revision := g.commit(g.filesAt(first))
	g.wantClosed(revision)
	if suspended, _, _ := unstructured.NestedBool(g.helmRelease("keda-next"), "spec", "suspend"); !suspended {
		t.Error("the copy of the HelmRelease is not suspended")
	}
	daemon := g.Start()
	g.awaitApplied("keda", revision)
	g.createRedWidget()

	// The gate was Ready at the last commit, and cannot say what this one wants.
	broken := g.filesAt(harmful)
	delete(broken, "keda/gate/inventory.yaml")
	g.awaitFailure("keda-gate", g.commit(broken))
	g.reconcile("keda")
	g.wantRelease(first, 1)

	// The inventory says Ready, but of the old version.
	daemon.Stop()
	revision = g.commit(g.filesAt(harmless))
	g.wantClosed(revision)
	g.wantRelease(first, 1)
	g.Start()
	g.awaitApplied("keda", revision)
	g.wantRelease(harmless, 2)
	g.wantCRD(harmless)
}

func TestTheGateLetsAReleaseGoBackOverNewerCRDs(t *testing.T) {
	g := newGated(t)
	g.Start()
	g.land("the install", "keda", g.filesAt(harmless))
	g.createRedWidget()

	g.land("the older version", "keda", g.filesAt(first))
	g.wantRelease(first, 2)
	g.wantCRD(harmless)

	revision := g.commit(g.filesAt(harmful))
	g.AwaitState("keda", report.Blocked)
	g.wantClosed(revision)
	g.land("the revert", "keda", g.filesAt(first))
	g.wantRelease(first, 2)
	g.wantCRD(harmless)
}

func TestTheGatesRetriesLeaveARevertUnderAMinute(t *testing.T) {
	// This is the default of kustomize-controller's --requeue-dependency.
	const dependencyRetry = 30 * time.Second
	g := gated{&cluster{Env: &harness.Env{TB: t}}, server.NewChartRepo(t)}
	text, _, _ := unstructured.NestedString(g.Parse(g.exampleFile("kustomizations.yaml"))[0].Object, "spec", "retryInterval")
	retry, err := time.ParseDuration(text)
	if err != nil || retry+dependencyRetry >= time.Minute {
		t.Errorf("the gate's retryInterval is %q (%v), and the release looks at the gate only every %s", text, err, dependencyRetry)
	}
}
