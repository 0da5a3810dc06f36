package e2e

import (
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/controlplane"
	"github.com/crdsync/crdsync/test/faultproxy"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

var configMaps = corev1.SchemeGroupVersion.WithResource("configmaps")

// pruneNow syncs the CRDs with nothing in the config that holds pruning back.
func pruneNow(e *harness.Env, crds []fixture.CRD, flags ...string) report.Source {
	e.Helper()
	return e.Source(done, append([]string{"sync", ship(e, crds...), "--prune", "--prune-after", "0s"}, flags...)...)
}

func wantRetained(e *harness.Env, src report.Source, crd fixture.CRD, reason string) {
	e.Helper()
	wantEqual(e, "action", actions(src)[crd.Name()], report.Retain)
	at := slices.IndexFunc(src.Findings, func(f report.Finding) bool { return f.Code == report.Retained && f.CRD == crd.Name() })
	if at < 0 {
		e.Fatalf("%s is not Retained: %+v", crd.Name(), src.Findings)
	}
	wantText(e, src.Findings[at].Message, reason)
	if live := e.CRD(crd.Name()); live == nil || live.DeletionTimestamp != nil {
		e.Errorf("%s was deleted", crd.Name())
	}
}

func wantPruned(e *harness.Env, src report.Source, crd fixture.CRD) {
	e.Helper()
	if actions(src)[crd.Name()] != report.Prune || e.CRD(crd.Name()) != nil {
		e.Errorf("%s was not pruned: %+v", crd.Name(), src)
	}
}

func TestPruneDeletesACRDThatPassesEveryGuard(t *testing.T) {
	e := harness.New(t)
	stays, leaves := e.Widget(), e.Kind("Gadget")
	syncCRDs(e, stays, leaves)
	plan := e.Source(changes, "plan", ship(e, stays), "--prune", "--prune-after", "0s", "--detailed-exitcode")
	wantEqual(t, "planned", actions(plan)[leaves.Name()], report.Prune)

	requests := e.Audit(func() { wantPruned(e, pruneNow(e, []fixture.CRD{stays}), leaves) })
	deletion := slices.IndexFunc(requests, func(r controlplane.Request) bool { return r.Verb == "delete" })
	wantEqual(t, "the request before the delete", requests[deletion-1].Verb+" "+requests[deletion-1].Resource, "list gadgets")
	wantEqual(t, "inventory", slices.Collect(maps.Keys(e.Inventory("crds").CRDs)), []string{stays.Name()})
	wantEqual(t, "writes of the next sync", len(harness.Writes(e.Audit(func() { pruneNow(e, []fixture.CRD{stays}) }))), 0)
}

func TestEachGuardAloneHoldsACRDBack(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		arrange func(e *harness.Env, leaves fixture.CRD)
		flags   []string
		reason  string
	}{
		"pruning is off":     {flags: []string{"--prune=false"}, reason: "prune: true"},
		"it left too lately": {flags: []string{"--prune-after", "1h"}, reason: "pruneAfter (1h"},
		"too many left":      {flags: []string{"--prune-limit", "0"}, reason: "pruneLimit"},
		"it is excluded":     {flags: []string{"--exclude", "gadgets.*"}, reason: "exclude"},
		"it is not included": {flags: []string{"--include", "widgets.*"}, reason: "include"},
		"it opted out": {reason: "crdsync.dev/prune: disabled", arrange: func(e *harness.Env, leaves fixture.CRD) {
			e.PatchCRD("person", leaves.Name(), "metadata: {annotations: {crdsync.dev/prune: disabled}}")
		}},
		"its marks are gone": {reason: "marks", arrange: func(e *harness.Env, leaves fixture.CRD) {
			e.PatchCRD("person", leaves.Name(), "metadata: {labels: {crdsync.dev/source: null}}")
		}},
		"it was created anew, marks and all": {reason: "UID", arrange: func(e *harness.Env, leaves fixture.CRD) {
			live := e.CRD(leaves.Name())
			leaves.Labels, leaves.Annotations = live.Labels, live.Annotations
			e.DeleteCRD(leaves.Name())
			e.Create("restore", fixture.YAML(leaves))
		}},
		"another inventory lists it": {reason: `another source, "other"`, arrange: func(e *harness.Env, leaves fixture.CRD) {
			e.Source(done, "sync", e.WriteFile("other.yaml", fixture.YAML(e.Kind("Other"))))
			e.Patch("person", configMaps, e.Namespace, "crdsync-other", "data: {_"+leaves.Name()+"_apiextensions.k8s.io_CustomResourceDefinition: ''}")
		}},
		"it has an object": {reason: "it has objects", arrange: func(e *harness.Env, leaves fixture.CRD) {
			e.Create("user", leaves.Object("v1", "one", "{}"))
		}},
		"its objects may not be listed": {reason: `verbs: ["list"]`, flags: []string{"--allow", "Unverifiable"}, arrange: func(e *harness.Env, _ fixture.CRD) {
			becomeBlind(e)
		}},
		"it serves no version": {reason: "serves no version", arrange: func(e *harness.Env, leaves fixture.CRD) {
			e.Create("user", leaves.Object("v1", "hidden", "{}"))
			e.Source(done, "sync", ship(e, e.Widget(), leaves.With(fixture.Version{Name: "v1", Unserved: true})), "--allow", "VersionInUse")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			stays, leaves := e.Widget(), e.Kind("Gadget")
			syncCRDs(e, stays, leaves)
			if tc.arrange != nil {
				tc.arrange(e, leaves)
			}
			wantRetained(e, pruneNow(e, []fixture.CRD{stays}, tc.flags...), leaves, tc.reason)
			wantEqual(t, "writes of the next sync", len(harness.Writes(e.Audit(func() {
				wantRetained(e, pruneNow(e, []fixture.CRD{stays}, tc.flags...), leaves, tc.reason)
			}))), 0)
		})
	}
}

