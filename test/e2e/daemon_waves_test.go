package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

func TestDaemonPicksUpNewRevisionsInWaveOrder(t *testing.T) {
	e := harness.New(t)
	registry, git := server.NewRegistry(t), server.NewGit(t)
	first, second := e.Widget(), e.Kind("Gadget")
	pushWidgets(registry, e, "1.0.0", first)
	git.Commit(map[string]string{"crds.yaml": fixture.YAML(second)})
	// The earlier wave would not poll again by itself before the later one.
	e.WriteConfig(`sources:
  - {name: second, wave: 1, interval: 200ms, git: {url: %s}}
  - {name: first, interval: 1h, oci: {url: %s, version: 1.x}}`, git.URL, registry.URL("widgets"))

	var d *harness.Daemon
	order := writtenCRDs(e, func() {
		d = e.Start()
		e.AwaitState("second", report.Ready)
		pushWidgets(registry, e, "1.1.0", first.WithFields("added", "size"))
		git.Commit(map[string]string{"crds.yaml": fixture.YAML(second.WithFields("added", "size"))})
		awaitFields(e, second, "added", "size")
	})
	wantEqual(t, "writes", order, []string{first.Name(), second.Name(), first.Name(), second.Name()})
	awaitEvent(e, "Ready", "first 1.1.0")

	status, _ := d.Request(http.MethodGet, d.URL+"/healthz", "")
	wantEqual(t, "/healthz", status, http.StatusOK)
	status, _ = d.Request(http.MethodPost, d.URL+"/sync/first", "any")
	wantEqual(t, "/sync without --webhook-token-file", status, http.StatusNotFound)
	wantEqual(t, "exit on SIGTERM", d.Stop(), done)
	for line := range strings.Lines(d.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a log line is not JSON: %s", line)
		}
	}
}

func TestSlowSourceDelaysOnlyLaterWaves(t *testing.T) {
	e := harness.New(t)
	release := make(chan struct{})
	slow := server.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
			fmt.Fprint(w, fixture.YAML(e.Kind("Slow")))
		case <-r.Context().Done():
		}
	}))
	e.WriteFile("beside.yaml", fixture.YAML(e.Kind("Beside")))
	e.WriteFile("later.yaml", fixture.YAML(e.Kind("Later")))
	e.WriteConfig(`interval: 1h
sources:
  - {name: slow, http: {url: %s/crds.yaml}}
  - {name: beside, local: {path: beside.yaml}}
  - {name: later, wave: 1, local: {path: later.yaml}}`, slow.BaseURL())
	e.Start()

	e.AwaitState("beside", report.Ready)
	wantEqual(t, "the later wave's CRD", e.CRD(e.Kind("Later").Name()), nil)
	close(release)
	e.AwaitState("later", report.Ready)
}

func TestDaemonMovesACRDThatOneSourceWouldPrune(t *testing.T) {
	e := harness.New(t)
	write := func(a, b []fixture.CRD) {
		e.WriteFile("b.yaml", fixture.YAML(append(b, e.Kind("Bravo"))...))
		e.WriteFile("a.yaml", fixture.YAML(append(a, e.Kind("Alfa"))...))
	}
	widget := []fixture.CRD{e.Widget()}
	e.WriteConfig("sources: [{name: a, interval: 200ms, prune: true, pruneAfter: 0, local: {path: a.yaml}}, {name: b, interval: 1h, local: {path: b.yaml}}]")
	// With its render in the cache, b answers within a's patience on a busy machine too.
	write(nil, widget)
	e.Report(done, "plan")
	write(widget, nil)
	e.Start()
	e.AwaitState("a", report.Ready)
	e.AwaitState("b", report.Ready)
	uid := e.CRD(widget[0].Name()).UID

	write(nil, widget)
	e.Eventually("the CRD has moved", func() bool { return len(e.Inventory("a").CRDs) == 1 && len(e.Inventory("b").CRDs) == 2 })
	wantEqual(t, "UID", e.CRD(widget[0].Name()).UID, uid)
}

// writtenCRDs returns the CRDs that crdsync writes while during runs, in order.
func writtenCRDs(e *harness.Env, during func()) (names []string) {
	for _, write := range harness.Writes(e.Audit(during), crdResource) {
		names = append(names, write.Name)
	}
	return names
}

func TestHeldWavesAreReleasedOneByOne(t *testing.T) {
	e := harness.New(t)
	first, last := e.Kind("First"), e.Kind("Last")
	// Two writes with a wait between them, which the last wave would overtake.
	early, late := e.Kind("Early"), e.Kind("Late")
	late.Annotations = map[string]string{"crdsync.dev/wave": "1"}
	e.WriteFile("middle.yaml", fixture.YAML(early, late))
	e.WriteFile("last.yaml", fixture.YAML(last))
	e.WriteConfig(`interval: 1h
sources:
  - {name: first, interval: 200ms, local: {path: first.yaml}}
  - {name: middle, wave: 1, local: {path: middle.yaml}}
  - {name: last, wave: 2, local: {path: last.yaml}}`)
	e.Start()
	e.AwaitState("middle", report.Waiting)
	e.AwaitState("last", report.Waiting)

	wantEqual(t, "writes", writtenCRDs(e, func() {
		e.WriteFile("first.yaml", fixture.YAML(first))
		e.AwaitState("last", report.Ready)
		e.AwaitState("middle", report.Ready)
	}), []string{first.Name(), early.Name(), late.Name(), last.Name()})
}

func TestARevisionPublishedDuringAPollKeepsItsWave(t *testing.T) {
	e := harness.New(t)
	first, second := e.Widget(), e.Kind("Gadget")
	var published atomic.Bool
	stalled, resume := make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() { close(stalled) })
	slow := server.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !published.Load() {
			fmt.Fprint(w, fixture.YAML(second))
			return
		}
		stall()
		select {
		case <-resume:
			fmt.Fprint(w, fixture.YAML(second.WithFields("added", "size")))
		case <-r.Context().Done():
		}
	}))
	ship(e, first)
	e.WriteConfig("interval: 1h\nsources: [{name: first, local: {path: crds.yaml}}, {name: second, wave: 1, http: {url: %s/crds.yaml}}]", slow.BaseURL())
	d := e.Start("--webhook-token-file", e.WriteFile("token", "right"))
	awaitSyncs(e, d, "second", report.Ready, 1)

	published.Store(true)
	d.Request(http.MethodPost, d.URL+"/sync/second", "right")
	<-stalled
	polls := pollsOf(d, "first")
	d.Request(http.MethodPost, d.URL+"/sync/first", "right")
	e.Eventually("the first wave has found nothing new", func() bool { return pollsOf(d, "first") > polls })
	wantEqual(t, "writes", writtenCRDs(e, func() {
		ship(e, first.WithFields("added", "size"))
		close(resume)
		awaitFields(e, second, "added", "size")
		awaitSyncs(e, d, "second", report.Ready, 2)
	}), []string{first.Name(), second.Name()})
}
