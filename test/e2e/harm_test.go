package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/faultproxy"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

func specOf(e *harness.Env, crd fixture.CRD, version, name string) map[string]any {
	e.Helper()
	spec, _, _ := unstructured.NestedMap(e.Get(crd.Resource(version), name).Object, "spec")
	return spec
}

// label does what kubectl label does.
func label(e *harness.Env, crd fixture.CRD, version, name string) error {
	_, err := e.Dynamic.Resource(crd.Resource(version)).Namespace(e.Namespace).Patch(e.Context(), name, types.MergePatchType,
		[]byte(`{"metadata": {"labels": {"labelled": "yes"}}}`), metav1.PatchOptions{FieldManager: "kubectl-label"})
	return err
}

func wantObjects(e *harness.Env, found report.Finding, names ...string) {
	e.Helper()
	for i := range names {
		names[i] = e.Namespace + "/" + names[i]
	}
	wantEqual(e, "the objects of "+string(found.Code), found.Objects, names)
}

func TestANarrowerVersion(t *testing.T) {
	t.Parallel()
	v1 := fixture.Version{Name: "v1", Spec: fixture.Fields("size", "colour")}
	install := func(e *harness.Env, versions ...fixture.Version) fixture.CRD {
		syncCRDs(e, e.Widget().With(versions...))
		e.Apply("user", e.Widget().Object("v1", "one", "{size: a, colour: red}"))
		return e.Widget()
	}
	t.Run("blocks if it becomes the preferred one", func(t *testing.T) {
		e := harness.New(t)
		widget := install(e, v1)
		file := ship(e, widget.With(v1, fixture.Version{Name: "v2"}))
		wantObjects(e, finding(e, wantBlocked(e, "sync", file), report.DataLoss, "spec.colour"), "one")

		accepted := finding(e, e.Source(done, "sync", file, "--allow", "DataLoss:*"), report.DataLoss, "spec.colour", "accepts this")
		wantEqual(t, "whether an allowed finding says what to do first", strings.Contains(accepted.Message, "first"), false)
		e.Must(label(e, widget, "v2", "one"))
		wantEqual(t, "the spec after a label", specOf(e, widget, "v1", "one"), map[string]any{"size": "a"})
	})
	t.Run("only informs if it does not", func(t *testing.T) {
		e := harness.New(t)
		widget := install(e, v1)
		wantObjects(e, finding(e, syncCRDs(e, widget.With(v1, fixture.Version{Name: "v2beta1"})), report.BreakingChange, "spec.colour in v2beta1"), "one")
		e.Must(label(e, widget, "v1", "one"))
		wantEqual(t, "the spec after a label", specOf(e, widget, "v1", "one"), map[string]any{"size": "a", "colour": "red"})
	})
	t.Run("blocks if a manager writes through it", func(t *testing.T) {
		e := harness.New(t)
		widget := install(e, v1, fixture.Version{Name: "v1beta1", Spec: v1.Spec})
		file := ship(e, widget.With(v1, fixture.Version{Name: "v1beta1"}))
		finding(e, e.Source(done, "plan", file), report.BreakingChange, "spec.colour in v1beta1")
		e.Must(label(e, widget, "v1beta1", "one"))
		finding(e, wantBlocked(e, "sync", file), report.DataLoss, "spec.colour")
	})
}

func TestASharedValueThatBecomesAtomic(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ schema, granular, atomic, first, second, both string }{
		"a map":    {"type: object, additionalProperties: {type: string}", "", ", x-kubernetes-map-type: atomic", "{a: x}", "{b: s3cr3t}", "{a: x, b: z}"},
		"a struct": {"type: object, properties: {a: {type: string}, b: {type: string}}", "", ", x-kubernetes-map-type: atomic", "{a: x}", "{b: s3cr3t}", "{a: x, b: z}"},
		"a keyed list": {
			"type: array, items: {type: object, required: [name], properties: {name: {type: string}}}",
			", x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name]", "", "[{name: a}]", "[{name: s3cr3t}]", "[{name: a}, {name: b}]",
		},
		"a set": {"type: array, items: {type: string}", ", x-kubernetes-list-type: set", "", "[a]", "[s3cr3t]", "[a, b]"},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			widget := e.Widget().WithFields("parts: {" + tc.schema + tc.granular + "}")
			syncCRDs(e, widget)
			apply := func(manager, name, parts string) any {
				return e.Apply(manager, widget.Object("v1", name, "{parts: "+parts+"}")).Object["spec"]
			}
			alone := apply("first", "alone", tc.both)
			file := ship(e, widget.WithFields("parts: {"+tc.schema+tc.atomic+"}"))
			wantNoFindings(e, e.Source(done, "plan", file))

			firstsPart := apply("first", "shared", tc.first)
			apply("second", "shared", tc.second)
			found := finding(e, wantBlocked(e, "sync", file), report.DataLoss, "spec.parts", `"first"`, `"second"`)
			wantObjects(e, found, "shared")
			wantEqual(t, "whether a value was printed", strings.Contains(found.Message, secret), false)

			e.Source(done, "sync", file, "--allow", "DataLoss:*")
			wantEqual(t, "one manager's value after its next apply", apply("first", "alone", tc.both), alone)
			wantEqual(t, "the shared value after the first manager's next apply", apply("first", "shared", tc.first), firstsPart)
		})
	}
}