func TestOnlyAReadySourcePrunes(t *testing.T) {
	e := harness.New(t)
	stays, leaves := e.Widget(), e.Kind("Gadget")
	syncCRDs(e, stays, leaves)
	invalid := stays.WithFields("size: {type: string, default: 3}")
	wantRetained(e, wantBlocked(e, "sync", ship(e, invalid), "--prune", "--prune-after", "0s"), leaves, "not Ready")

	e.WriteFile("crds.yaml", "# nothing\n")
	wantText(t, e.Source(failed, "sync", "crds.yaml", "--prune", "--prune-after", "0s").Error, "no CRD")
	wantPruned(e, pruneNow(e, []fixture.CRD{stays}), leaves)
}

func TestPruneClockSurvivesARestartAndResetsOnReturn(t *testing.T) {
	e := harness.New(t)
	stays, leaves := e.Widget(), e.Kind("Gadget")
	departure := func() *inventory.Departure { return e.Inventory("crds").CRDs[leaves.Name()].Departure }
	syncCRDs(e, stays, leaves)
	syncCRDs(e, stays)
	first := departure().Time

	syncCRDs(e, stays, leaves)
	wantEqual(t, "departure after the return", departure(), nil)
	harness.AwaitNextSecond()
	syncCRDs(e, stays)
	if !departure().Time.After(first) {
		t.Errorf("the clock still says %s", first)
	}
	left := departure().Time
	e.Eventually("the CRD has been gone for a second", func() bool { return time.Since(left) > time.Second })
	wantPruned(e, pruneNow(e, []fixture.CRD{stays}, "--prune-after", "1s"), leaves)
}

func TestPruneLimitCountsOneRevisionBeforeOtherGuards(t *testing.T) {
	e := harness.New(t)
	stays, used, unused, filtered, later := e.Widget(), e.Kind("Used"), e.Kind("Unused"), e.Kind("Filtered"), e.Kind("Later")
	syncCRDs(e, stays, used, unused, filtered, later)
	e.Create("user", used.Object("v1", "one", "{}"))
	flags := func(limit string) []string { return []string{"--exclude", "filtereds.*", "--prune-limit", limit} }

	wantRetained(e, pruneNow(e, []fixture.CRD{stays, later}, flags("1")...), unused, "2 CRDs left")
	next := pruneNow(e, []fixture.CRD{stays}, flags("1")...)
	wantPruned(e, next, later)
	wantRetained(e, next, unused, "2 CRDs left")
	wantPruned(e, pruneNow(e, []fixture.CRD{stays}, flags("2")...), unused)
}

func TestLostInventoryIsRebuiltAndDeletesNothing(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(*harness.Env){
		"deleted": func(e *harness.Env) {
			e.Must(e.Core.CoreV1().ConfigMaps(e.Namespace).Delete(e.Context(), "crdsync-crds", metav1.DeleteOptions{}))
		},
		"without its entries": func(e *harness.Env) { e.Patch("person", configMaps, e.Namespace, "crdsync-crds", "data: null") },
		"without one entry": func(e *harness.Env) {
			e.Patch("person", configMaps, e.Namespace, "crdsync-crds", "data: {_widgets."+e.Group+"_apiextensions.k8s.io_CustomResourceDefinition: null}")
		},
		"with garbage": func(e *harness.Env) {
			e.Patch("person", configMaps, e.Namespace, "crdsync-crds", "{data: {junk: x}, binaryData: {report.json.gz: anVuaw==}}")
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			stays, leaves := e.Widget(), e.Kind("Gadget")
			syncCRDs(e, stays, leaves)
			syncCRDs(e, stays)
			damage(e)

			var rebuilt report.Source
			wantEqual(t, "CRD writes", len(harness.Writes(e.Audit(func() { rebuilt = pruneNow(e, []fixture.CRD{stays}) }), crdResource)), 0)
			wantRetained(e, rebuilt, leaves, "rebuilt")
			wantEqual(t, "entries", slices.Sorted(maps.Keys(e.Inventory("crds").CRDs)), []string{leaves.Name(), stays.Name()})
			wantPruned(e, pruneNow(e, []fixture.CRD{stays}), leaves)
		})
	}
}

func TestARevisionIsRecordedBeforeItsPrune(t *testing.T) {
	e := harness.New(t)
	leaves := e.Kind("Leaves")
	before := syncCRDs(e, e.Widget(), leaves).Revision
	faultproxy.Run(e, faultproxy.Fault{}, func() {
		if crd := e.CRD(leaves.Name()); (crd == nil || crd.DeletionTimestamp != nil) && e.Inventory("crds").Ready.ID == before {
			t.Error("the CRD is deleted while the Ready revision has it, so a repair would bring it back")
		}
	}, "sync", ship(e, e.Widget()), "--prune", "--prune-after", "0s", "--inventory-namespace", e.Namespace)
	wantEqual(t, "the CRD", e.CRD(leaves.Name()), nil)
}
