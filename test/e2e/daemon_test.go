package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/faultproxy"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

func pushWidgets(registry *server.Registry, e *harness.Env, version string, crds ...fixture.CRD) {
	registry.PushChart("widgets", version, server.Chart(e, "widgets", version, map[string]string{"crds/crds.yaml": fixture.YAML(crds...)}))
}

func awaitFields(e *harness.Env, crd fixture.CRD, fields ...string) {
	e.Helper()
	e.Eventually(fmt.Sprintf("%s has the fields %v", crd.Name(), fields), func() bool { return slices.Equal(specFields(e, crd.Name()), fields) })
}

func awaitEvent(e *harness.Env, reason, phrase string) {
	e.Helper()
	e.Eventually("there is the Event "+reason, func() bool {
		events, err := e.Core.CoreV1().Events(e.Namespace).List(e.Context(), metav1.ListOptions{})
		e.Must(err)
		return slices.ContainsFunc(events.Items, func(event corev1.Event) bool {
			return event.Reason == reason && strings.Contains(event.Message, phrase)
		})
	})
}

func syncsSeries(source string, state report.State) string {
	return fmt.Sprintf("crdsync_syncs_total{source=%q,state=%q}", source, state)
}

func awaitSyncs(e *harness.Env, d *harness.Daemon, source string, state report.State, n float64) {
	e.Helper()
	series := syncsSeries(source, state)
	e.Eventually(series, func() bool { return d.Metric(series) >= n })
}

// drift adds a short name to a CRD, and waits until it is gone again.
func drift(e *harness.Env, crd fixture.CRD) {
	e.Helper()
	e.PatchCRD("kubectl-edit", crd.Name(), "spec: {names: {shortNames: [drifted]}}")
	e.Eventually(crd.Name()+" is repaired", func() bool { return len(e.CRD(crd.Name()).Spec.Names.ShortNames) == 0 })
}

func TestIdleDaemonIsQuiet(t *testing.T) {
	e := harness.New(t)
	registry := server.NewRegistry(t)
	pushWidgets(registry, e, "1.0.0", e.Widget(), e.Kind("Retained"))
	e.Source(done, "sync", registry.URL("widgets"))
	e.Create("user", e.Kind("Retained").Object("v1", "one", "{}"))
	pushWidgets(registry, e, "1.1.0", e.Widget())
	e.WriteConfig("interval: 200ms\nsources: [{name: widgets, prune: true, pruneAfter: 0s, oci: {url: %s}}]", registry.URL("widgets"))
	d := e.Start("--leader-elect")
	awaitEvent(e, "Ready", "1.1.0")
	d.AwaitPolls("widgets", 2)

	registry.ResetRequests()
	for _, request := range e.Audit(func() { d.AwaitPolls("widgets", 10) }) {
		if request.IsWrite() && request.Resource != "leases" || request.Resource == crdResource && request.Verb != "watch" {
			t.Errorf("an idle daemon sent %s", request)
		}
	}
	wantEqual(t, "downloads", registry.Count("/blobs/"), 0)
	wantEqual(t, "state", d.Metric(`crdsync_source_state{source="widgets",state="Ready"}`), 1)
	wantEqual(t, "findings", d.Metric(`crdsync_source_findings{blocking="false",code="Retained",source="widgets"}`), 1)
}

func TestBlockedDaemonSendsNoSchemaTwiceAndTriesAgain(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().WithFields("size", "colour")
	syncCRDs(e, widget)
	e.Create("user", widget.Object("v1", "one", "{colour: red}"))
	ship(e, e.Widget())
	e.WriteConfig("interval: 200ms\nsources: [{name: crds, local: {path: crds.yaml}}]")
	d := e.Start()
	awaitEvent(e, "Blocked", "DataLoss")
	status, _ := d.Request(http.MethodGet, d.URL+"/readyz", "")
	wantEqual(t, "/readyz", status, http.StatusOK)
	for _, request := range e.Audit(func() { d.AwaitPolls("crds", 3) }) {
		if request.IsWrite() || request.IsDryRun() {
			t.Errorf("a Blocked source sent %s", request)
		}
	}

	t.Log("drift is repaired from the Ready revision meanwhile")
	drift(e, widget)
	wantEqual(t, "fields", specFields(e, widget.Name()), []string{"colour", "size"})

	e.Patch("user", widget.Resource("v1"), e.Namespace, "one", "spec: {colour: null}")
	awaitFields(e, widget, "size")
}

