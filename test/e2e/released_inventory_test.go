package e2e

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// fillInventories has one crdsync leave the source a with a CRD that has departed, and b with one that it shares with a.
func fillInventories(e *harness.Env) {
	e.Helper()
	e.WriteConfig("interval: 200ms\nsources: [{name: a, local: {path: a.yaml}}, {name: b, wave: 1, local: {path: b.yaml}}]")
	e.WriteFile("a.yaml", fixture.YAML(e.Widget().WithFields("size", "colour"), e.Kind("Shared"), e.Kind("Departed")))
	e.WriteFile("b.yaml", fixture.YAML(e.Kind("Bravo"), e.Kind("Shared")))
	e.Report(done, "sync")
	e.WriteFile("a.yaml", fixture.YAML(e.Widget(), e.Kind("Shared")))
	e.Report(done, "sync")

	if e.Inventory("a").CRDs[e.Kind("Departed").Name()].Departure == nil {
		e.Fatal("no departure is on record")
	}
	wantEqual(e, "shared CRDs", slices.Collect(maps.Keys(e.Inventory("b").Shared)), []string{e.Kind("Shared").Name()})
}

// wantInventoriesKept has a crdsync do something with the inventories that another one wrote. It has to
// write no CRD and keep each entry, where rebuilding an inventory would lose the time of the departure.
func wantInventoriesKept(e *harness.Env, during func()) {
	e.Helper()
	entries := func() []any {
		a, b := e.Inventory("a"), e.Inventory("b")
		return []any{a.Intact, a.CRDs, a.Shared, a.Report.State, b.Intact, b.CRDs, b.Shared, b.Report.State}
	}
	written := entries()
	requests := e.Audit(during)
	if len(requests) == 0 {
		e.Fatal("the audit log has no request")
	}
	for _, write := range harness.Writes(requests, crdResource) {
		e.Errorf("a CRD was written: %s", write)
	}
	wantEqual(e, "the inventories", entries(), written)
}

func runDaemonUntilIdle(e *harness.Env) {
	e.Helper()
	d := e.Start()
	for _, source := range []string{"a", "b"} {
		awaitSyncs(e, d, source, report.Ready, 1)
		d.AwaitPolls(source, 2)
	}
	wantEqual(e, "the daemon's exit status", d.Stop(), done)
}

// releasedKeys leaves out what the last release does not print.
func releasedKeys(r report.Report) report.Report {
	r.Cluster = ""
	for i := range r.Sources {
		r.Sources[i].InstalledVersion = ""
		for j := range r.Sources[i].Findings {
			r.Sources[i].Findings[j].Paths, r.Sources[i].Findings[j].Affected = nil, nil
		}
	}
	return r
}

var waysToOpen = map[string]func(*harness.Env){
	"by sync":       func(e *harness.Env) { e.Report(done, "sync") },
	"by the daemon": runDaemonUntilIdle,
}

func TestAnInventoryOfTheLastReleaseOpensWithNoWriteToACRD(t *testing.T) {
	t.Parallel()
	for name, open := range waysToOpen {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			released := e.Released()
			fillInventories(released)

			wantEqual(t, "the status", releasedKeys(e.Report(done, "status")), releasedKeys(released.Report(done, "status")))
			wantInventoriesKept(e, func() { open(e) })
		})
	}
}

func TestTheLastReleaseReadsOurInventory(t *testing.T) {
	t.Parallel()
	for name, open := range waysToOpen {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			// A value that arrives just before its field is dropped makes an incident.
			dropsTheField := func(r *http.Request) bool {
				return crdWrite("")(r) && strings.HasSuffix(r.URL.Path, e.Widget().Name()) && e.CRD(e.Widget().Name()) != nil
			}
			direct := e.Kubeconfig
			before(e, dropsTheField, func() { e.Create("user", e.Widget().Object("v1", "late", "{colour: red}")) })
			fillInventories(e)
			e.Kubeconfig = direct // What goes through the proxy is not audited.
			wantEqual(t, "incidents", len(e.Inventory("a").Incidents), 1)

			released := e.Released()
			wantEqual(t, "the status", releasedKeys(released.Report(done, "status")), releasedKeys(e.Report(done, "status")))
			wantInventoriesKept(e, func() { open(released) })

			t.Log("and the upgrade after such a rollback writes no CRD either")
			wantInventoriesKept(e, func() { e.Report(done, "sync") })
		})
	}
}
