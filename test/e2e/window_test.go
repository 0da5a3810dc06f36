package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/faultproxy"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

var (
	windowRounds  = flag.Int("window-rounds", 2, "how often to sync under clients that keep writing")
	windowObjects = flag.Int("window-objects", 600, "how many objects such a sync has")
)

// A moment picks out one of crdsync's requests.
type moment func(*http.Request) bool

func secondPage(r *http.Request) bool {
	return r.URL.Query().Has("continue") && strings.HasSuffix(r.URL.Path, "/widgets")
}

// crdWrite is the write of a CRD that does not serve one of the versions, or of any CRD if that is "".
func crdWrite(unserved string) moment {
	return func(r *http.Request) bool {
		if r.Header.Get("Content-Type") != string(types.ApplyPatchType) || r.URL.Query().Has("dryRun") || !strings.Contains(r.URL.Path, crdResource) {
			return false
		}
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		var crd crdspec.CRD
		return json.Unmarshal(body, &crd) == nil && !crdspec.Serves(&crd, unserved)
	}
}

func objectRewrite(r *http.Request) bool {
	return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/widgets/") && !r.URL.Query().Has("dryRun")
}

// before has something happen once, while crdsync's first such request is held up.
func before(e *harness.Env, at moment, happen func()) {
	var once sync.Once
	faultproxy.Intercept(e, func(r *http.Request, forward func()) {
		if at(r) {
			once.Do(happen)
		}
		forward()
	})
}

func TestAValueThatArrivesDuringTheCheckBlocksTheWholeRevision(t *testing.T) {
	t.Parallel()
	for _, takenBack := range []bool{false, true} {
		t.Run(fmt.Sprint("taken back: ", takenBack), func(t *testing.T) {
			e := harness.New(t)
			widget := e.Widget().WithFields("size", "colour")
			e.Store(widget, "v1", 2000, `{"size": "a"}`)
			syncCRDs(e, widget)
			before(e, secondPage, func() {
				e.Patch("user", widget.Resource("v1"), e.Namespace, "object-0", "spec: {colour: red}")
				if takenBack {
					e.Patch("user", widget.Resource("v1"), e.Namespace, "object-0", "spec: {colour: null}")
				}
			})
			file := ship(e, e.Kind("Added"), e.Widget())
			if takenBack {
				wantNoFindings(e, e.Source(done, "sync", file))
				return
			}
			wantObjects(e, finding(e, e.Source(blocked, "sync", file), report.DataLoss, "spec.colour"), "object-0")
			wantEqual(t, "the value", specOf(e, widget, "v1", "object-0")["colour"], "red")
			wantEqual(t, "the revision's other CRD", e.CRD(e.Kind("Added").Name()), nil)
		})
	}
}

func TestAValueThatArrivesInTheLastMomentIsReportedForAWeek(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().WithFields("size", "colour")
	syncCRDs(e, widget)
	before(e, crdWrite(""), func() { e.Create("user", widget.Object("v1", "late", "{colour: "+secret+"}")) })

	for range 2 {
		found := finding(e, syncCRDs(e, e.Widget()), report.ValuesHidden, "spec.colour", "bring them back before that with: kubectl patch crd")
		wantObjects(e, found, "late")
		wantEqual(t, "whether the value was printed", strings.Contains(found.Message, secret), false)
	}
	wantEqual(t, "the hidden value", specOf(e, widget, "v1", "late")["colour"], nil)
	syncCRDs(e, widget)
	wantEqual(t, "the value under the former CRD", specOf(e, widget, "v1", "late")["colour"], secret)

	store, err := inventory.NewStore(e.Config, e.Namespace)
	e.Must(err)
	for _, tc := range []struct{ hours, findings int }{{7*24 - 1, 1}, {7*24 + 1, 0}} {
		inv := e.Inventory("crds")
		inv.Incidents[0].Time = time.Now().Add(-time.Duration(tc.hours) * time.Hour)
		e.Must(store.Save(t.Context(), inv))
		wantEqual(t, fmt.Sprint("findings after ", tc.hours, " hours"), len(syncCRDs(e, widget).Findings), tc.findings)
	}
}

