package e2e

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/faultproxy"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

var everyFault = flag.Bool("every-fault", false, "try each fault at every write, in place of a seeded sample")

// A scenario prepares the cluster and crdsync.yaml, so that one sync does its work.
// Each leaves the Widget "precious", whose value has to survive, unless it is an install.
var scenarios = map[string]func(*harness.Env){
	"install": func(e *harness.Env) {
		oneSource(e, e.Widget(), e.Kind("Gadget"))
	},
	"adoption": func(e *harness.Env) {
		old := e.Widget()
		old.ShortNames, old.Labels = []string{"wd"}, map[string]string{"chart": "old", "app.kubernetes.io/managed-by": "Helm"}
		e.Create("helm", fixture.YAML(old, e.Kind("Gadget")))
		createPrecious(e)
		oneSource(e, e.Widget().WithFields("size", "added"), e.Kind("Gadget"))
	},
	"upgrade": func(e *harness.Env) {
		installWithPrecious(e, e.Widget(), e.Kind("Gadget"))
		oneSource(e, e.Widget().WithFields("size", "added"), e.Kind("Gadget").WithFields("other"), e.Kind("Added"))
	},
	"migration": func(e *harness.Env) {
		installWithPrecious(e, e.Widget())
		e.Create("creator", e.Widget().Object("v1", "second", "{size: small}"))
		oneSource(e, e.Widget().With(fixture.Version{Name: "v2"}))
	},
	"move": func(e *harness.Env) {
		moving := []fixture.CRD{e.Widget(), e.Kind("Unused")}
		twoSources(e, 1, moving, nil)
		e.Report(done, "sync")
		createPrecious(e)
		twoSources(e, 1, nil, moving)
	},
	"prune": func(e *harness.Env) {
		installWithPrecious(e, e.Widget(), e.Kind("Gadget"), e.Kind("Unused"), e.Kind("Spare"))
		oneSource(e, e.Kind("Gadget"))
	},
}

func oneSource(e *harness.Env, crds ...fixture.CRD) {
	ship(e, crds...)
	e.WriteConfig("sources: [{name: crds, local: {path: crds.yaml}, adopt: true, migrate: true, allow: [VersionInUse], prune: true, pruneAfter: 0}]")
}

func createPrecious(e *harness.Env) {
	e.Apply("applier", e.Widget().Object("v1", "precious", "{size: large}"))
}

func installWithPrecious(e *harness.Env, crds ...fixture.CRD) {
	oneSource(e, crds...)
	e.Report(done, "sync")
	createPrecious(e)
}

// checkPrecious fails the test unless some version serves the object with its value.
func checkPrecious(e *harness.Env) {
	// A version is not found for a moment after it was added. This runs in the proxy, where a test cannot be ended.
	var object *unstructured.Unstructured
	err := wait.PollUntilContextTimeout(e.Context(), 20*time.Millisecond, harness.Patience, true, func(ctx context.Context) (_ bool, err error) {
		for _, version := range []string{"v1", "v2"} {
			object, err = e.Dynamic.Resource(e.Widget().Resource(version)).Namespace(e.Namespace).Get(ctx, "precious", metav1.GetOptions{})
			if !apierrors.IsNotFound(err) {
				return true, err
			}
		}
		return false, nil
	})
	if err != nil {
		e.Errorf("the object cannot be read: %v", err)
		return
	}
	wantEqual(e, "the object's spec", object.Object["spec"], any(map[string]any{"size": "large"}))
}

// outcome is all that a sync leaves, but for what differs between any two runs.
type outcome struct {
	Objects     map[string]any
	Inventories map[string]inventory.Inventory
}

// takeOutcome also removes it all, so that the scenario can run again under the same names.
func takeOutcome(e *harness.Env) outcome {
	e.Helper()
	o := outcome{Objects: map[string]any{}, Inventories: map[string]inventory.Inventory{}}
	for _, src := range e.Report(done, "status").Sources {
		inv := e.Inventory(src.Name)
		for name, entry := range inv.CRDs {
			wantEqual(e, "the recorded UID of "+name, entry.UID, e.CRD(name).UID)
			if entry.UID, entry.Generation = "", 0; entry.Departure != nil {
				entry.Departure.Time = time.Time{}
			}
			inv.CRDs[name] = entry
		}
		o.Inventories[src.Name] = inventory.Inventory{Ready: inv.Ready, Attempt: inv.Attempt, CRDs: inv.CRDs, Shared: inv.Shared, Report: report.Source{State: src.State}}
		e.Must(e.Core.CoreV1().ConfigMaps(e.Namespace).Delete(e.Context(), "crdsync-"+src.Name, metav1.DeleteOptions{}))
	}
	for _, kind := range []string{"Widget", "Gadget", "Added", "Unused", "Spare", "Alfa", "Bravo"} {
		var crd *crdspec.CRD
		e.Eventually("a delete of "+kind+" is over", func() bool {
			crd = e.CRD(e.Kind(kind).Name())
			return crd == nil || crd.DeletionTimestamp == nil
		})
		if crd == nil {
			continue
		}
		for i := range crd.Status.Conditions {
			crd.Status.Conditions[i].LastTransitionTime = metav1.Time{}
		}
		o.Objects[crd.Name] = []any{crd.Labels, crd.Annotations, ownedFields(crd), crd.Spec, crd.Status}
		if kind == "Widget" {
			objects, err := e.Dynamic.Resource(e.Widget().Resource(crdspec.Storage(crd))).List(e.Context(), metav1.ListOptions{})
			e.Must(err)
			for _, object := range objects.Items {
				o.Objects[object.GetName()] = []any{object.GetGeneration(), ownedFields(&object), object.Object["spec"]}
			}
		}
		e.PatchCRD("test", crd.Name, "metadata: {annotations: {crdsync.dev/allow-delete: 'true'}}")
		e.DeleteCRD(crd.Name)
	}
	e.Eventually("discovery has forgotten the group", func() bool {
		_, err := e.Core.Discovery().ServerResourcesForGroupVersion(e.Group + "/v1")
		return apierrors.IsNotFound(err)
	})
	return o
}

