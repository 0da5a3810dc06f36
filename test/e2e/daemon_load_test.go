package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/faultproxy"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

// gauge counts what is under way, and remembers the most.
type gauge struct {
	mu        sync.Mutex
	now, most int
}

func (g *gauge) add(n int) (most int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.most = max(g.most, g.now)
	return g.most
}

func TestRepairsKeepToTheLimitOnSchemas(t *testing.T) {
	e := harness.New(t)
	var sources []string
	var crds []fixture.CRD
	for _, name := range []string{"a", "b", "c", "d"} {
		for i := range 4 {
			crds = append(crds, e.Kind(fmt.Sprint("Kind", name, i)))
		}
		e.WriteFile(name+".yaml", fixture.YAML(crds[len(crds)-4:]...))
		sources = append(sources, fmt.Sprintf("{name: %s, local: {path: %[1]s.yaml}}", name))
	}
	e.WriteConfig("sources: [%s]", strings.Join(sources, ", "))
	e.Report(done, "sync")
	for _, crd := range crds {
		e.PatchCRD("kubectl-edit", crd.Name(), addShortName)
	}

	var patches gauge
	faultproxy.Intercept(e, func(r *http.Request, forward func()) {
		// The answer is not sent while the request counts, so crdsync still holds the schema.
		if r.Method == http.MethodPatch {
			patches.add(1)
			time.Sleep(100 * time.Millisecond) // A slow server lets the requests pile up.
			patches.add(-1)
		}
		forward()
	})
	e.Start()
	for _, crd := range crds {
		e.Eventually(crd.Name()+" is repaired", func() bool { return len(e.CRD(crd.Name()).Spec.Names.ShortNames) == 0 })
	}
	if most := patches.add(0); most > 8 {
		t.Errorf("%d schemas were sent at once, want at most 8", most)
	}
}

func TestManySourcesShareABoundedNumberOfWorkers(t *testing.T) {
	const workers, count = 32, 40
	e := harness.New(t)
	var polls gauge
	release := make(chan struct{})
	slow := server.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		polls.add(1)
		select {
		case <-release:
		case <-r.Context().Done():
		}
		polls.add(-1)
		http.NotFound(w, r)
	}))
	var sources []string
	for i := range count {
		sources = append(sources, fmt.Sprintf("{name: s%d, http: {url: %s/%[1]d.yaml}}", i, slow.BaseURL()))
	}
	e.WriteConfig("sources: [%s]", strings.Join(sources, ", "))
	d := e.Start()
	e.Eventually("every worker is busy", func() bool { return polls.add(0) >= workers })
	wantEqual(t, "the daemon answers meanwhile", d.Metric("crdsync_leader"), 1)
	close(release)
	for i := range count {
		e.AwaitState(fmt.Sprint("s", i), report.Failed)
	}
	wantEqual(t, "the most polls at once", polls.add(0), workers)
}

func TestAFailureThatOnlyLooksNewIsNoNews(t *testing.T) {
	e := harness.New(t)
	var refuses atomic.Bool
	flaky := server.New(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if refuses.Load() {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		// A reset in the middle of the body gives an error that names the client's port.
		connection, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(connection, "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nkind:")
		_ = connection.(interface{ SetLinger(int) error }).SetLinger(0)
		_ = connection.Close()
	}))
	e.WriteConfig("interval: 200ms\nsources: [{name: crds, http: {url: %s/crds.yaml}}]", flaky.BaseURL())
	d := e.Start()
	wantText(t, e.AwaitState("crds", report.Failed).Error, "->"+flaky.Host)
	writes := harness.Writes(e.Audit(func() { awaitSyncs(e, d, "crds", report.Failed, d.Metric(syncsSeries("crds", report.Failed))+3) }), "configmaps")
	wantEqual(t, "writes of the inventory", len(writes), 0)
	wantEqual(t, "lines in the log", strings.Count(d.Log(), "sync failed"), 1)

	refuses.Store(true)
	e.Eventually("another failure is recorded and logged", func() bool {
		return strings.Contains(e.Inventory("crds").Report.Error, "403") && strings.Contains(d.Log(), "403 Forbidden")
	})
}

func TestABlockedSourceListsItsObjectsOnlyOnceForEachPoll(t *testing.T) {
	e := harness.New(t)
	harmed, unharmed, other := e.Widget().WithFields("size", "colour"), e.Kind("Gadget").WithFields("size", "unused"), e.Kind("Other")
	syncCRDs(e, harmed, unharmed, other)
	e.Create("user", harmed.Object("v1", "one", "{colour: red}"))
	ship(e, e.Widget(), e.Kind("Gadget"), other)
	e.WriteConfig("interval: 1h\nsources: [{name: crds, local: {path: crds.yaml}}]")
	d := e.Start("--webhook-token-file", e.WriteFile("token", "right"))
	awaitSyncs(e, d, "crds", report.Blocked, 1)

	for _, request := range e.Audit(func() {
		syncs := d.Metric(syncsSeries("crds", report.Blocked))
		e.PatchCRD("labeller", other.Name(), "metadata: {labels: {team: a}}")
		awaitSyncs(e, d, "crds", report.Blocked, syncs+1)
	}) {
		if request.Resource == "widgets" || request.Resource == "gadgets" {
			t.Errorf("a label on another CRD caused %s", request)
		}
	}

	t.Log("the next poll looks at every kind again")
	e.Patch("user", harmed.Resource("v1"), e.Namespace, "one", "spec: {colour: null}")
	e.Create("user", unharmed.Object("v1", "late", "{unused: value}"))
	d.Request(http.MethodPost, d.URL+"/sync/crds", "right")
	e.Eventually("the new object blocks, and the old one no longer does", func() bool {
		found := findings(e.Inventory("crds").Report, report.DataLoss)
		return len(found) == 1 && found[0].CRD == unharmed.Name()
	})
}

func TestARepeatedEventNeedsOnlyTheRightToCreate(t *testing.T) {
	e := harness.New(t)
	ship(e, e.Widget())
	e.WriteConfig("interval: 1h\nsources: [{name: crds, local: {path: crds.yaml}}]")
	d := e.Start()
	awaitSyncs(e, d, "crds", report.Ready, 1)
	requests := e.Audit(func() {
		drift(e, e.Widget())
		drift(e, e.Widget())
		e.Eventually("both repairs have an Event on the inventory", func() bool {
			events, err := e.Core.CoreV1().Events(e.Namespace).List(e.Context(), metav1.ListOptions{
				FieldSelector: "reason=Repaired,involvedObject.uid=" + string(e.Inventory("crds").Reference().UID),
			})
			e.Must(err)
			return len(events.Items) == 2
		})
	})
	for _, write := range harness.Writes(requests, "events") {
		wantEqual(t, "verb", write.Verb, "create")
	}
}