func TestAHiddenValueIsOnRecordBeforeTheNextWaveIsWritten(t *testing.T) {
	e := harness.New(t)
	widget, later := e.Widget().WithFields("size", "colour"), e.Kind("Later")
	later.Annotations = map[string]string{"crdsync.dev/wave": "1"}
	syncCRDs(e, widget)
	var recorded atomic.Int64
	faultproxy.Intercept(e, func(r *http.Request, forward func()) {
		switch {
		case !crdWrite("")(r):
		case strings.HasSuffix(r.URL.Path, widget.Name()):
			e.Create("user", widget.Object("v1", "late", "{colour: red}"))
		default:
			recorded.Store(int64(len(e.Inventory("crds").Incidents)))
		}
		forward()
	})
	finding(e, syncCRDs(e, e.Widget(), later), report.ValuesHidden)
	wantEqual(t, "incidents", recorded.Load(), 1)
}

func TestAHiddenValueIsReportedThoughItsCRDIsPlannedAgain(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().With(fixture.Version{Name: "v1", Spec: fixture.Fields("size", "colour")}, fixture.Version{Name: "v1beta1"})
	syncCRDs(e, widget)
	var writes atomic.Int64
	faultproxy.Intercept(e, func(r *http.Request, forward func()) {
		if crdWrite("")(r) {
			switch writes.Add(1) {
			case 1:
				e.Create("user", widget.Object("v1", "late", "{colour: red}"))
			case 2:
				e.PatchCRD("other", widget.Name(), "metadata: {labels: {touched: it}}")
			}
		}
		forward()
	})
	wantObjects(e, finding(e, syncCRDs(e, e.Widget()), report.ValuesHidden, "spec.colour"), "late")
	wantEqual(t, "writes of the CRD", writes.Load(), 3)
}

func TestAClientThatStartsToWriteThroughAWebhookThatGoes(t *testing.T) {
	e := harness.New(t)
	plain := e.Widget().With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v2beta1", Spec: fixture.Fields("length")})
	hooked := plain
	hooked.Conversion = newRenamingWebhook(t).Conversion
	syncCRDs(e, hooked)
	before(e, crdWrite(""), func() { e.Apply("late", hooked.Object("v2beta1", "one", "{length: long}")) })
	finding(e, syncCRDs(e, plain), report.BreakingChange, "began to write through another version")
}

func TestAClientThatStartsToApplyThroughARemovedVersion(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		at   moment
		exit int
	}{
		"during the check blocks it":       {secondPage, blocked},
		"in the last moment is moved over": {crdWrite("v1beta1"), done},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			e.Store(e.Widget(), "v1", 2000, `{"size": "a"}`)
			widget, _ := twoVersions(e)
			before(e, tc.at, func() { e.Apply("late", widget.Object("v1beta1", "object-0", "{size: b}")) })
			if synced := e.Source(tc.exit, "sync", "crds.yaml"); tc.exit == blocked {
				finding(e, synced, report.VersionInUse, `"late"`)
			}
			wantEqual(t, "whether v1beta1 is gone", crdspec.Version(e.CRD(widget.Name()), "v1beta1") == nil, tc.exit == done)
			e.Apply("late", widget.Object("v1", "object-0", "{size: c}"))
			_, err := e.TryApply(widget.Object("v1", "object-0", "{size: d}"), metav1.ApplyOptions{FieldManager: "rival"})
			wantText(t, fmt.Sprint(err), `conflict with "late"`)
		})
	}
}

