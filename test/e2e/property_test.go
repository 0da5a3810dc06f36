package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

var propertySeeds = flag.Int("property-seeds", 40, "how many schema changes to hold against the server")

// shape is a schema that can be changed at random, and filled with values.
type shape struct {
	kind     string // string, integer, number, intOrString, list, map, object or free
	fields   map[string]*shape
	elements *shape
	defaults bool
}

var scalarKinds = []string{"string", "integer", "number", "intOrString"}

func randomShape(r *rand.Rand, depth int) *shape {
	if depth == 0 || r.IntN(3) == 0 {
		kind := scalarKinds[r.IntN(len(scalarKinds))]
		return &shape{kind: kind, defaults: kind == "string" && r.IntN(2) == 0}
	}
	if kind := []string{"list", "map", "object", "free"}[r.IntN(4)]; kind == "list" || kind == "map" {
		s := &shape{kind: kind, elements: randomShape(r, depth-1)}
		s.elements.defaults = false
		return s
	} else if kind == "free" {
		return &shape{kind: kind}
	}
	return randomObject(r, depth)
}

func randomObject(r *rand.Rand, depth int) *shape {
	return &shape{kind: "object", fields: map[string]*shape{"a": randomShape(r, depth-1), "b": randomShape(r, depth-1), "c": randomShape(r, depth-1)}}
}

// mutated returns a copy in which a few nodes are removed, replaced or added.
func (s *shape) mutated(r *rand.Rand) *shape {
	changed := &shape{kind: s.kind, defaults: s.defaults, fields: map[string]*shape{}}
	if s.elements != nil {
		changed.elements = s.elements.mutated(r)
	}
	for _, name := range slices.Sorted(maps.Keys(s.fields)) {
		switch r.IntN(12) {
		case 0:
		case 1:
			changed.fields[name] = randomShape(r, 1)
		case 2:
			changed.fields[name], changed.fields["d"] = s.fields[name], randomShape(r, 0)
		default:
			changed.fields[name] = s.fields[name].mutated(r)
		}
	}
	return changed
}

func (s *shape) schema() string {
	switch s.kind {
	case "intOrString":
		return "{x-kubernetes-int-or-string: true}"
	case "list":
		return "{type: array, items: " + s.elements.schema() + "}"
	case "map":
		return "{type: object, additionalProperties: " + s.elements.schema() + "}"
	case "free":
		return "{type: object, x-kubernetes-preserve-unknown-fields: true}"
	case "object":
		var fields []string
		for _, name := range slices.Sorted(maps.Keys(s.fields)) {
			fields = append(fields, name+": "+s.fields[name].schema())
		}
		return fixture.Fields(fields...)
	}
	if s.defaults {
		return "{type: string, default: preset}"
	}
	return "{type: " + s.kind + "}"
}

// value leaves fields out at random. No value of its own is ever "preset".
func (s *shape) value(r *rand.Rand) any {
	switch s.kind {
	case "string":
		return "text"
	case "integer":
		return int64(7)
	case "number":
		return []any{int64(7), 1.5}[r.IntN(2)]
	case "intOrString":
		return []any{int64(7), "text"}[r.IntN(2)]
	case "list":
		return []any{s.elements.value(r)}[:r.IntN(2)]
	case "map":
		return map[string]any{[]string{"a", "key"}[r.IntN(2)]: s.elements.value(r)}
	case "free":
		return randomObject(r, 1).value(r)
	}
	object := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(s.fields)) {
		if r.IntN(2) == 0 {
			object[name] = s.fields[name].value(r)
		}
	}
	return object
}

// lostValue reports whether after lacks any of before, old defaults aside.
func lostValue(before, after any) bool {
	switch before := before.(type) {
	case map[string]any:
		kept, ok := after.(map[string]any)
		for name, value := range before {
			ok = ok && (value == "preset" && kept[name] == nil || !lostValue(value, kept[name]))
		}
		return !ok
	case []any:
		kept, ok := after.([]any)
		return !ok || !slices.EqualFunc(before, kept, func(a, b any) bool { return !lostValue(a, b) })
	}
	return before != after
}

// trial is one schema change, in place or to a new storage version, with its objects.
type trial struct {
	before, after fixture.CRD
	objects       []*unstructured.Unstructured
}

