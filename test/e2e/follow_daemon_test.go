package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/corpus"
	"github.com/crdsync/crdsync/test/harness"
)

func pollsOf(d *harness.Daemon, source string) float64 {
	return d.Metric(fmt.Sprintf("crdsync_poll_duration_seconds_count{source=%q}", source))
}

func followFromBootstrap(n *neighbourhood) {
	n.WriteFile("neighbours.yaml", neighbourCRDs())
	n.publish("widgets", "1.0.0", n.Widget())
	n.WriteConfig("interval: 1h\nsources: [{name: neighbours, local: {path: neighbours.yaml}}, {name: all, wave: 1, follow: {helmRelease: '*/*'}}]")
	d := n.Start()
	n.AwaitState("neighbours", report.Ready)
	n.release("widgets", "widgets", "1.0.0", "")
	n.awaitVersion(n.member("widgets"), "1.0.0")

	n.Must(n.Dynamic.Resource(helmReleases).Namespace(n.Namespace).Delete(n.Context(), "widgets", metav1.DeleteOptions{}))
	n.Eventually("the source is dropped", func() bool { return pollsOf(d, n.member("widgets")) == 0 })
	wantEqual(n, "the fields of the CRD that the release left", specFields(n.Env, n.Widget().Name()), []string{"size"})
	wantEqual(n, "the state that it left", n.Inventory(n.member("widgets")).Report.State, report.Ready)
}

func followMoves(n *neighbourhood) {
	for _, version := range []string{"1.0.0", "1.1.0", "1.2.0"} {
		field := "since" + strings.ReplaceAll(version, ".", "")
		n.publish("widgets", version, n.Widget().WithFields(field))
		n.publish("gadgets", version, n.Kind("Gadget").WithFields(field))
	}
	n.WriteConfig("interval: 1h\nsources: [{name: flux, follow: {helmRelease: %[1]s/widgets}}, {name: argo, follow: {application: %[1]s/gadgets}}]", n.Namespace)
	n.release("widgets", "widgets", "1.x", "")
	n.application("gadgets", "gadgets", "1.x")
	d := n.Start()
	n.awaitError("flux", "not resolved yet")
	n.awaitError("argo", "not resolved yet")
	for _, version := range []string{"1.0.0", "1.1.0"} {
		n.fluxResolves("widgets", "widgets", "1.x", version)
		n.argoResolves("gadgets", "gadgets", "1.x", version)
		n.awaitVersion("flux", version)
		n.awaitVersion("argo", version)
	}
	wantEqual(n, "the fields", specFields(n.Env, n.Widget().Name()), []string{"since110"})

	// Each watch keeps its order, so once a later change has shown, an earlier one has been passed over.
	n.release("last", "none", "1.0.0", "")
	n.WriteConfig("interval: 1h\nsources: [{name: flux, follow: {helmRelease: %[1]s/widgets}}, {name: argo, follow: {application: %[1]s/gadgets}},"+
		"{name: last-flux, follow: {helmRelease: %[1]s/last}}, {name: last-argo, follow: {application: %[1]s/last}}]", n.Namespace)
	n.Must(d.Process.Signal(syscall.SIGHUP))
	n.awaitError("last-flux", "none")
	n.awaitError("last-argo", "does not exist")
	n.charts.ResetRequests()
	writes := harness.Writes(n.Audit(func() {
		n.Patch("helm-controller", helmReleases, n.Namespace, "widgets", "status: {observedGeneration: 1, lastAttemptedRevision: 1.1.0}", "status")
		n.Patch("source-controller", helmCharts, n.Namespace, n.Namespace+"-widgets", "status: {lastHandledReconcileAt: now}", "status")
		n.Patch("argocd-application-controller", applications, n.Namespace, "gadgets", "status: {reconciledAt: '2026-01-01T00:00:00Z', sync: {status: Synced}}")
		n.release("last", "none", "1.x", "")
		n.application("last", "none", "1.x")
		n.awaitError("last-flux", "not resolved yet")
		n.awaitError("last-argo", "not resolved yet")
	}), "configmaps", crdResource)
	for _, write := range writes {
		if !strings.HasPrefix(write.Name, "crdsync-last-") {
			n.Errorf("a status that changed nothing caused a write: %s", write)
		}
	}
	wantEqual(n, "the downloads", n.charts.Count(".tgz"), 0)
}

