package e2e

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// content is what a migration may not change.
func content(object *unstructured.Unstructured) []any {
	return []any{object.GetUID(), object.GetGeneration(), object.GetLabels(), object.Object["spec"], object.Object["status"]}
}

// wantMigrated checks that an object is as before, and that managers can still apply to it.
func wantMigrated(e *harness.Env, resource schema.GroupVersionResource, before *unstructured.Unstructured) {
	e.Helper()
	after := e.Get(resource, before.GetName())
	wantEqual(e, "the content of "+before.GetName(), content(after), content(before))
	managers := func(object *unstructured.Unstructured) sets.Set[string] {
		names := sets.New[string]()
		for _, entry := range object.GetManagedFields() {
			names.Insert(entry.Manager)
		}
		return names
	}
	wantEqual(e, "its managers", managers(after), managers(before))
	e.Apply("labeller", fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, labels: {applied: after}}}", after.GetAPIVersion(), after.GetKind(), after.GetName()))
}

func storedVersions(e *harness.Env, crd fixture.CRD) []string {
	return e.CRD(crd.Name()).Status.StoredVersions
}

func TestMigrationThroughABridge(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().With(fixture.Version{Name: "v1", Status: fixture.Fields("phase")})
	syncCRDs(e, widget)
	e.Create("creator", widget.Object("v1", "created", "{size: a}"))
	objects := []*unstructured.Unstructured{
		e.Apply("applier", widget.Object("v1", "applied", "{size: b}")),
		e.Patch("controller", widget.Resource("v1"), e.Namespace, "created", "status: {phase: Running}", "status"),
	}
	file := ship(e, widget.With(fixture.Version{Name: "v2", Status: fixture.Fields("phase")}))

	wantEqual(t, "count", finding(e, wantBlocked(e, "sync", file, "--allow", "VersionInUse"), report.NeedsMigration, "v1", "--migrate").Count, 2)
	wantEqual(t, "writes of plan", len(harness.Writes(e.Audit(func() { e.Source(done, "plan", file, "--migrate", "--allow", "VersionInUse") }))), 0)

	result := e.Expect(done, "sync", file, "--migrate", "--allow", "VersionInUse", "--inventory-namespace", e.Namespace)
	wantText(t, result.Stderr, "migrating "+widget.Name())
	wantEqual(t, "stored versions", storedVersions(e, widget), []string{"v2"})
	wantEqual(t, "versions", len(e.CRD(widget.Name()).Spec.Versions), 1)
	for _, object := range objects {
		wantMigrated(e, widget.Resource("v2"), object)
	}
}

func TestMigrationLeavesTheGenerationUnderANewDefault(t *testing.T) {
	e := harness.New(t)
	syncCRDs(e, e.Widget())
	e.Create("user", e.Widget().Object("v1", "one", "{size: a}"))
	file := ship(e, e.Widget().With(fixture.Version{Name: "v2", Spec: fixture.Fields("size", "mode: {type: string, default: auto}")}))

	finding(e, e.Source(done, "sync", file, "--migrate", "--allow", "VersionInUse"), report.BreakingChange, "spec.mode")
	after := e.Get(e.Widget().Resource("v2"), "one")
	wantEqual(t, "generation and managers", []any{after.GetGeneration(), len(after.GetManagedFields())}, []any{int64(1), 1})
}

func TestMigrationMergesManagedFieldsOfAVersionNeverStored(t *testing.T) {
	e := harness.New(t)
	v1 := fixture.Version{Name: "v1", Spec: fixture.Fields("size", "colour")}
	widget := e.Widget().With(v1, fixture.Version{Name: "v1beta1", Spec: v1.Spec})
	syncCRDs(e, widget)
	e.Create("client", widget.Object("v1beta1", "one", "{size: a}"))
	harness.AwaitNextSecond()
	before := e.Patch("client", widget.Resource("v1"), e.Namespace, "one", "spec: {colour: red}")
	file := ship(e, widget.With(v1))

	finding(e, wantBlocked(e, "sync", file), report.NeedsMigration, "managedFields")
	e.Source(done, "sync", file, "--migrate")
	entries := e.Get(widget.Resource("v1"), "one").GetManagedFields()
	wantEqual(t, "entries", len(entries), 1)
	wantText(t, string(entries[0].FieldsV1.GetRawBytes()), "f:size", "f:colour")
	wantMigrated(e, widget.Resource("v1"), before)
}