func TestDaemonAnnouncesALossThatWasAllowed(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().WithFields("size", "colour")
	syncCRDs(e, widget)
	e.Create("user", widget.Object("v1", "one", "{colour: red}"))
	ship(e, e.Widget())
	e.WriteConfig("sources: [{name: crds, local: {path: crds.yaml}}]")
	d := e.Start()
	awaitEvent(e, "Blocked", "DataLoss")

	e.WriteConfig("sources: [{name: crds, local: {path: crds.yaml}, allow: [{code: DataLoss, crd: widgets.*}]}]")
	awaitEvent(e, "Ready", "DataLoss on "+widget.Name()+" is allowed")
	e.Eventually("it is logged", func() bool { return strings.Contains(d.Log(), `"blocking":false,"allowed":true`) })
}

func TestDriftIsRepairedWhileTheSourceIsDown(t *testing.T) {
	e := harness.New(t)
	registry := server.NewRegistry(t)
	widget, gadget := e.Widget(), e.Kind("Gadget")
	pushWidgets(registry, e, "1.0.0", widget, gadget)
	// Another cache, so that the daemon starts with an inventory and no copy.
	e.Source(done, "sync", registry.URL("widgets"), "--cache-dir", t.TempDir())
	e.WriteConfig("interval: 300ms\ntimeout: 15s\nsources: [{name: widgets, oci: {url: %s}}]", registry.URL("widgets"))
	d := e.Start()
	awaitSyncs(e, d, "widgets", report.Ready, 1)

	registry.Down()
	e.AwaitState("widgets", report.Failed)
	drift(e, widget)
	e.DeleteCRD(gadget.Name())
	awaitFields(e, gadget, "size")
	awaitEvent(e, "Repaired", gadget.Name())
	wantEqual(t, "repairs", d.Metric(`crdsync_repairs_total{source="widgets"}`), 2)

	t.Log("without a copy, the drift is reported and left")
	e.Must(os.Rename(filepath.Join(e.Dir, ".cache"), filepath.Join(e.Dir, ".lost")))
	e.PatchCRD("kubectl-edit", widget.Name(), "spec: {names: {shortNames: [left]}}")
	e.Eventually("it is reported", func() bool { return strings.Contains(e.Inventory("widgets").Report.Error, "not in the cache") })
	wantEqual(t, "short names", e.CRD(widget.Name()).Spec.Names.ShortNames, []string{"left"})

	registry.Up()
	e.AwaitState("widgets", report.Ready)
	wantEqual(t, "short names", e.CRD(widget.Name()).Spec.Names.ShortNames, nil)
}

func TestPartlyWrittenRevisionIsNotRolledBack(t *testing.T) {
	e := harness.New(t)
	widget, gadget := e.Widget(), e.Kind("Gadget")
	syncCRDs(e, widget, gadget)
	gadget.Annotations = map[string]string{"crdsync.dev/wave": "1"}
	file := ship(e, widget.WithFields("size", "added"), gadget)
	// The inventory, the widget, and then the gadget.
	faultproxy.Run(e, faultproxy.Fault{Kind: faultproxy.KillBefore, AtWrite: 3}, nil, "sync", file, "--inventory-namespace", e.Namespace)
	e.Must(os.Remove(file))

	e.WriteConfig("interval: 1h\nsources: [{name: crds, local: {path: crds.yaml}}]")
	e.Start()
	e.DeleteCRD(gadget.Name())
	e.Eventually("it is reported", func() bool { return strings.Contains(e.Inventory("crds").Report.Error, "partly written") })
	wantEqual(t, "fields", specFields(e, widget.Name()), []string{"added", "size"})
	wantEqual(t, "the deleted CRD", e.CRD(gadget.Name()), nil)
}

func TestNewerCRDFromAnotherToolStays(t *testing.T) {
	e := harness.New(t)
	widget, gadget := e.Widget(), e.Kind("Gadget")
	ship(e, widget, gadget)
	e.WriteConfig("interval: 300ms\nsources: [{name: crds, local: {path: crds.yaml}}]")
	e.Start()
	e.AwaitState("crds", report.Ready)

	newer := widget.WithFields("size", "newer")
	e.Apply("helm-controller", fixture.YAML(newer))
	finding(e, e.AwaitState("crds", report.Blocked), report.Downgrade, "helm-controller", "spec.newer", "If it is older")
	drift(e, gadget)
	wantEqual(t, "fields", specFields(e, widget.Name()), []string{"newer", "size"})

	ship(e, newer, gadget)
	e.AwaitState("crds", report.Ready)
}

func TestRivalIsContendedAndOutlasted(t *testing.T) {
	e := harness.New(t)
	ship(e, e.Widget())
	e.WriteConfig("interval: 10s\nsources: [{name: crds, local: {path: crds.yaml}}]")
	e.Start()
	e.AwaitState("crds", report.Ready)

	for range 3 {
		drift(e, e.Widget())
	}
	e.PatchCRD("rival", e.Widget().Name(), "spec: {names: {shortNames: [mine]}}")
	finding(e, e.AwaitState("crds", report.Blocked), report.Contended, `"rival"`)
	e.AwaitState("crds", report.Ready)
	wantEqual(t, "short names after the pause", e.CRD(e.Widget().Name()).Spec.Names.ShortNames, nil)
}