func newTrial(e *harness.Env, seed int) (*trial, func()) {
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	spec, status := randomObject(r, 3), randomObject(r, 1)
	old := fixture.Version{Name: "v1", Spec: spec.schema(), Status: status.schema()}
	changed := fixture.Version{Name: "v1", Spec: spec.mutated(r).schema(), Status: status.mutated(r).schema()}
	tr := &trial{before: e.Kind(fmt.Sprintf("Seed%d", seed)).With(old)}
	if tr.after = tr.before.With(changed); r.IntN(3) == 0 {
		changed.Name, changed.Storage = "v2", true
		tr.after = tr.before.With(old, changed)
	}
	return tr, func() {
		objects := e.Dynamic.Resource(tr.before.Resource("v1")).Namespace(e.Namespace)
		for i := range 5 {
			object := e.Parse(tr.before.Object("v1", fmt.Sprint("o", i), "{}"))[0]
			object.Object["spec"] = spec.value(r)
			object, err := objects.Create(e.Context(), object, metav1.CreateOptions{})
			if err == nil {
				object.Object["status"] = status.value(r)
				object, err = objects.UpdateStatus(e.Context(), object, metav1.UpdateOptions{})
			}
			if err != nil {
				e.Errorf("seed %d: %v", seed, err)
				return
			}
			tr.objects = append(tr.objects, object)
		}
	}
}

// harmed asks the server, after the change, what a write does to an object.
func (tr *trial) harmed(e *harness.Env, before *unstructured.Unstructured) (bool, error) {
	objects := e.Dynamic.Resource(tr.after.Resource(crdspec.Storage(tr.after.Build()))).Namespace(e.Namespace)
	written, err := objects.Patch(e.Context(), before.GetName(), types.MergePatchType, []byte(`{"metadata": {"labels": {"written": "after"}}}`), metav1.PatchOptions{})
	if apierrors.IsInvalid(err) { // It holds a wrong type that ratcheting does not excuse.
		written, err = objects.Get(e.Context(), before.GetName(), metav1.GetOptions{})
	}
	if err != nil || lostValue(before.Object["spec"], written.Object["spec"]) {
		return true, err
	}
	// The schemas constrain nothing but types, so a copy of the spec is invalid only for a wrong one.
	copied := e.Parse(tr.after.Object(written.GroupVersionKind().Version, "copy", "{}"))[0]
	copied.Object["spec"] = runtime.DeepCopyJSONValue(written.Object["spec"])
	_, err = objects.Create(e.Context(), copied, metav1.CreateOptions{DryRun: []string{"All"}})
	if apierrors.IsInvalid(err) {
		return true, nil
	}
	return false, err
}

func TestDataLossAgreesWithTheServer(t *testing.T) {
	e := harness.New(t)
	var (
		trials        []*trial
		fillers       []func()
		before, after []fixture.CRD
		filling       sync.WaitGroup
	)
	for seed := range *propertySeeds {
		tr, fill := newTrial(e, seed)
		trials, fillers = append(trials, tr), append(fillers, fill)
		before, after = append(before, tr.before), append(after, tr.after)
	}
	syncCRDs(e, before...)
	for _, fill := range fillers {
		filling.Go(fill)
	}
	filling.Wait()

	flagged := map[string][]string{}
	for _, f := range findings(e.Source(done, "sync", ship(e, after...), "--allow", "DataLoss:*", "--allow", "InvalidObjects"), report.DataLoss) {
		flagged[f.CRD] = f.Objects
	}
	verdicts := map[bool]int{}
	for seed, tr := range trials {
		for _, object := range tr.objects {
			harmed, err := tr.harmed(e, object)
			e.Must(err)
			if verdicts[harmed]++; harmed != slices.Contains(flagged[tr.before.Name()], e.Namespace+"/"+object.GetName()) {
				t.Errorf("seed %d: the server says harmed=%t of %v\nbefore: %+v\nafter: %+v", seed, harmed, object.Object["spec"], tr.before.Versions, tr.after.Versions)
			}
		}
	}
	t.Logf("%d objects harmed, %d not", verdicts[true], verdicts[false])
	if min(verdicts[true], verdicts[false]) < *propertySeeds/2 {
		t.Error("the seeds no longer cover both verdicts")
	}
}