func followGlobInDaemon(n *neighbourhood) {
	n.publish("widgets", "1.0.0", n.Widget())
	n.publish("gadgets", "1.0.0", n.Kind("Gadget"))
	n.publish("plain", "1.0.0")
	n.release("plain", "plain", "1.0.0", "")
	n.release("remote", "plain", "1.0.0", "kubeConfig: {}")
	n.release("widgets", "widgets", "1.0.0", "")
	n.release("gadgets", "gadgets", "1.0.0", "")
	label := func(release, value string) {
		n.Patch("labeller", helmReleases, n.Namespace, release, "metadata: {labels: {crds: "+value+"}}")
	}
	label("gadgets", "later")
	n.WriteConfig("interval: 1h\nsources: [{name: all, follow: {helmRelease: '%s/*', selector: crds!=later}}]", n.Namespace)
	becomeBlind(n.Env)
	grant(n.Env, "events", "{apiGroups: [''], resources: [events], verbs: [create]}")
	grant(n.Env, "get", "{apiGroups: [helm.toolkit.fluxcd.io, source.toolkit.fluxcd.io], resources: ['*'], verbs: [get, watch]}")
	grant(n.Env, "list", "{apiGroups: [helm.toolkit.fluxcd.io, source.toolkit.fluxcd.io], resources: ['*'], verbs: [list]}")
	d := n.Start("--source", "all", "--webhook-token-file", n.WriteFile("token", "right"))
	n.awaitVersion(n.member("widgets"), "1.0.0")
	label("gadgets", "now")
	n.awaitVersion(n.member("gadgets"), "1.0.0")
	n.Eventually("the release for another cluster is reported", func() bool {
		return d.Metric(fmt.Sprintf(`crdsync_source_state{source=%q,state="Suspended"}`, n.member("remote"))) == 1
	})

	n.Must(n.Core.RbacV1().ClusterRoles().Delete(n.Context(), n.User+"-list", metav1.DeleteOptions{}))
	n.publish("widgets", "1.0.0", n.Widget().WithFields("size", "colour"))
	n.Eventually("a list fails", func() bool {
		status, _ := d.Request(http.MethodPost, d.URL+"/sync/all", "right")
		wantEqual(n, "the answer for a glob", status, http.StatusAccepted)
		return strings.Contains(d.Log(), "could not be listed")
	})
	n.Eventually("the members are polled", func() bool { return len(specFields(n.Env, n.Widget().Name())) == 2 })
	if pollsOf(d, n.member("gadgets")) == 0 {
		n.Error("a failed list dropped a member")
	}

	_, metrics := d.Request(http.MethodGet, d.URL+"/metrics", "")
	events, err := n.Core.CoreV1().Events(n.Namespace).List(n.Context(), metav1.ListOptions{})
	n.Must(err)
	if plain := n.member("plain"); strings.Contains(metrics+events.String()+d.Log(), plain) || n.Inventory(plain).Exists() {
		n.Error("a release without CRDs is in the metrics, the Events, the log or the inventory")
	}
}

func followWatchesEnd(n *neighbourhood) {
	n.WriteConfig("sources: []")
	d := n.Start("--log-level", "debug")
	n.Eventually("the daemon leads", func() bool { return d.Metric("crdsync_leader") == 1 })
	before := d.Metric("go_goroutines")
	count := func(message string) int { return strings.Count(d.Log(), message) }
	// Every other round changes the limits too, which replaces the whole scheduler.
	for round := 1; round <= 4; round++ {
		const watches = 5
		n.WriteConfig("limits: {files: %d}\nsources: [{name: flux, follow: {helmRelease: '%[2]s/*'}}, {name: argo, follow: {application: '%[2]s/*'}}]", 100+round/2, n.Namespace)
		n.Must(d.Process.Signal(syscall.SIGHUP))
		n.Eventually("the watches start", func() bool { return count("watch started") == round*watches })
		n.WriteConfig("limits: {files: %d}\nsources: []", 100+(round+1)/2)
		n.Must(d.Process.Signal(syscall.SIGHUP))
		n.Eventually("the watches stop", func() bool { return count("watch stopped") == round*watches })
	}
	n.Eventually("the goroutines are back to their number", func() bool { return d.Metric("go_goroutines") <= before+6 })
}

