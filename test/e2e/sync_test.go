package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	cliinventory "sigs.k8s.io/cli-utils/pkg/inventory"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

func TestInstallMarksAndRecords(t *testing.T) {
	e := harness.New(t)
	widget, gadget := e.Widget(), e.Kind("Gadget")
	widget.Annotations = map[string]string{"argocd.argoproj.io/sync-options": "ServerSideApply=true"}
	file := ship(e, widget, gadget)
	created := map[string]report.Action{widget.Name(): report.Create, gadget.Name(): report.Create}

	var plan report.Source
	wantEqual(t, "writes of plan", len(harness.Writes(e.Audit(func() { plan = e.Source(changes, "plan", file, "--detailed-exitcode") }))), 0)
	wantEqual(t, "planned state", plan.State, report.OutOfSync)
	wantEqual(t, "planned actions", actions(plan), created)

	synced := e.Source(done, "sync", file)
	wantEqual(t, "state", synced.State, report.Ready)
	wantEqual(t, "actions", actions(synced), created)
	_, err := e.Dynamic.Resource(widget.Resource("v1")).List(t.Context(), metav1.ListOptions{})
	e.Must(err)

	live := e.CRD(widget.Name())
	wantEqual(t, "labels", live.Labels, map[string]string{"crdsync.dev/source": "crds"})
	wantEqual(t, "annotations", live.Annotations, map[string]string{
		"config.k8s.io/owning-inventory":    e.Namespace + "_crds",
		"helm.sh/resource-policy":           "keep",
		"kustomize.toolkit.fluxcd.io/prune": "disabled",
		"argocd.argoproj.io/sync-options":   "ServerSideApply=true,Prune=false,Delete=false",
	})

	stored := e.Get(corev1.SchemeGroupVersion.WithResource("configmaps"), "crdsync-crds")
	ids, err := cliinventory.WrapInventoryObj(stored).Load()
	e.Must(err)
	wantEqual(t, "objects that cli-utils reads", len(ids), 2)
	wantEqual(t, "the id that cli-utils reads", cliinventory.WrapInventoryInfoObj(stored).ID(), e.Namespace+"_crds")
	wantEqual(t, "state annotation", stored.GetAnnotations()["crdsync.dev/state"], "Ready")
	wantEqual(t, "revision annotation", stored.GetAnnotations()["crdsync.dev/revision"], synced.Revision)
	wantEqual(t, "status", e.Source(done, "status"), synced)
}