func TestOneManagerCanTakeASharedValueBeforeItBecomesAtomic(t *testing.T) {
	e := harness.New(t)
	const parts = "parts: {type: object, additionalProperties: {type: string}"
	widget := e.Widget().WithFields(parts + "}")
	syncCRDs(e, widget)
	e.Apply("first", widget.Object("v1", "one", "{parts: {a: x}}"))
	e.Apply("second", widget.Object("v1", "one", "{parts: {b: z}}"))
	file := ship(e, widget.WithFields(parts+", x-kubernetes-map-type: atomic}"))
	finding(e, wantBlocked(e, "sync", file), report.DataLoss, "one manager apply the whole value, and the others none of it")

	whole := e.Apply("first", widget.Object("v1", "one", "{parts: {a: x, b: z}}"))
	e.Apply("second", widget.Object("v1", "one", "{}"))
	wantNoFindings(e, e.Source(done, "sync", file))
	wantEqual(t, "the spec", e.Apply("second", widget.Object("v1", "one", "{}")).Object["spec"], whole.Object["spec"])
}

func TestAnObjectThatIsOlderThanADefault(t *testing.T) {
	t.Parallel()
	const retain = "policy: {type: string, default: Retain}"
	for name, tc := range map[string]struct {
		next  string
		code  report.Code
		reads any
	}{
		"which changes":           {fixture.Fields("size", "policy: {type: string, default: Delete}"), report.BreakingChange, "Delete"},
		"which goes":              {fixture.Fields("size", "policy"), report.BreakingChange, nil},
		"of a now required field": {"{type: object, required: [policy], properties: {size: {type: string}, policy: {type: string}}}", report.InvalidObjects, nil},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			widget := e.Widget()
			syncCRDs(e, widget)
			for _, name := range []string{"older", "repaired"} {
				e.Apply("user", widget.Object("v1", name, "{size: a}"))
			}
			syncCRDs(e, widget.WithFields("size", retain))
			e.Apply("user", widget.Object("v1", "repaired", "{size: a, policy: Retain}"))
			e.Create("user", widget.Object("v1", "younger", "{size: a}"))

			found := finding(e, e.Source(done, "sync", ship(e, widget.With(fixture.Version{Name: "v1", Spec: tc.next})), "--allow", "InvalidObjects"), tc.code, "spec.policy")
			wantObjects(e, found, "older")
			wantEqual(t, "whether it blocks", found.Allowed, tc.code == report.InvalidObjects)
			for name, want := range map[string]any{"older": tc.reads, "repaired": "Retain", "younger": "Retain"} {
				wantEqual(t, "the policy of "+name, specOf(e, widget, "v1", name)["policy"], want)
			}
		})
	}
}

func TestANewDefaultUnderATransitionRule(t *testing.T) {
	t.Parallel()
	immutable := func(name string, fields ...string) fixture.Version {
		spec := fixture.Fields(append(fields, "size: {type: string, maxLength: 9}")...)
		return fixture.Version{Name: name, Storage: name == "v2", Spec: strings.TrimSuffix(spec, "}") + ", x-kubernetes-validations: [{rule: self == oldSelf, message: is immutable}]}"}
	}
	const mode = "mode: {type: string, maxLength: 9, default: auto}"
	for name, tc := range map[string]struct {
		next []fixture.Version
		harm bool
	}{
		"in a new storage version":                  {[]fixture.Version{immutable("v1"), immutable("v2", mode)}, true},
		"in the version that objects are stored":    {[]fixture.Version{immutable("v1", mode)}, false},
		"in a version that objects are migrated to": {[]fixture.Version{immutable("v2", mode)}, false},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			widget := e.Widget().With(immutable("v1"))
			syncCRDs(e, widget)
			e.Create("user", widget.Object("v1", "one", "{size: a}"))
			args := []string{"sync", ship(e, widget.With(tc.next...)), fmt.Sprint("--migrate=", !tc.harm), "--allow", "VersionInUse"}
			if tc.harm {
				finding(e, wantBlocked(e, args...), report.InvalidObjects, "spec (CEL rule): is immutable")
				args = append(args, "--allow", "InvalidObjects")
			}
			e.Source(done, args...)
			wantEqual(t, "whether a label is refused", apierrors.IsInvalid(label(e, widget, tc.next[len(tc.next)-1].Name, "one")), tc.harm)
		})
	}
}