func TestAMatchThatIsPolledAfterItsReleaseWentHasNotFailed(t *testing.T) {
	n := newNeighbourhood(harness.New(t))
	n.publish("widgets", "1.0.0", n.Widget())
	// Files have no watch, so the glob is not listed again meanwhile.
	n.WriteFile("releases.yaml", n.declaredRepository()+n.declaredRelease("widgets", "1.0.0"))
	n.WriteConfig("interval: 1h\nsources: [{name: all, follow: {helmRelease: '*/*', path: releases.yaml}}]")
	d := n.Start("--webhook-token-file", n.WriteFile("token", "right"))
	member := n.member("widgets")
	awaitSyncs(n.Env, d, member, report.Ready, 1)

	n.WriteFile("releases.yaml", n.declaredRepository())
	d.Request(http.MethodPost, d.URL+"/sync/"+member, "right")
	n.Eventually("the match is set aside", func() bool { return pollsOf(d, member) == 0 })
	wantEqual(t, "the state that it left", n.Inventory(member).Report.State, report.Ready)
}

func TestBesideRealNeighbours(t *testing.T) {
	flux, argo := corpus.Get(t, "flux2", "2.18.3"), corpus.Get(t, "argo-cd", "10.1.0")
	e := corpusEnv(t)
	e.WriteConfig(`sources: [{name: flux, local: {path: %q}, include: ["helm*", "git*", "kustom*"]}, {name: argo, local: {path: %q}, include: ["applications.*"]}]`, flux.File, argo.File)
	e.Report(done, "sync")
	t.Run("the recipes pass a dry run", func(t *testing.T) { dryRunRecipes(harness.On(t, e.ControlPlane)) })

	for name, c := range map[string]struct {
		key  string
		move func(n *neighbourhood, version string)
	}{
		"a HelmRelease": {"helmRelease", func(n *neighbourhood, version string) {
			n.release("keda", "keda", "~"+version, "")
			n.fluxResolves("keda", "keda", "~"+version, version)
		}},
		"an Application": {"application", func(n *neighbourhood, version string) {
			n.application("keda", "keda", "~"+version)
			n.argoResolves("keda", "keda", "~"+version, version)
		}},
	} {
		t.Run("moving "+name+" upgrades keda without a poll", func(t *testing.T) {
			n := newNeighbourhood(harness.On(t, e.ControlPlane))
			for _, version := range []string{"2.0.0", "2.2.0"} {
				n.charts.Add(readEntry(n.Env, "keda", version))
			}
			n.WriteConfig("interval: 1h\nsources: [{name: keda, follow: {%s: %s/keda}}]", c.key, n.Namespace)
			c.move(n, "2.0.0")
			d := n.Start()
			n.awaitVersion("keda", "2.0.0")
			const added = "clustertriggerauthentications.keda.sh"
			wantEqual(t, "whether 2.0.0 lacks "+added, n.CRD(added) == nil, true)
			c.move(n, "2.2.0")
			n.awaitVersion("keda", "2.2.0")
			wantEqual(t, "whether 2.2.0 has it", n.CRD(added) != nil, true)

			d.Kill()
			crds := slices.Collect(maps.Keys(n.Inventory("keda").CRDs))
			n.Must(n.Dynamic.Resource(crdspec.Resource).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: inventory.SourceLabel + "=keda"}))
			for _, crd := range crds {
				n.Eventually(crd+" is gone", func() bool { return n.CRD(crd) == nil })
			}
		})
	}
}