func TestMigrationKeepsWhatOnlyTheNextSchemaHolds(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ wide, narrow, spec string }{
		"a field":          {fixture.Fields("size", "colour"), fixture.Fields("size"), "{colour: red}"},
		"free-form fields": {"{type: object, x-kubernetes-preserve-unknown-fields: true}", fixture.Fields("size"), "{colour: red}"},
		"a wider type":     {fixture.Fields("port: {x-kubernetes-int-or-string: true}"), fixture.Fields("port: {type: integer}"), "{port: http}"},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			widget, v1 := e.Widget(), fixture.Version{Name: "v1", Spec: tc.wide}
			syncCRDs(e, widget.With(v1))
			before := e.Create("user", widget.Object("v1", "one", tc.spec))
			// As another tool's upgrade leaves it: the value is still in etcd, until the next write.
			e.Source(done, "sync", ship(e, widget.With(v1, fixture.Version{Name: "v2", Spec: tc.narrow, Storage: true})), "--allow", "DataLoss:*", "--allow", "InvalidObjects")

			e.Source(done, "sync", ship(e, widget.With(fixture.Version{Name: "v2", Spec: tc.wide})), "--migrate", "--allow", "VersionInUse")
			wantMigrated(e, widget.Resource("v2"), before)
		})
	}
}

func TestMigrationStopsAtAValueOfAnotherType(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().With(fixture.Version{Name: "v1", Status: fixture.Fields("ready")})
	syncCRDs(e, widget)
	e.Create("user", widget.Object("v1", "one", "{size: a}"))
	before := e.Patch("controller", widget.Resource("v1"), e.Namespace, "one", "status: {ready: "+secret+"}", "status")
	file := ship(e, widget.With(fixture.Version{Name: "v2", Status: fixture.Fields("ready: {type: boolean}")}))
	args := []string{"sync", file, "--migrate", "--allow", "VersionInUse", "--allow", "InvalidObjects"}

	stopped := e.Source(failed, args...)
	wantText(t, stopped.Error, e.Namespace+"/one", "another type at status.ready", "nothing was trimmed")
	wantEqual(t, "whether the value was printed", strings.Contains(stopped.Error, secret), false)
	wantEqual(t, "managedFields", e.Get(widget.Resource("v1"), "one").GetManagedFields(), before.GetManagedFields())

	e.Patch("controller", widget.Resource("v1"), e.Namespace, "one", "status: {ready: null}", "status")
	e.Source(done, args...)
}

func TestVersionWithoutObjectsRetiresWithoutMigrate(t *testing.T) {
	e := harness.New(t)
	syncCRDs(e, e.Widget())
	syncCRDs(e, e.Widget().With(fixture.Version{Name: "v2"}))
	wantEqual(t, "stored versions", storedVersions(e, e.Widget()), []string{"v2"})
}

func TestMigrationThroughAConversionWebhook(t *testing.T) {
	e := harness.New(t)
	hook := newRenamingWebhook(t)
	v1, v2 := fixture.Version{Name: "v1"}, fixture.Version{Name: "v2", Spec: fixture.Fields("length")}
	widget := e.Widget().With(v1, v2)
	widget.Conversion = hook.Conversion
	syncCRDs(e, widget)
	e.Apply("user", widget.Object("v1", "one", "{size: large}"))
	before := e.Get(widget.Resource("v2"), "one")
	v2.Storage = true

	hook.Down.Store(true)
	finding(e, wantBlocked(e, "sync", ship(e, widget.With(v1, v2))), report.ConversionUnavailable, "v2")
	args := []string{"sync", ship(e, widget.With(v2)), "--migrate", "--allow", "VersionInUse"}
	finding(e, wantBlocked(e, args...), report.ConversionUnavailable, "stops halfway")
	forced := e.Source(failed, append(args, "--allow", "ConversionUnavailable", "--timeout", "2m")...)
	wantText(t, forced.Error, "nothing was trimmed", "stores v2 and keeps its former versions")
	wantEqual(t, "stored versions with the webhook down", storedVersions(e, widget), []string{"v1", "v2"})

	hook.Down.Store(false)
	e.Source(done, args...)
	wantEqual(t, "stored versions", storedVersions(e, widget), []string{"v2"})
	hook.Down.Store(true) // One version needs no conversion, if every object was rewritten.
	wantMigrated(e, widget.Resource("v2"), before)
}