func TestAFieldThatAnotherManagersVersionLacksStopsEveryApply(t *testing.T) {
	e := harness.New(t)
	old := fixture.Version{Name: "v1beta1"}
	widget := e.Widget().With(fixture.Version{Name: "v1"}, old)
	syncCRDs(e, widget)
	for _, name := range []string{"alone", "shared"} {
		e.Apply("applier", widget.Object("v1", name, "{size: a}"))
	}
	e.Must(label(e, widget, "v1beta1", "shared"))
	file := ship(e, widget.With(fixture.Version{Name: "v1", Spec: fixture.Fields("size", "mode: {type: string, default: auto}")}, old))
	wantObjects(e, finding(e, wantBlocked(e, "sync", file), report.InvalidObjects, "spec.mode", "v1beta1", `"kubectl-label"`), "shared")

	e.Source(done, "sync", file, "--allow", "InvalidObjects")
	for name, fails := range map[string]bool{"alone": false, "shared": true} {
		_, err := e.TryApply(widget.Object("v1", name, "{size: a}"), metav1.ApplyOptions{FieldManager: "applier"})
		wantEqual(t, "whether an apply to "+name+" fails", err != nil, fails)
	}
}

func TestAMapsKeyThatAnotherManagersVersionLacksStaysOutOfTheMessage(t *testing.T) {
	e := harness.New(t)
	byName := "{type: object, additionalProperties: {type: string}}"
	widget := e.Widget().With(fixture.Version{Name: "v1", Spec: byName}, fixture.Version{Name: "v1beta1", Spec: byName})
	syncCRDs(e, widget)
	e.Apply("applier", widget.Object("v1", "one", "{"+secret+": a}"))
	e.Must(label(e, widget, "v1beta1", "one"))
	file := ship(e, widget.With(fixture.Version{Name: "v1", Spec: byName}, fixture.Version{Name: "v1beta1"}))
	result := wantBlocked(e, "sync", file)
	finding(e, result, report.InvalidObjects, "spec[*]", "v1beta1")
	wantEqual(t, "whether the key was printed", strings.Contains(fmt.Sprint(result.Findings), secret), false)
}

func TestALostSubresourceNamesItsManagers(t *testing.T) {
	e := harness.New(t)
	spec, status := fixture.Fields("replicas: {type: integer}"), fixture.Fields("phase")
	widget := e.Widget().With(fixture.Version{Name: "v1", Spec: spec, Status: status, Scale: ".spec.replicas"})
	syncCRDs(e, widget)
	file := ship(e, widget.With(fixture.Version{Name: "v1", Spec: spec, Root: []string{"status: " + status}}))
	wantNoFindings(e, e.Source(done, "plan", file))

	e.Create("user", widget.Object("v1", "one", "{replicas: 1}"))
	e.Patch("controller", widget.Resource("v1"), e.Namespace, "one", "status: {phase: Running}", "status")
	e.Patch("autoscaler", widget.Resource("v1"), e.Namespace, "one", "spec: {replicas: 2}", "scale")
	finding(e, e.Source(done, "sync", file), report.BreakingChange, `/status goes in v1, and "controller"`, `/scale goes in v1, and "autoscaler"`)
	_, err := e.Dynamic.Resource(widget.Resource("v1")).Namespace(e.Namespace).Get(t.Context(), "one", metav1.GetOptions{}, "scale")
	wantEqual(t, "whether /scale is gone", apierrors.IsNotFound(err), true)
}

func TestALostSelectableField(t *testing.T) {
	e := harness.New(t)
	e.NeedsServer(31, "selectableFields")
	plain, selectable := e.Widget(), e.Widget().With(fixture.Version{Name: "v1", Selectable: []string{".spec.size"}})
	syncCRDs(e, plain)
	e.Create("user", plain.Object("v1", "one", "{size: a}"))
	wantNoFindings(e, syncCRDs(e, selectable))

	wantText(t, e.Run("diff", e.WriteFile("old.yaml", fixture.YAML(selectable)), ship(e, plain)).Stdout, "SelectableFieldRemoved", "spec.size", "1 breaking")
	finding(e, syncCRDs(e, plain), report.BreakingChange, "selected by spec.size")
	_, err := e.Dynamic.Resource(plain.Resource("v1")).List(t.Context(), metav1.ListOptions{FieldSelector: "spec.size=a"})
	wantEqual(t, "whether the selector is refused", apierrors.IsBadRequest(err), true)
}