func TestRivalOfANewRevisionIsContended(t *testing.T) {
	e := harness.New(t)
	e.NeedsServer(30, "ValidatingAdmissionPolicy")
	last := e.Kind("Last")
	last.Annotations = map[string]string{"crdsync.dev/wave": "1"}
	syncCRDs(e, e.Widget(), last)
	// Whether the rival is quick enough is a race. With this, the revision is never Ready either way.
	e.Create("admin", fmt.Sprintf(`
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %[1]s}, spec: {validations: [{expression: request.dryRun}],
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: [v1], resources: [customresourcedefinitions], operations: [UPDATE], resourceNames: [%[1]s]}]}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s, validationActions: [Deny]}}`, last.Name()))
	e.Eventually("the policy is in force", func() bool {
		_, err := e.Dynamic.Resource(crdspec.Resource).Patch(t.Context(), last.Name(), types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
		return err != nil && strings.Contains(err.Error(), "ValidatingAdmissionPolicy")
	})
	ship(e, e.Widget().WithFields("added", "size"), last.WithFields("added", "size"))
	e.WriteConfig("interval: 1h\nsources: [{name: crds, local: {path: crds.yaml}}]")
	e.Start()
	awaitFields(e, e.Widget(), "added", "size")
	// The rival keeps at it, so that no write of crdsync's depends on one event or one patch to be undone.
	e.Eventually("the rival is noticed", func() bool {
		e.PatchCRD("rival", e.Widget().Name(), "spec: {names: {shortNames: [mine]}}")
		return e.Inventory("crds").Report.State == report.Blocked
	})
	finding(e, e.AwaitState("crds", report.Blocked), report.Contended, `"rival"`)
}

func TestAFailedRepairIsTriedAgainWhileThePollHangs(t *testing.T) {
	e := harness.New(t)
	var hangs atomic.Bool
	slow := server.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hangs.Load() {
			<-r.Context().Done()
			return
		}
		fmt.Fprint(w, fixture.YAML(e.Widget()))
	}))
	e.WriteConfig("interval: 1h\nsources: [{name: crds, http: {url: %s/crds.yaml}}]", slow.BaseURL())
	e.Source(done, "sync", "--cache-dir", t.TempDir())
	hangs.Store(true)
	e.DeleteCRD(e.Widget().Name())
	d := e.Start()
	e.Eventually("the failure is logged", func() bool { return strings.Contains(d.Log(), "not in the cache") })

	e.Expect(done, "render", ship(e, e.Widget())) // That puts a copy in the daemon's cache.
	awaitFields(e, e.Widget(), "size")
}

func TestDaemonDoesNotRollBackAnotherSync(t *testing.T) {
	e := harness.New(t)
	git := server.NewGit(t)
	git.Commit(map[string]string{"crds.yaml": fixture.YAML(e.Widget())})
	e.WriteConfig("interval: 1h\nsources: [{name: crds, git: {url: %s}}]", git.URL)
	d := e.Start()
	e.AwaitState("crds", report.Ready)

	commit := git.Commit(map[string]string{"crds.yaml": fixture.YAML(e.Widget().WithFields("added", "size"))})
	e.Run("sync") // The daemon may be the one to finish it.
	e.Eventually("the daemon knows the commit", func() bool { return strings.Contains(d.Log(), commit) })
	wantText(t, e.AwaitState("crds", report.Ready).Revision, commit)
	wantEqual(t, "the CRD's generation", e.CRD(e.Widget().Name()).Generation, 2)
}

func TestObservingDaemonIsQuiet(t *testing.T) {
	e := harness.New(t)
	e.Create("helm", fixture.YAML(e.Widget()))
	e.AwaitEstablished(e.Widget().Name())
	ship(e, e.Widget().WithFields("added", "size"), e.Kind("Gadget"))
	e.WriteConfig("interval: 200ms\nsources: [{name: crds, observe: true, local: {path: crds.yaml}}]")
	d := e.Start()
	awaitEvent(e, "OutOfSync", "crds")
	d.AwaitPolls("crds", 2)
	for _, request := range e.Audit(func() { d.AwaitPolls("crds", 5) }) {
		if request.IsWrite() || request.Resource == crdResource && request.Verb != "watch" {
			t.Errorf("an idle observer sent %s", request)
		}
	}

	e.Apply("helm", fixture.YAML(e.Widget().WithFields("size", "colour")))
	e.Eventually("the server takes the new field", func() bool {
		_, err := e.TryApply(e.Widget().Object("v1", "one", "{colour: red}"), metav1.ApplyOptions{FieldManager: "user"})
		return err == nil
	})
	finding(e, e.AwaitState("crds", report.Blocked), report.DataLoss)
}