func TestMigrationStopsAtAnAdmissionWebhook(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget()
	syncCRDs(e, widget)
	e.Create("user", widget.Object("v1", "one", "{size: "+secret+"}"))
	var refuse atomic.Bool
	admit(e, func() { e.Patch("user", widget.Resource("v1"), e.Namespace, "one", "{}") }, func(*admissionv1.AdmissionRequest) string {
		if refuse.Load() {
			return "the size " + secret + " is not allowed"
		}
		return ""
	})
	args := []string{"sync", ship(e, widget.With(fixture.Version{Name: "v2"})), "--migrate", "--allow", "VersionInUse"}

	refuse.Store(true)
	stopped := e.Source(failed, args...)
	wantText(t, stopped.Error, e.Namespace+"/one", "gate."+e.Group, "nothing was trimmed")
	if strings.Contains(stopped.Error, secret) {
		t.Errorf("the webhook's message, with a value, was passed on: %s", stopped.Error)
	}
	wantEqual(t, "stored versions", storedVersions(e, widget), []string{"v1", "v2"})

	refuse.Store(false)
	e.Source(done, args...)
}

func TestMigrationCopesWithObjectsThatChangeOrVanish(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget()
	syncCRDs(e, widget)
	for _, name := range []string{"changes", "vanishes"} {
		e.Create("user", widget.Object("v1", name, "{size: a}"))
	}
	// Admission runs between crdsync's read of an object and its write.
	objects := e.Dynamic.Resource(widget.Resource("v1")).Namespace(e.Namespace)
	var once sync.Map
	admit(e, func() { e.Patch("user", widget.Resource("v1"), e.Namespace, "changes", "{}") }, func(request *admissionv1.AdmissionRequest) string {
		var err error
		if _, again := once.LoadOrStore(request.Name, true); !again && request.Name == "vanishes" {
			err = objects.Delete(t.Context(), request.Name, metav1.DeleteOptions{})
		} else if !again {
			_, err = objects.Patch(t.Context(), request.Name, types.MergePatchType, []byte(`{"spec": {"size": "b"}}`), metav1.PatchOptions{})
		}
		if err != nil {
			t.Error(err)
		}
		return ""
	})

	e.Source(done, "sync", ship(e, widget.With(fixture.Version{Name: "v2"})), "--migrate", "--allow", "VersionInUse")
	list, err := e.Dynamic.Resource(widget.Resource("v2")).List(t.Context(), metav1.ListOptions{})
	e.Must(err)
	wantEqual(t, "objects", len(list.Items), 1)
	wantEqual(t, "the changed spec", list.Items[0].Object["spec"], any(map[string]any{"size": "b"}))
	wantMigrated(e, widget.Resource("v2"), &list.Items[0])
}

func TestDroppingAConversionWebhookConvertsFirst(t *testing.T) {
	t.Parallel()
	v1, v2 := fixture.Version{Name: "v1"}, fixture.Version{Name: "v2", Spec: fixture.Fields("length"), Storage: true}
	unserved := fixture.Version{Name: "v1", Unserved: true}
	wider := fixture.Version{Name: "v2", Spec: fixture.Fields("length", "added"), Storage: true}
	for name, tc := range map[string]struct {
		live, next []fixture.Version
		stoppedBy  report.Code
	}{
		"with the version that objects are stored in": {nil, []fixture.Version{v2}, report.NeedsMigration},
		"with a former storage version":               {[]fixture.Version{v1, v2}, []fixture.Version{v2}, report.NeedsMigration},
		"while a former one is served":                {[]fixture.Version{v1, v2}, []fixture.Version{v1, v2}, report.DataLoss},
		"while a former one cannot be listed":         {[]fixture.Version{unserved, v2}, []fixture.Version{unserved, v2}, report.NeedsMigration},
		"while that one takes the new schema":         {[]fixture.Version{unserved, v2}, []fixture.Version{{Name: "v1", Spec: wider.Spec, Unserved: true}, wider}, report.NeedsMigration},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			hooked := e.Widget().With(v1, fixture.Version{Name: "v2", Spec: v2.Spec})
			hooked.Conversion = newRenamingWebhook(t).Conversion
			syncCRDs(e, hooked)
			before := e.Create("user", hooked.Object("v2", "one", "{length: long}"))
			if tc.live != nil {
				syncCRDs(e, hooked.With(tc.live...))
			}
			file := ship(e, e.Widget().With(tc.next...))

			finding(e, wantBlocked(e, "sync", file), tc.stoppedBy)
			e.Source(done, "sync", file, "--migrate")
			wantEqual(t, "the webhook", e.CRD(hooked.Name()).Spec.Conversion.Webhook, nil)
			wantMigrated(e, hooked.Resource("v2"), before)
		})
	}
	t.Run("unless it does not know the new storage version", func(t *testing.T) {
		e := harness.New(t)
		hooked := e.Widget().With(v1)
		hooked.Conversion = newRenamingWebhook(t).Conversion
		syncCRDs(e, hooked)
		e.Create("user", hooked.Object("v1", "one", "{size: long}"))
		e.Source(done, "sync", ship(e, hooked.With(unserved, v2)), "--allow", "VersionInUse")

		v3 := fixture.Version{Name: "v3", Spec: v2.Spec}
		finding(e, wantBlocked(e, "sync", ship(e, e.Widget().With(v3)), "--migrate"), report.Unverifiable, "keep the webhook")
	})
}

