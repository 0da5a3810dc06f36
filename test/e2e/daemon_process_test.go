package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

func TestConfigReload(t *testing.T) {
	e := harness.New(t)
	e.WriteFile("a.yaml", fixture.YAML(e.Kind("Alfa")))
	e.WriteFile("b.yaml", fixture.YAML(e.Kind("Bravo")))
	// As the kubelet updates a mounted ConfigMap.
	generation := 0
	mount := func(sources string) {
		generation++
		folder := fmt.Sprint("..", generation)
		e.WriteFile("etc/"+folder+"/crdsync.yaml", fmt.Sprintf("namespace: %s\ninterval: 1h\nsources: [%s]", e.Namespace, sources))
		e.Must(os.Symlink(folder, filepath.Join(e.Dir, "etc/..next")))
		e.Must(os.Rename(filepath.Join(e.Dir, "etc/..next"), filepath.Join(e.Dir, "etc/..data")))
	}
	const a, b = "{name: a, local: {path: ../a.yaml}}", "{name: b, local: {path: ../b.yaml}}"
	mount(a)
	e.Must(os.Symlink("..data/crdsync.yaml", filepath.Join(e.Dir, "etc/crdsync.yaml")))
	d := e.Start("-c", "etc/crdsync.yaml")
	e.AwaitState("a", report.Ready)

	mount("{name: a, lokal: {path: ../a.yaml}}")
	awaitEvent(e, "ConfigBroken", `did you mean "local"`)
	wantEqual(t, "the reload metric", d.Metric("crdsync_config_last_reload_successful"), 0)
	drift(e, e.Kind("Alfa"))

	mount(b)
	e.AwaitState("b", report.Ready)
	wantEqual(t, "the reload metric", d.Metric("crdsync_config_last_reload_successful"), 1)
	wantEqual(t, "the removed source's metric", d.Metric(`crdsync_source_state{source="a",state="Ready"}`), 0)
	wantEqual(t, "its CRD's owner", owner(e, e.Kind("Alfa")), "a")
}

func TestReloadsLeakNoGoroutines(t *testing.T) {
	e := harness.New(t)
	registry := server.NewRegistry(t)
	pushWidgets(registry, e, "1.0.0", e.Widget())
	// Every other reload changes the limits too, which replaces the whole scheduler.
	configure := func(n int) {
		e.WriteConfig("limits: {files: %d}\nsources: [{name: widgets, interval: %dh, oci: {url: %s}}]", 100+n/2, 1+n, registry.URL("widgets"))
	}
	configure(0)
	d := e.Start()
	awaitSyncs(e, d, "widgets", report.Ready, 1)
	before := d.Metric("go_goroutines")

	const polls = `crdsync_poll_duration_seconds_count{source="widgets"}`
	for n := 1; n <= 20; n++ {
		polled := d.Metric(polls)
		configure(n)
		e.Must(d.Process.Signal(syscall.SIGHUP))
		e.Eventually("the changed source is polled", func() bool { return d.Metric(polls) > polled })
	}
	e.Eventually("the goroutines are back to their number", func() bool { return d.Metric("go_goroutines") <= before+4 })
}

func TestWebhookPollsAtOnce(t *testing.T) {
	e := harness.New(t)
	ship(e, e.Widget())
	e.WriteConfig("interval: 1h\nsources: [{name: crds, local: {path: crds.yaml}}]")
	wantText(t, e.Expect(failed, "run", "--listen", "127.0.0.1:0", "--webhook-token-file", e.WriteFile("token", "\n")).Stderr, "is empty")
	d := e.Start("--webhook-token-file", e.WriteFile("token", "right\r\n"))
	e.AwaitState("crds", report.Ready)
	post := func(source, token string) int {
		status, _ := d.Request(http.MethodPost, d.URL+"/sync/"+source, token)
		return status
	}

	wantEqual(t, "refusals", []int{post("crds", ""), post("crds", "wrong"), post("other", "wrong"), post("other", "right")}, []int{401, 401, 401, 404})
	ship(e, e.Widget().WithFields("added", "size"))
	for range 50 {
		wantEqual(t, "status", post("crds", "right"), http.StatusAccepted)
	}
	awaitFields(e, e.Widget(), "added", "size")
	if polls := d.Metric(`crdsync_poll_duration_seconds_count{source="crds"}`); polls > 10 {
		t.Errorf("a burst caused %v polls", polls)
	}
}

func triesForTheLease(e *harness.Env) (tries int) {
	requests, err := e.Requests(e.User)
	e.Must(err)
	for _, request := range requests {
		if request.Resource == "leases" && request.Verb == "get" {
			tries++
		}
	}
	return tries
}

func TestLeaderElection(t *testing.T) {
	e := harness.New(t)
	ship(e, e.Widget())
	e.WriteConfig("interval: 300ms\nsources: [{name: crds, local: {path: crds.yaml}}]")
	leads := func(d *harness.Daemon) func() bool { return func() bool { return d.Metric("crdsync_leader") == 1 } }
	first := e.Start("--leader-elect")
	e.AwaitState("crds", report.Ready)
	second := e.Start("--leader-elect")
	e.Eventually("the standby is ready", func() bool {
		status, _ := second.Request(http.MethodGet, second.URL+"/readyz", "")
		return status == http.StatusOK
	})
	wantEqual(t, "the standby leads", leads(second)(), false)

	t.Log("a killed leader is replaced, and drift from the gap is repaired")
	first.Kill()
	drift(e, e.Widget())
	wantEqual(t, "the standby leads", leads(second)(), true)

	t.Log("a replica that loses the lease stops writing")
	leases := schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}
	e.Patch("test", leases, e.Namespace, "crdsync", "spec: {holderIdentity: another, leaseDurationSeconds: 3600}")
	e.Eventually("it stops leading", func() bool { return !leads(second)() })
	writes := harness.Writes(e.Audit(func() {
		ship(e, e.Widget().WithFields("added", "size"))
		e.PatchCRD("kubectl-edit", e.Widget().Name(), "spec: {names: {shortNames: [drifted]}}")
		// Two tries for the lease are several intervals apart, which is time enough for a write that must not come.
		tried := triesForTheLease(e)
		e.Eventually("it has tried for the lease twice more", func() bool { return triesForTheLease(e) >= tried+2 })
	}), crdResource, "configmaps")
	wantEqual(t, "writes without the lease", len(writes), 0)

	e.Patch("test", leases, e.Namespace, "crdsync", "spec: {holderIdentity: ''}")
	awaitFields(e, e.Widget(), "added", "size")
	wantEqual(t, "exit", second.Stop(), done)
	holder, _, _ := unstructured.NestedString(e.Get(leases, "crdsync").Object, "spec", "holderIdentity")
	wantEqual(t, "the holder after a clean stop", holder, "")
}

func TestDaemonOutlivesAnAPIServerRestart(t *testing.T) {
	t.Parallel()
	e := harness.Isolated(t)
	ship(e, e.Widget())
	e.WriteConfig("interval: 500ms\nsources: [{name: crds, local: {path: crds.yaml}}]")
	d := e.Start()
	e.AwaitState("crds", report.Ready)
	before := e.Create("user", e.Widget().Object("v1", "one", "{size: small}"))

	e.Must(e.StopAPIServer())
	ship(e, e.Widget().WithFields("added", "size"))
	awaitSyncs(e, d, "crds", report.Failed, 1)
	e.Must(e.StartAPIServer())

	awaitFields(e, e.Widget(), "added", "size")
	drift(e, e.Widget())
	wantEqual(t, "the object", content(e.Get(e.Widget().Resource("v1"), "one")), content(before))
}