func ownedFields(object metav1.Object) map[string]string {
	fields := map[string]string{}
	for _, entry := range object.GetManagedFields() {
		fields[fmt.Sprint(entry.Manager, entry.Operation, entry.APIVersion, entry.Subresource)] = string(entry.FieldsV1.GetRawBytes())
	}
	return fields
}

// faultsUpTo returns each fault at each of so many writes, or a sample of them.
func faultsUpTo(writes, seed int) (faults []faultproxy.Fault) {
	for write := range writes {
		for _, kind := range faultproxy.Kinds() {
			faults = append(faults, faultproxy.Fault{Kind: kind, AtWrite: write + 1})
		}
	}
	if *everyFault {
		return faults
	}
	rand.New(rand.NewPCG(uint64(seed), 1)).Shuffle(len(faults), reflect.Swapper(faults))
	return faults[:3]
}

// runWithFault runs a command with the fault, and once more without.
func runWithFault(e *harness.Env, fault faultproxy.Fault, afterWrite func(), args ...string) {
	e.Helper()
	if writes := faultproxy.Run(e, fault, afterWrite, args...); writes < fault.AtWrite {
		e.Errorf("the fault never came: there were %d writes", writes)
	}
	faultproxy.Run(e, faultproxy.Fault{}, afterWrite, args...)
}

func TestOneMoreSyncFinishesAfterAnyFault(t *testing.T) {
	t.Parallel()
	// Under the delete guard, a prune makes every write that it can make.
	guarded := harness.Isolated(t)
	syncCRDs(guarded, guarded.Widget())
	if guarded.ServerIsAtLeast(30) {
		installDeleteGuard(guarded, guarded.Widget().Name())
	}

	for seed, name := range slices.Sorted(maps.Keys(scenarios)) {
		prepare := scenarios[name]
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			counted := harness.On(t, guarded.ControlPlane)
			prepare(counted)
			for _, fault := range faultsUpTo(faultproxy.Run(counted, faultproxy.Fault{}, nil, "sync"), seed) {
				t.Run(fmt.Sprintf("%s at write %d", fault.Kind, fault.AtWrite), func(t *testing.T) {
					t.Parallel()
					e := harness.On(t, guarded.ControlPlane)
					var watch func()
					if name != "install" {
						watch = func() { checkPrecious(e) }
					}
					prepare(e)
					runWithFault(e, fault, watch, "sync")
					disturbed := takeOutcome(e)

					prepare(e)
					e.Report(done, "sync")
					if diff := gocmp.Diff(takeOutcome(e), disturbed, cmpopts.IgnoreUnexported(inventory.Inventory{})); diff != "" {
						t.Errorf("(-undisturbed +disturbed):\n%s", diff)
					}
				})
			}
		})
	}
}

func TestTwoSyncsAtOnce(t *testing.T) {
	t.Parallel()
	for name, fields := range map[string][2]string{"of one revision": {"a", "a"}, "of two revisions": {"a", "b"}} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			kinds := []string{"Alfa", "Bravo", "Charlie", "Delta", "Echo", "Foxtrot"}
			for round := range 4 {
				var files [2]string
				var results [2]harness.Result
				var both sync.WaitGroup
				for i, field := range fields {
					var crds []fixture.CRD
					for _, kind := range kinds {
						crds = append(crds, e.Kind(kind).WithFields(fmt.Sprint(field, round)))
					}
					files[i] = e.WriteFile(field+".yaml", fixture.YAML(crds...))
				}
				for i := range files {
					both.Go(func() {
						time.Sleep(time.Duration(i*round) * 60 * time.Millisecond) // Each round overlaps them differently.
						results[i] = e.Run("sync", files[i], "--name", "crds", "--inventory-namespace", e.Namespace)
					})
				}
				both.Wait()
				for _, result := range results {
					if result.Exit != done && (result.Exit != failed || !strings.Contains(result.Stdout, "overtook")) {
						t.Errorf("round %d: %s", round, result)
					}
				}
				e.Source(done, "sync", files[round%2], "--name", "crds")
				for _, kind := range kinds {
					wantEqual(t, "fields of "+kind, specFields(e, e.Kind(kind).Name()), []string{fmt.Sprint(fields[round%2], round)})
				}
			}
		})
	}
}

func TestUnusableCacheFolder(t *testing.T) {
	e := harness.New(t)
	// Under a file, since permissions do not stop root.
	cache := filepath.Join(e.WriteFile("file", ""), "cache")
	file := ship(e, e.Widget())
	wantEqual(t, "CRD writes", len(harness.Writes(e.Audit(func() {
		wantText(t, e.Source(failed, "sync", file, "--cache-dir", cache).Error, cache, "--cache-dir")
	}), crdResource)), 0)
	e.Source(done, "sync", file)
	wantEqual(t, "an unchanged source needs no cache", e.Source(done, "sync", file, "--cache-dir", cache).State, report.Ready)
}