func TestMigrationDoesNotSkipAnObjectWithoutANamespace(t *testing.T) {
	e := harness.New(t)
	syncCRDs(e, e.Widget())
	// The 404 for the namespace then has the object's name.
	name := e.Namespace + "-gone"
	e.Create("user", "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+"}}")
	e.Create("user", e.Widget().Object("v1", name+", namespace: "+name, "{size: a}"))
	namespaces := e.Core.CoreV1().Namespaces()
	e.Must(namespaces.Delete(t.Context(), name, metav1.DeleteOptions{}))
	terminating, err := namespaces.Get(t.Context(), name, metav1.GetOptions{})
	e.Must(err)
	terminating.Spec.Finalizers = nil
	_, err = namespaces.Finalize(t.Context(), terminating, metav1.UpdateOptions{})
	e.Must(err)

	// Newer servers let such an object be written, and then it is migrated like any other.
	result := e.Run("sync", ship(e, e.Widget().With(fixture.Version{Name: "v2"})), "--migrate", "--allow", "VersionInUse", "--inventory-namespace", e.Namespace)
	if result.Exit != done {
		wantText(t, result.Stdout, "namespace no longer exists")
		wantEqual(t, "stored versions", storedVersions(e, e.Widget()), []string{"v1", "v2"})
	}
	list, err := e.Dynamic.Resource(e.Widget().Resource("v2")).List(t.Context(), metav1.ListOptions{})
	e.Must(err)
	wantEqual(t, "objects that can be read", len(list.Items), 1)
}

func TestObjectsAreCheckedAgainAfterAMigration(t *testing.T) {
	t.Parallel()
	wide := fixture.Fields("size", "colour")
	for name, migratingKind := range map[string]string{"of another CRD": "Gadget", "of the same CRD": "Widget"} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			widget := e.Widget().With(fixture.Version{Name: "v1", Spec: wide})
			old := e.Kind(migratingKind).With(fixture.Version{Name: "v1", Spec: wide}, fixture.Version{Name: "v0", Spec: wide, Storage: true})
			between := old.With(old.Versions[0], fixture.Version{Name: "v0", Spec: wide})
			narrow := e.Widget()
			narrow.Annotations = map[string]string{"crdsync.dev/wave": "1"}
			if migratingKind == "Widget" {
				syncCRDs(e, old)
				syncCRDs(e, between)
				ship(e, narrow)
			} else {
				syncCRDs(e, old, widget)
				ship(e, e.Kind(migratingKind), narrow)
			}
			e.Create("user", widget.Object("v1", "one", "{size: a}"))

			cmd := e.Command("sync", "crds.yaml", "--migrate", "--inventory-namespace", e.Namespace)
			e.Must(cmd.Start())
			e.AwaitState("crds", report.Progressing) // The checks are over, and the migration takes five seconds.
			e.Patch("user", widget.Resource("v1"), e.Namespace, "one", "spec: {colour: red}")
			_ = cmd.Wait()

			wantEqual(t, "exit", cmd.ProcessState.ExitCode(), blocked)
			finding(e, e.Inventory("crds").Report, report.DataLoss, "spec.colour")
			wantEqual(t, "fields", specFields(e, widget.Name()), []string{"colour", "size"})
		})
	}
}
