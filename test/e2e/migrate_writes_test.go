package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/controlplane"
	"github.com/crdsync/crdsync/test/faultproxy"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

func writesByName(requests []controlplane.Request) map[string]int {
	writes := map[string]int{}
	for _, write := range harness.Writes(requests, "widgets") {
		writes[write.Name]++
	}
	return writes
}

func TestMigrationWritesEachObjectOnceUnderAWebhookThatStampsEveryUpdate(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget()
	syncCRDs(e, widget)
	for _, name := range []string{"one", "two"} {
		e.Create("user", widget.Object("v1", name, "{size: a}"))
	}
	url, ca := harness.ServeTLS(t, func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		e.Must(json.NewDecoder(r.Body).Decode(&review))
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: ptr.To(admissionv1.PatchTypeJSONPatch),
			Patch: fmt.Appendf(nil, `[{"op": "add", "path": "/metadata/annotations", "value": {"stamp": %q}}]`, time.Now()),
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	})
	e.Create("test", fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: %s}, webhooks: [{
    name: stamp.%[1]s, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s},
    rules: [{apiGroups: [%[1]s], apiVersions: ["*"], resources: ["*"], operations: [UPDATE]}]}]}`, e.Group, url, base64.StdEncoding.EncodeToString(ca)))
	e.Eventually("the webhook stamps", func() bool {
		return len(e.Patch("user", widget.Resource("v1"), e.Namespace, "one", "{}").GetAnnotations()) > 0
	})

	requests := e.Audit(func() {
		e.Source(done, "sync", ship(e, widget.With(fixture.Version{Name: "v2"})), "--migrate", "--allow", "VersionInUse")
	})
	wantEqual(t, "writes", writesByName(requests), map[string]int{"one": 1, "two": 1})
	wantEqual(t, "the spec", specOf(e, widget, "v2", "two"), map[string]any{"size": "a"})
}

func TestMigrationOfManagedFieldsWritesOnlyTheObjectsThatNameTheVersion(t *testing.T) {
	e := harness.New(t)
	widget, args := twoVersions(e)
	e.Apply("user", widget.Object("v1", "current", "{size: a}"))
	e.Apply("user", widget.Object("v1beta1", "behind", "{size: a}"))
	wantEqual(t, "writes", writesByName(e.Audit(func() { e.Source(done, append(args, "--allow", "VersionInUse")...) })), map[string]int{"behind": 1})
}

func TestMigrationTriesAgainAfterAConflictThatNoWriteCaused(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget()
	syncCRDs(e, widget)
	e.Store(widget, "v1", 1, `{"size": "a"}`)
	// No entry names the version that goes, so only the object's stored form calls for a write.
	created := e.Patch("user", widget.Resource("v1"), e.Namespace, "object-0", "metadata: {managedFields: [{}]}")
	var patches atomic.Int64
	faultproxy.Intercept(e, func(r *http.Request, forward func()) {
		if objectRewrite(r) && patches.Add(1) == 1 {
			const stale = `{"metadata": {"resourceVersion": "1"}}`
			r.Body, r.ContentLength = io.NopCloser(strings.NewReader(stale)), int64(len(stale))
		}
		forward()
	})
	e.Source(done, "sync", ship(e, widget.With(fixture.Version{Name: "v2"})), "--migrate")
	wantEqual(t, "the content", content(e.Get(widget.Resource("v2"), "object-0")), content(created))
	wantEqual(t, "patches", patches.Load(), 2)
}

func TestMigrationKeepsToItsRate(t *testing.T) {
	e := harness.New(t)
	e.Store(e.Widget(), "v1", 7, `{"size": "a"}`)
	syncCRDs(e, e.Widget())
	// A busy machine can only make this longer.
	var began atomic.Pointer[time.Time]
	before(e, func(r *http.Request) bool {
		return r.URL.Query().Has("limit") && strings.HasSuffix(r.URL.Path, e.Group+"/v2/widgets")
	},
		func() { began.Store(ptr.To(time.Now())) })
	e.Source(done, "sync", ship(e, e.Widget().With(fixture.Version{Name: "v2"})), "--migrate", "--migrate-rate", "1", "--allow", "VersionInUse")
	if took := time.Since(*began.Load()); took < 6*time.Second {
		t.Errorf("7 objects at one a second took %s", took)
	}
}

func TestAFailingMigrationBacksOffAndGoesOnWhereItWas(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget()
	syncCRDs(e, widget)
	for _, name := range []string{"fine", "refused"} {
		e.Create("user", widget.Object("v1", name, "{size: a}"))
	}
	var relented atomic.Bool
	admit(e, func() { e.Patch("user", widget.Resource("v1"), e.Namespace, "fine", "{}") }, func(request *admissionv1.AdmissionRequest) string {
		return map[bool]string{true: "no"}[request.Name == "refused" && !relented.Load()]
	})
	ship(e, widget.With(fixture.Version{Name: "v2"}))
	e.WriteConfig("interval: 1s\nsources: [{name: crds, local: {path: crds.yaml}, migrate: true, migrateRate: 2, allow: [VersionInUse]}]")

	var failures float64
	writes := writesByName(e.Audit(func() {
		daemon := e.Start()
		awaitSyncs(e, daemon, "crds", report.Failed, 6)
		failures = daemon.Metric(`crdsync_syncs_total{source="crds",state="Failed"}`)
		relented.Store(true)
		e.AwaitState("crds", report.Ready)
	}))
	wantEqual(t, "writes of the object that went through", writes["fine"], 1)
	if tries := float64(writes["refused"] - 1); tries >= failures {
		t.Errorf("the migration ran %v times in %v failed syncs", tries, failures)
	}
}

func TestMigrationNeverPatchesThroughANarrowerVersion(t *testing.T) {
	t.Parallel()
	const template = "template: {type: object, x-kubernetes-embedded-resource: true, properties: {metadata: " +
		"{type: object, properties: {labels: {type: object, additionalProperties: {type: string}, default: {}}}}}}"
	const spec = "{colour: red, template: {apiVersion: v1, kind: Pod, metadata: {name: a}}}"
	narrow, wide := fixture.Fields(template), fixture.Fields(template, "colour")

	t.Run("for a default that the server drops again", func(t *testing.T) {
		e := harness.New(t)
		widget, v1, v2 := e.Widget(), fixture.Version{Name: "v1", Spec: narrow}, fixture.Version{Name: "v2", Spec: wide, Storage: true}
		syncCRDs(e, widget.With(v1))
		syncCRDs(e, widget.With(v1, v2))
		created := e.Create("user", widget.Object("v2", "one", spec))
		e.Source(done, "sync", ship(e, widget.With(v2)), "--migrate")
		wantMigrated(e, widget.Resource("v2"), created)
	})
	t.Run("when the storage version is not served", func(t *testing.T) {
		e := harness.New(t)
		widget, v1 := e.Widget(), fixture.Version{Name: "v1", Spec: wide}
		v2, v3 := fixture.Version{Name: "v2", Spec: wide, Storage: true, Unserved: true}, fixture.Version{Name: "v3", Spec: narrow}
		syncCRDs(e, widget.With(v1))
		created := e.Create("user", widget.Object("v1", "one", spec))
		v1.Unserved = true
		e.Source(done, "sync", ship(e, widget.With(v1, v2, v3)), "--allow", "DataLoss:*", "--allow", "VersionInUse")

		e.Source(done, "sync", ship(e, widget.With(v2, v3)), "--migrate", "--allow", "DataLoss:*", "--allow", "VersionInUse")
		wantEqual(t, "served", crdspec.Served(e.CRD(widget.Name())), []string{"v3"})
		v2.Unserved = false
		syncCRDs(e, widget.With(v2))
		wantEqual(t, "the content", content(e.Get(widget.Resource("v2"), "one")), content(created))
	})
}

func TestMigrationCarriesOwnershipAcrossARename(t *testing.T) {
	t.Parallel()
	item := func(field string) string {
		return "{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], items: {type: object, required: [name], properties: {name: {type: string}, " + field + ": {type: integer}}}}"
	}
	renamed := map[string]string{"colour": "color", "flavour": "flavor", "ports": "listeners"}
	v1 := fixture.Version{Name: "v1", Spec: fixture.Fields("size", "colour", "flavour", "ports: "+item("port"))}
	v2 := fixture.Version{Name: "v2", Spec: fixture.Fields("size", "color", "flavor", "listeners: "+item("port"))}
	for _, served := range []bool{true, false} {
		t.Run(fmt.Sprint("the old version is served: ", served), func(t *testing.T) {
			e := harness.New(t)
			widget := e.Widget().With(v1, v2)
			widget.Conversion = harness.NewConverter(t, func(spec map[string]any, version string) error {
				for british, american := range renamed {
					if version == "v1" {
						british, american = american, british
					}
					harness.Rename(spec, british, american)
				}
				return nil
			}).Conversion
			syncCRDs(e, widget)
			names := []string{"one", "two"}
			for _, name := range names {
				e.Apply("painter", widget.Object("v1", name, "{size: a, colour: same, ports: [{name: "+name+", port: 1}]}"))
				e.Apply("cook", widget.Object("v1", name, "{flavour: same, ports: [{name: b, port: 1}]}"))
			}
			if !served {
				e.Source(done, "sync", ship(e, widget.With(fixture.Version{Name: "v1", Spec: v1.Spec, Unserved: true}, v2)), "--allow", "VersionInUse")
			}
			e.Source(done, "sync", ship(e, widget.With(v2)), "--migrate", "--allow", "VersionInUse")

			for _, name := range names {
				_, err := e.TryApply(widget.Object("v2", name, "{color: other}"), metav1.ApplyOptions{FieldManager: "rival"})
				if !apierrors.IsConflict(err) || !strings.Contains(err.Error(), `"painter"`) || strings.Contains(err.Error(), `"cook"`) {
					t.Errorf("want a conflict with the painter alone, got %v", err)
				}
				wantEqual(t, "the spec once the painter lets go", e.Apply("painter", widget.Object("v2", name, "{size: a}")).Object["spec"],
					e.Parse(widget.Object("v2", name, "{size: a, flavor: same, listeners: [{name: b, port: 1}]}"))[0].Object["spec"])
			}
		})
	}
}