func TestAWriteThroughTheBridgeIsKept(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ old, next, spec string }{
		"a field":           {fixture.Fields("size", "colour"), fixture.Fields("size"), "{colour: red}"},
		"in a list":         {fixture.Fields("parts: {type: array, items: " + fixture.Fields("a", "b") + "}"), fixture.Fields("parts: {type: array, items: " + fixture.Fields("a") + "}"), "{parts: [{b: x}]}"},
		"a free-form field": {"{type: object, x-kubernetes-preserve-unknown-fields: true}", fixture.Fields("size"), "{deep: {colour: red}}"},
		"a map's key":       {"{type: object, additionalProperties: {type: string}}", fixture.Fields("size"), "{colour: red}"},
		"below a free-form field that gains a schema": {
			"{type: object, x-kubernetes-preserve-unknown-fields: true}", fixture.Fields("parts: {type: array, items: " + fixture.Fields("a") + "}"), "{parts: [{b: x}]}"},
		"below a map's key that becomes a field": {
			"{type: object, additionalProperties: " + fixture.Fields("a", "b") + "}", fixture.Fields("left: " + fixture.Fields("a")), "{left: {b: x}}"},
		"below a field that becomes a map's key": {fixture.Fields("left: " + fixture.Fields("b")), "{type: object, additionalProperties: true}", "{left: {b: x}}"},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			widget := e.Widget().With(fixture.Version{Name: "v1alpha1", Spec: tc.old})
			syncCRDs(e, widget)
			e.Create("user", widget.Object("v1alpha1", "early", "{}"))
			before(e, objectRewrite, func() { e.Apply("user", widget.Object("v1alpha1", "late", tc.spec)) })
			args := []string{"sync", ship(e, widget.With(fixture.Version{Name: "v1", Spec: tc.next})), "--migrate", "--allow", "VersionInUse"}

			wantObjects(e, finding(e, e.Source(blocked, args...), report.DataLoss), "late")
			wantEqual(t, "the spec", any(specOf(e, widget, "v1alpha1", "late")), e.Parse(widget.Object("v1", "late", tc.spec))[0].Object["spec"])
			e.Patch("user", widget.Resource("v1alpha1"), e.Namespace, "late", "spec: null")
			e.Source(done, args...)
			wantEqual(t, "the versions", e.CRD(widget.Name()).Spec.Versions, widget.With(fixture.Version{Name: "v1", Spec: tc.next}).Build().Spec.Versions)
		})
	}
}

func TestAWriteThroughTheBridgeOfACRDThatNeverPrunedIsKept(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().With(fixture.Version{Name: "v1alpha1"})
	legacy := widget.Build()
	legacy.Spec.PreserveUnknownFields = true
	e.StoreCRD(legacy)
	e.Create("user", widget.Object("v1alpha1", "early", "{size: a}"))
	before(e, objectRewrite, func() { e.Create("user", widget.Object("v1alpha1", "late", "{colour: red}")) })
	next := widget.With(fixture.Version{Name: "v1", Spec: fixture.Fields("size", "mode: {type: string, default: auto}")})
	args := []string{"sync", ship(e, next), "--adopt", "--migrate", "--allow", "VersionInUse"}

	wantObjects(e, finding(e, e.Source(blocked, args...), report.DataLoss, "spec.colour"), "late")
	wantEqual(t, "the value", specOf(e, widget, "v1alpha1", "late")["colour"], "red")
	e.Patch("user", widget.Resource("v1alpha1"), e.Namespace, "late", "spec: null")
	e.Source(done, args...)
	wantEqual(t, "the spec", specOf(e, widget, "v1", "early"), map[string]any{"size": "a", "mode": "auto"})
}

func TestACheckSurvivesCompaction(t *testing.T) {
	t.Parallel()
	// A server's cache could answer in etcd's place.
	e := harness.Isolated(t, "watch-cache=false")
	widget := e.Widget().WithFields("size", "colour")
	e.Store(widget, "v1", 2000, `{"size": "a"}`)
	syncCRDs(e, widget)
	// The state that each page would go on from is gone when it is first asked for.
	var compactions atomic.Int64
	faultproxy.Intercept(e, func(r *http.Request, forward func()) {
		if secondPage(r) && compactions.Add(1)%2 == 1 {
			e.Compact()
		}
		forward()
	})
	e.Patch("user", widget.Resource("v1"), e.Namespace, "object-999", "spec: {colour: red}")
	file := ship(e, e.Widget())
	wantObjects(e, finding(e, e.Source(blocked, "sync", file), report.DataLoss), "object-999")
	e.Patch("user", widget.Resource("v1"), e.Namespace, "object-999", "spec: {colour: null}")
	wantNoFindings(e, e.Source(done, "sync", file))
}

func TestWithoutTheRightToWatchTheWindowIsNamed(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().WithFields("size", "colour")
	syncCRDs(e, widget)
	e.Create("user", widget.Object("v1", "one", "{size: a}"))
	becomeBlind(e)
	grant(e, "list", fmt.Sprintf("{apiGroups: [%s], resources: [widgets], verbs: [list]}", e.Group))
	finding(e, syncCRDs(e, e.Widget()), report.BreakingChange, `verbs: ["watch"]`)
}