func TestUnchangedSourceIsQuiet(t *testing.T) {
	e := harness.New(t)
	// All that the API server drops or rewrites, none of which may read as drift.
	file := e.WriteFile("crds.yaml", fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%s, namespace: stray, creationTimestamp: null}
spec:
  group: %[1]s
  names: {kind: Widget, plural: widgets, shortNames: []}
  scope: Namespaced
  preserveUnknownFields: false
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns: [{name: Size, type: string, jsonPath: .spec.size, priority: 0}]
      schema:
        openAPIV3Schema:
          type: object
          description: ""
          properties:
            ratio: {type: number, default: 1.0, nullable: false, stray: true}
            operator: {type: string, enum: [=, "<"], default: "<"}
status: {acceptedNames: {kind: "", plural: ""}, conditions: [], storedVersions: []}
`, e.Group))
	finding(e, e.Source(done, "sync", file), report.UnknownField, "stray")

	for _, command := range []string{"sync", "plan"} {
		var again report.Source
		for _, request := range e.Audit(func() { again = e.Source(done, command, file, "--cache-dir", t.TempDir()) }) {
			if request.IsWrite() || request.Resource == crdResource && request.Verb != "list" {
				t.Errorf("%s of an unchanged source: %s", command, request)
			}
		}
		wantEqual(t, "action", again.CRDs[0].Action, report.Unchanged)
		finding(e, again, report.UnknownField, "stray")
	}

	// Without the inventory to go by, the whole CRD is compared.
	e.Must(e.Core.CoreV1().ConfigMaps(e.Namespace).Delete(t.Context(), "crdsync-crds", metav1.DeleteOptions{}))
	for _, request := range e.Audit(func() { e.Source(done, "sync", file) }) {
		if request.Resource == crdResource && request.Verb == "patch" {
			t.Errorf("an equal CRD was sent: %s", request)
		}
	}
}

func TestChangedCRDCostsOneDryRunAndOneWrite(t *testing.T) {
	e := harness.New(t)
	widget, gadget := e.Widget(), e.Kind("Gadget")
	syncCRDs(e, widget, gadget)
	e.Create("user", widget.Object("v1", "one", "{size: small}"))

	var sent []string
	for _, request := range e.Audit(func() { syncCRDs(e, widget.WithFields("size", "colour"), gadget) }) {
		if request.Resource == crdResource && request.Verb == "patch" || request.Resource == "widgets" {
			sent = append(sent, fmt.Sprintf("%s %s dry=%t", request.Verb, request.Name, request.IsDryRun()))
		}
	}
	wantEqual(t, "requests", sent, []string{"patch " + widget.Name() + " dry=true", "patch " + widget.Name() + " dry=false"})
}

func TestNewFieldOfLargeCRDIsKeptAtOnce(t *testing.T) {
	e := harness.New(t)
	fields := fixture.Padding(1 << 20)
	syncCRDs(e, e.Widget().WithFields(fields...))
	e.Create("user", e.Widget().Object("v1", "one", "{}"))

	for i := range 10 {
		name := fmt.Sprintf("added%d", i)
		fields = append(fields, name)
		syncCRDs(e, e.Widget().WithFields(fields...))
		written := e.Patch("user", e.Widget().Resource("v1"), e.Namespace, "one", "spec: {"+name+": kept}")
		if value, _, _ := unstructured.NestedString(written.Object, "spec", name); value != "kept" {
			t.Errorf("%s was dropped", name)
		}
	}
	e.DeleteCRD(e.Widget().Name()) // It would slow the other tests down.
}

func TestInvalidCRDWritesNoneAndHoldsLaterWaves(t *testing.T) {
	e := harness.New(t)
	good, bad, later, beside := e.Kind("Good"), e.Kind("Bad"), e.Kind("Later"), e.Kind("Beside")
	e.WriteFile("first.yaml", fixture.YAML(good, bad.WithFields("size: {type: string, default: 3}")))
	e.WriteFile("later.yaml", fixture.YAML(later))
	e.WriteFile("beside.yaml", fixture.YAML(beside))
	e.WriteConfig(`sources:
  - {name: later, wave: 1, local: {path: later.yaml}}
  - {name: first, local: {path: first.yaml}}
  - {name: beside, local: {path: beside.yaml}}`)

	plan := e.Report(blocked, "plan", "--detailed-exitcode")
	wantEqual(t, "planned states", states(plan), []report.State{report.Waiting, report.Blocked, report.OutOfSync})
	wantEqual(t, "the later wave's plan", actions(plan.Sources[0]), map[string]report.Action{later.Name(): report.Create})

	synced := e.Report(blocked, "sync")
	wantEqual(t, "states", states(synced), []report.State{report.Waiting, report.Blocked, report.Ready})
	finding(e, synced.Sources[1], report.Rejected, "API server v1.", "default", "patches")
	for _, crd := range []fixture.CRD{good, bad, later} {
		if e.CRD(crd.Name()) != nil {
			t.Errorf("%s was written", crd.Name())
		}
	}

	e.WriteFile("first.yaml", fixture.YAML(good, bad))
	writes := harness.Writes(e.Audit(func() { e.Report(done, "sync") }), crdResource)
	wantEqual(t, "the last write", writes[len(writes)-1].Name, later.Name())
}

func TestFailedSourceHoldsLaterWavesAndWinsTheExitStatus(t *testing.T) {
	e := harness.New(t)
	e.Create("other", fixture.YAML(e.Widget()))
	e.WriteFile("foreign.yaml", fixture.YAML(e.Widget()))
	e.WriteFile("later.yaml", fixture.YAML(e.Kind("Later")))
	e.WriteConfig(`sources:
  - {name: missing, local: {path: missing.yaml}}
  - {name: foreign, wave: 2, local: {path: foreign.yaml}}
  - {name: later, wave: 1, local: {path: later.yaml}}`)

	synced := e.Report(failed, "sync")
	wantEqual(t, "states", states(synced), []report.State{report.Failed, report.Blocked, report.Waiting})
	wantText(t, synced.Sources[0].Error, "missing.yaml")
	wantEqual(t, "with --source", e.Source(done, "sync", "--source", "later").State, report.Ready)
}

func TestAnnotationsOrderASourcesCRDs(t *testing.T) {
	e := harness.New(t)
	first, second, third := e.Kind("Zulu"), e.Kind("Mike"), e.Kind("Alfa")
	first.Annotations = map[string]string{"argocd.argoproj.io/sync-wave": "-1"}
	third.Annotations = map[string]string{"crdsync.dev/wave": "1", "argocd.argoproj.io/sync-wave": "-5"}

	var order []string
	for _, write := range harness.Writes(e.Audit(func() { syncCRDs(e, first, second, third) }), crdResource) {
		order = append(order, write.Name)
	}
	wantEqual(t, "order", order, []string{first.Name(), second.Name(), third.Name()})
}

func TestSyncPutsDriftBack(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget()
	widget.Labels = map[string]string{"team": "platform"}
	syncCRDs(e, widget)
	want := e.CRD(widget.Name())

	for what, patch := range map[string]string{
		"an added short name": "spec: {names: {shortNames: [wd]}}",
		"a changed label":     "metadata: {labels: {team: other}}",
		"a removed mark":      "metadata: {annotations: {helm.sh/resource-policy: null}}",
		"a removed owner":     "metadata: {labels: {crdsync.dev/source: null}}",
	} {
		e.PatchCRD("kubectl-edit", widget.Name(), patch)
		wantEqual(t, "action after "+what, syncCRDs(e, widget).CRDs[0].Action, report.Update)
		got := e.CRD(widget.Name())
		wantEqual(t, "after "+what, []any{got.Spec, got.Labels, got.Annotations}, []any{want.Spec, want.Labels, want.Annotations})
	}

	e.PatchCRD("someone", widget.Name(), "metadata: {annotations: {note: mine}}")
	wantEqual(t, "writes after someone's own annotation", len(harness.Writes(e.Audit(func() { syncCRDs(e, widget) }))), 0)
}

func TestUnavailableAPIOfAnotherGroupDoesNotMatter(t *testing.T) {
	t.Parallel()
	e := harness.Isolated(t)
	e.Create("user", `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.down.example.com}, spec: {
    group: down.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100,
    insecureSkipTLSVerify: true, service: {namespace: default, name: absent}}}`)
	e.Eventually("a full discovery fails", func() bool {
		_, _, err := e.Core.Discovery().ServerGroupsAndResources()
		return err != nil
	})
	syncCRDs(e, e.Widget())
	syncCRDs(e, e.Widget().With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v2"}))
	_, err := e.Dynamic.Resource(e.Widget().Resource("v2")).List(t.Context(), metav1.ListOptions{})
	e.Must(err)
}

func TestInventoryNamespaceIsCreatedBySyncAlone(t *testing.T) {
	e := harness.New(t)
	e.Namespace += "-new"
	file := ship(e, e.Widget())
	e.Source(done, "plan", file)
	if _, err := e.Core.CoreV1().Namespaces().Get(t.Context(), e.Namespace, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("after plan, the namespace gives %v", err)
	}
	e.Source(done, "sync", file)
	wantEqual(t, "state", e.Inventory("crds").Report.State, report.Ready)
}

func TestForeignAndNewerInventoriesAreLeftAlone(t *testing.T) {
	e := harness.New(t)
	file := ship(e, e.Widget())
	e.Create("user", "{apiVersion: v1, kind: ConfigMap, metadata: {name: crdsync-theirs}, data: {key: value}}")
	e.Source(done, "sync", file)
	e.Patch("future", corev1.SchemeGroupVersion.WithResource("configmaps"), e.Namespace, "crdsync-crds", `metadata: {annotations: {crdsync.dev/format: "2"}}`)

	writes := harness.Writes(e.Audit(func() {
		wantText(t, e.Source(failed, "sync", file, "--name", "theirs").Error, "not a crdsync inventory")
		wantText(t, e.Source(failed, "sync", file).Error, `format "2"`, "upgrade crdsync")
		wantText(t, e.Source(done, "status").Error, `format "2"`)
		e.Expect(failed, "disown", "crds", "--inventory-namespace", e.Namespace)
	}))
	wantEqual(t, "writes", len(writes), 0)
}

func TestDerivedNameMustKeepItsLocator(t *testing.T) {
	e := harness.New(t)
	syncCRDs(e, e.Widget())
	other := e.WriteFile("elsewhere/crds.yaml", fixture.YAML(e.Kind("Gadget")))

	wantEqual(t, "writes", len(harness.Writes(e.Audit(func() {
		wantText(t, e.Source(failed, "sync", other).Error, "--name crds")
		wantText(t, e.Source(failed, "sync", "mistyped/crds.yaml").Error, "mistyped")
	}))), 0)
	finding(e, e.Source(done, "sync", other, "--name", "crds"), report.Retained, "pruning is off")
}

func TestDerivedNameMustKeepItsPath(t *testing.T) {
	e := harness.New(t)
	git := server.NewGit(t)
	git.Commit(map[string]string{"a/crds.yaml": fixture.YAML(e.Widget()), "b/crds.yaml": fixture.YAML(e.Kind("Gadget"))})
	name := e.Source(done, "sync", git.URL, "--path", "a").Name
	e.Source(done, "sync", git.URL, "--path", "./a/")

	wantEqual(t, "writes", len(harness.Writes(e.Audit(func() {
		for _, path := range []string{"b", "."} {
			wantText(t, e.Source(failed, "sync", git.URL, "--path", path, "--prune", "--prune-after", "0s").Error, "//a", "--name "+name)
		}
	}))), 0)
}

func TestTheReadyRevisionsAnnotationsAreRestored(t *testing.T) {
	e := harness.New(t)
	registry := server.NewRegistry(t)
	pushWidgets(registry, e, "1.0.0", e.Widget())
	e.Source(done, "sync", registry.URL("widgets"))
	ready := e.Inventory("widgets").Ready
	for _, annotation := range []string{"version", "revision", "locator", "fingerprint"} {
		e.Patch("person", corev1.SchemeGroupVersion.WithResource("configmaps"), e.Namespace, "crdsync-widgets", "metadata: {annotations: {crdsync.dev/"+annotation+": null}}")
		e.Source(done, "sync", registry.URL("widgets"))
		wantEqual(t, "the revision once its "+annotation+" was removed", e.Inventory("widgets").Ready, ready)
	}

	name := e.Source(done, "sync", chartVersion(e, "2.0.0", e.Kind("Gadget")), "--name", "folder").Name
	e.Patch("person", corev1.SchemeGroupVersion.WithResource("configmaps"), e.Namespace, "crdsync-"+name, "metadata: {annotations: {crdsync.dev/version: null}}")
	wantEqual(t, "a version that only the chart has", e.Source(done, "sync", "chart", "--name", name).Version, "2.0.0")
}

func TestObserveAndSuspendWriteOnlyTheInventory(t *testing.T) {
	e := harness.New(t)
	e.Create("helm", fixture.YAML(e.Widget()))
	e.WriteFile("observed.yaml", fixture.YAML(e.Widget().WithFields("size", "colour")))
	e.WriteFile("later.yaml", fixture.YAML(e.Kind("Later")))
	e.WriteConfig(`sources:
  - {name: observed, observe: true, local: {path: observed.yaml}}
  - {name: suspended, suspend: true, local: {path: absent.yaml}}
  - {name: later, wave: 1, local: {path: later.yaml}}`)

	synced := e.Report(done, "sync")
	wantEqual(t, "states", states(synced), []report.State{report.OutOfSync, report.Suspended, report.Ready})
	wantNoFindings(e, synced.Sources[0])
	wantEqual(t, "fields", specFields(e, e.Widget().Name()), []string{"size"})
	wantEqual(t, "recorded states", states(e.Report(done, "status", "-c", "crdsync.yaml")), states(synced))
	wantEqual(t, "writes of a second sync", len(harness.Writes(e.Audit(func() { e.Report(done, "sync") }))), 0)
}