func TestAFailedLookForValuesThatComeBackIsNamed(t *testing.T) {
	e := harness.New(t)
	syncCRDs(e, e.Widget().WithFields("size", "timeout"))
	syncCRDs(e, e.Widget())
	e.Create("user", e.Widget().Object("v1", "one", "{}"))
	var written atomic.Bool
	faultproxy.Intercept(e, func(r *http.Request, forward func()) {
		if crdWrite("")(r) {
			written.Store(true)
		} else if written.Load() && strings.HasSuffix(r.URL.Path, "/widgets") {
			r.URL.RawQuery = "continue=nonsense"
		}
		forward()
	})
	finding(e, syncCRDs(e, e.Widget().WithFields("size", "timeout")), report.BreakingChange, "could not be listed afterwards")
}

func TestAValueThatComesBackWithItsField(t *testing.T) {
	t.Parallel()
	for kind, phrase := range map[string]string{"integer": "must be of type integer", "string": "still wanted"} {
		t.Run(kind, func(t *testing.T) {
			e := harness.New(t)
			widget := e.Widget().WithFields("size", "timeout")
			syncCRDs(e, widget)
			for _, name := range []string{"rewritten", "untouched"} {
				e.Create("user", widget.Object("v1", name, "{size: a, timeout: "+secret+"}"))
			}
			e.Source(done, "sync", ship(e, e.Widget()), "--allow", "DataLoss:*")
			e.Must(label(e, widget, "v1", "rewritten"))
			wantNoFindings(e, syncCRDs(e, widget.WithFields("size", "unrelated")))

			found := finding(e, syncCRDs(e, widget.WithFields("size", "unrelated", "timeout: {type: "+kind+"}")), report.BreakingChange, "spec.timeout", phrase)
			wantObjects(e, found, "untouched")
			wantEqual(t, "whether the value was printed", strings.Contains(found.Message, secret), false)
			wantEqual(t, "the value", specOf(e, widget, "v1", "untouched")["timeout"], any(secret))

			e.Patch("user", widget.Resource("v1"), e.Namespace, "untouched", "spec: {timeout: null}")
			e.Apply("user", widget.Object("v1", "untouched", "{size: b}"))
		})
	}
}

func TestInvalidObjectsGivesTheRule(t *testing.T) {
	e := harness.New(t)
	cases := []struct{ before, added, value, want string }{
		{"type: string", "enum: [small, large]", secret, `must be one of "small" and "large"`},
		{"type: string", "pattern: '^[a-z]+$'", secret, "must match ^[a-z]+$"},
		{"type: string", "format: ipv4", secret, "must have the format ipv4"},
		{"type: integer", "maximum: 10", "31337", "must be at most 10"},
		{"type: array, items: {type: string}", "minItems: 2", "[" + secret + "]", "must have at least 2 items"},
		{"type: string", "anyOf: [{maxLength: 1}, {pattern: ^a}]", secret, "must satisfy the schema's anyOf"},
		{"type: string, maxLength: 9", `x-kubernetes-validations: [{rule: "self.size() < 3", message: keep it short, messageExpression: "'no ' + self"}]`, secret, "keep it short"},
		{"type: string, maxLength: 9", `x-kubernetes-validations: [{rule: "{'a': true}[self]"}]`, secret, "{'a': true}[self]"},
	}
	var before, after, values, want []string
	for i, tc := range cases {
		name := fmt.Sprint("f", i)
		before, after = append(before, name+": {"+tc.before+"}"), append(after, name+": {"+tc.before+", "+tc.added+"}")
		values, want = append(values, name+": "+tc.value), append(want, "spec."+name+" (", tc.want)
	}
	syncCRDs(e, e.Widget().WithFields(before...))
	e.Create("user", e.Widget().Object("v1", "one", "{"+strings.Join(values, ", ")+"}"))
	message := finding(e, wantBlocked(e, "sync", ship(e, e.Widget().WithFields(after...))), report.InvalidObjects, want...).Message
	if strings.Contains(message, secret) || strings.Contains(message, "31337") {
		t.Errorf("a value was printed: %s", message)
	}
}