func TestAWatchThatBreaksOffInTheLastMomentIsNamed(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().WithFields("size", "colour")
	syncCRDs(e, widget)
	watches, breakOff := context.WithCancel(t.Context())
	defer breakOff()
	faultproxy.Intercept(e, func(r *http.Request, forward func()) {
		if r.URL.Query().Has("watch") {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			context.AfterFunc(watches, cancel)
			*r = *r.WithContext(ctx)
		} else if crdWrite("")(r) {
			breakOff()
		}
		forward()
	})
	finding(e, syncCRDs(e, e.Widget()), report.BreakingChange, "the watch broke off")
}

// writers keep setting spec.colour, each time in another object, and remember what the server acknowledged.
type writers struct {
	mu           sync.Mutex
	acknowledged []string
	next         atomic.Int64
	stopped      atomic.Bool
	running      sync.WaitGroup
}

func (w *writers) start(e *harness.Env, widget fixture.CRD, version string, objects int) {
	for range 3 {
		w.running.Go(func() {
			for !w.stopped.Load() && w.next.Load() < int64(objects) {
				name := fmt.Sprint("object-", w.next.Add(1)-1)
				_, err := e.Dynamic.Resource(widget.Resource(version)).Namespace(e.Namespace).Patch(e.Context(), name, types.MergePatchType,
					[]byte(`{"spec": {"colour": "red"}}`), metav1.PatchOptions{FieldManager: "painter", FieldValidation: metav1.FieldValidationStrict})
				if err == nil {
					w.mu.Lock()
					w.acknowledged = append(w.acknowledged, name)
					w.mu.Unlock()
				}
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
}

// The clients begin at another point of the sync in each round, and go on to its end.
func TestEveryAcknowledgedValueIsKeptOrNamed(t *testing.T) {
	old := fixture.Version{Name: "v1alpha1", Spec: fixture.Fields("size", "colour")}
	for name, tc := range map[string]struct {
		next   fixture.Version
		starts []moment
	}{
		"a sync":      {fixture.Version{Name: "v1alpha1"}, []moment{crdWrite(""), secondPage, crdWrite(""), func(*http.Request) bool { return true }}},
		"a migration": {fixture.Version{Name: "v1"}, []moment{crdWrite("v1alpha1"), objectRewrite, crdWrite(""), secondPage}},
	} {
		for round := range *windowRounds {
			t.Run(fmt.Sprint(name, ", round ", round), func(t *testing.T) {
				t.Parallel()
				e := harness.Shared(t)
				widget := e.Widget().With(old)
				e.Store(widget, old.Name, *windowObjects, `{"size": "a"}`)
				syncCRDs(e, widget)
				e.Cleanup(func() { e.Unstore(widget) })
				var clients writers
				lead := rand.New(rand.NewPCG(uint64(round), 0)).IntN(20)
				before(e, tc.starts[round%len(tc.starts)], func() {
					clients.start(e, widget, old.Name, *windowObjects)
					e.Eventually("the clients are under way", func() bool { return clients.next.Load() > int64(3+lead) })
				})
				result := e.Run("sync", ship(e, widget.With(tc.next)), "--migrate", "--migrate-rate", "1000", "--allow", "VersionInUse", "--inventory-namespace", e.Namespace)
				clients.stopped.Store(true)
				clients.running.Wait()
				if result.Exit != done && result.Exit != blocked {
					t.Fatal(result)
				}

				version := crdspec.Served(e.CRD(widget.Name()))[0]
				hidden := slices.DeleteFunc(slices.Clone(clients.acknowledged), func(name string) bool { return specOf(e, widget, version, name)["colour"] != nil })
				t.Logf("exit %d: of %d acknowledged values, %d are hidden", result.Exit, len(clients.acknowledged), len(hidden))
				if len(clients.acknowledged) == 0 {
					t.Fatal("no client wrote")
				}
				if len(hidden) > 0 {
					found := finding(e, e.Inventory("crds").Report, report.ValuesHidden, "spec.colour")
					wantEqual(t, "the objects that the finding counts", found.Count, len(hidden))
					for _, object := range found.Objects {
						wantEqual(t, "whether "+object+" is one", slices.Contains(hidden, strings.TrimPrefix(object, e.Namespace+"/")), true)
					}
				}
			})
		}
	}
}
