package e2e

import (
	"fmt"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// secret is a value in users' objects, which no output may hold.
const secret = "s3cr3t"

func TestLiveCheck(t *testing.T) {
	t.Parallel()
	const (
		stringMap = "{type: object, additionalProperties: {type: string}}"
		freeForm  = "{type: object, x-kubernetes-preserve-unknown-fields: true}"
	)
	fields := fixture.Fields
	for name, tc := range map[string]struct {
		before, after string
		// harmless passes, and harmful gives the code at the path.
		harmless, harmful string
		code              report.Code
		path              string
	}{
		"a removed field": {
			fields("size", "colour"), fields("size"), "{size: a}", "{colour: s3cr3t}", report.DataLoss, "spec.colour"},
		"a field removed from a list's items": {
			fields("parts: {type: array, items: " + fields("a", "b") + "}"), fields("parts: {type: array, items: " + fields("a") + "}"),
			"{parts: [{a: x}]}", "{parts: [{a: x}, {b: s3cr3t}]}", report.DataLoss, "spec.parts[*].b"},
		"a map that becomes a struct": {
			fields("tags: " + stringMap), fields("tags: " + fields("known")), "{tags: {known: x}}", "{tags: {s3cr3t: x}}", report.DataLoss, "spec.tags[*]"},
		"a free-form object that gets a schema": {
			freeForm, fields("size"), "{size: a, empty: null}", "{extra: s3cr3t}", report.DataLoss, "spec.extra"},
		"the items of a free-form list that get a schema": {
			fields("steps: {type: array, x-kubernetes-preserve-unknown-fields: true, items: {type: object}}"),
			fields("steps: {type: array, x-kubernetes-preserve-unknown-fields: true, items: " + fields("retry: "+fields("count")) + "}"),
			"{steps: [{retry: {count: x}, other: x}]}", "{steps: [{retry: {backoff: s3cr3t}}]}", report.DataLoss, "spec.steps[*].retry.backoff"},
		"a value other than its parent's old default": {
			fields("tuning: {type: object, default: {mode: auto, level: high}, properties: {mode: {type: string}, level: {type: string}}}"),
			fields("tuning: {type: object, default: {mode: auto}, properties: {mode: {type: string}}}"),
			"{}", "{tuning: {mode: s3cr3t, level: high}}", report.DataLoss, "spec.tuning.level"},
		"a type that narrows": {
			fields("port: {x-kubernetes-int-or-string: true}"), fields("port: {type: integer}"), "{port: 80}", "{port: s3cr3t}", report.DataLoss, "another type at spec.port"},
		"a value other than the old default": {
			fields("size", "mode: {type: string, default: auto}"), fields("size"), "{size: a}", "{mode: s3cr3t}", report.DataLoss, "spec.mode"},
		"a shorter enum": {
			fields("size: {type: string, enum: [a, s3cr3t]}"), fields("size: {type: string, enum: [a]}"), "{size: a}", "{size: s3cr3t}", report.InvalidObjects, "spec.size"},
		"a limit on a map's values": {
			fields("tags: " + stringMap), fields("tags: {type: object, additionalProperties: {type: string, maxLength: 2}}"),
			"{tags: {a: b}}", "{tags: {s3cr3t: s3cr3t}}", report.InvalidObjects, "spec.tags[*]"},
		"a new required field": {
			fields("size"), "{type: object, required: [size], properties: {size: {type: string}}}", "{size: a}", "{}", report.InvalidObjects, "spec.size (Required value)"},
		"a new CEL rule": {
			fields("size"), fields(`size: {type: string, maxLength: 9, x-kubernetes-validations: [{rule: "self.size() < 3", messageExpression: "'no ' + self"}]}`),
			"{size: a}", "{size: s3cr3t}", report.InvalidObjects, "spec.size (CEL rule)"},
		"a list that becomes a set": {
			fields("tags: {type: array, items: {type: string}}"), fields("tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}"),
			"{tags: [a, b]}", "{tags: [s3cr3t, s3cr3t]}", report.InvalidObjects, "spec.tags[*]"},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			widget := e.Widget().With(fixture.Version{Name: "v1", Spec: tc.before})
			syncCRDs(e, widget)
			e.Create("user", widget.Object("v1", "harmless", tc.harmless))
			e.Create("user", widget.Object("v1", "harmful", tc.harmful))
			file := ship(e, widget.With(fixture.Version{Name: "v1", Spec: tc.after}))

			stopped := wantBlocked(e, "sync", file)
			found := finding(e, stopped, tc.code, tc.path)
			wantEqual(t, "count and objects", []any{found.Count, found.Objects}, []any{1, []string{e.Namespace + "/harmful"}})
			if printed := fmt.Sprint(stopped, e.Inventory("crds").Report); strings.Contains(printed, secret) {
				t.Errorf("a value was printed: %s", printed)
			}

			e.Must(e.Dynamic.Resource(widget.Resource("v1")).Namespace(e.Namespace).Delete(t.Context(), "harmful", metav1.DeleteOptions{}))
			e.Source(done, "sync", file)
		})
	}
}

func TestConstraintsOutsideTheSpecsSchema(t *testing.T) {
	t.Parallel()
	spec := fixture.Fields("replicas: {type: integer}")
	for path, next := range map[string]fixture.Version{
		"spec.replicas": {Name: "v1", Spec: spec, Scale: ".spec.replicas"},
		"metadata.name": {Name: "v1", Spec: spec, Root: []string{"metadata: " + fixture.Fields("name: {type: string, maxLength: 4}")}},
	} {
		t.Run(path, func(t *testing.T) {
			e := harness.New(t)
			widget := e.Widget().With(fixture.Version{Name: "v1", Spec: spec})
			syncCRDs(e, widget)
			e.Create("user", widget.Object("v1", "fine", "{replicas: 1}"))
			e.Create("user", widget.Object("v1", "harmful", "{replicas: -1}"))
			file := ship(e, widget.With(next))
			wantEqual(t, "objects", finding(e, wantBlocked(e, "sync", file), report.InvalidObjects, path).Objects, []string{e.Namespace + "/harmful"})

			e.Must(e.Dynamic.Resource(widget.Resource("v1")).Namespace(e.Namespace).Delete(t.Context(), "harmful", metav1.DeleteOptions{}))
			wantNoFindings(e, e.Source(done, "sync", file))
			if next.Scale != "" {
				e.Patch("autoscaler", widget.Resource("v1"), e.Namespace, "fine", "spec: {replicas: 2}", "scale")
			}
		})
	}
}

func TestDataLossIsAllowedPerCRD(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().WithFields("size", "colour")
	syncCRDs(e, widget)
	for i := range 25 {
		e.Create("user", widget.Object("v1", fmt.Sprint("w", i), "{colour: red}"))
	}
	file := ship(e, e.Widget())

	wantText(t, e.Expect(failed, "sync", file, "--allow", "DataLoss").Stderr, "has to name its CRD")
	found := finding(e, wantBlocked(e, "sync", file, "--allow", "DataLoss:gadgets.*"), report.DataLoss)
	wantEqual(t, "count and sample", []int{found.Count, len(found.Objects)}, []int{25, 20})
	wantEqual(t, "allowed", finding(e, e.Source(done, "sync", file, "--allow", "DataLoss:widgets.*"), report.DataLoss).Allowed, true)
	wantEqual(t, "writes of the next sync", len(harness.Writes(e.Audit(func() { e.Source(done, "sync", file) }))), 0)
}

func TestNewStorageVersionPrunesEveryWrite(t *testing.T) {
	e := harness.New(t)
	v1 := fixture.Version{Name: "v1", Spec: fixture.Fields("size", "colour")}
	widget := e.Widget().With(v1)
	syncCRDs(e, widget)
	e.Create("user", widget.Object("v1", "one", "{colour: red}"))

	syncCRDs(e, widget.With(v1, fixture.Version{Name: "v2beta1"}))
	finding(e, wantBlocked(e, "sync", ship(e, widget.With(v1, fixture.Version{Name: "v2beta1", Storage: true}))), report.DataLoss, "spec.colour")
}

func TestAlreadyInvalidObjectStillCountsForDataLoss(t *testing.T) {
	e := harness.New(t)
	const short = "size: {type: string, maxLength: 2}"
	syncCRDs(e, e.Widget().WithFields("size", "colour"))
	e.Create("user", e.Widget().Object("v1", "one", "{size: long, colour: red}"))
	e.Source(done, "sync", ship(e, e.Widget().WithFields(short, "colour")), "--allow", "InvalidObjects")

	finding(e, syncCRDs(e, e.Widget().WithFields(short, "colour: {type: string, maxLength: 1}")), report.BreakingChange, "refuses already", "spec.colour")
	finding(e, wantBlocked(e, "sync", ship(e, e.Widget().WithFields(short))), report.DataLoss)
}

func TestBreakingChangeInformsOnly(t *testing.T) {
	t.Parallel()
	v := func(spec, status string) []fixture.Version {
		return []fixture.Version{{Name: "v1", Spec: spec, Status: status}}
	}
	fields := fixture.Fields
	for name, tc := range map[string]struct {
		before, after []fixture.Version
		want          string
	}{
		"a dropped default":        {v(fields("size", "mode: {type: string, default: auto}"), ""), v("", ""), "spec.mode"},
		"a dropped status field":   {v("", fields("phase", "reason")), v("", fields("reason")), "status.phase"},
		"a default takes effect":   {v("", ""), v(fields("size", "mode: {type: string, default: auto}"), ""), "default for spec.mode"},
		"an unused version goes":   {[]fixture.Version{{Name: "v1"}, {Name: "v1beta1"}}, v("", ""), "stops serving v1beta1"},
		"nothing for a set field":  {v("", ""), v(fields("size: {type: string, default: big}"), ""), ""},
		"nothing for an unset one": {v(fields("size", "colour"), ""), v("", ""), ""},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			widget := e.Widget().With(tc.before...)
			syncCRDs(e, widget)
			e.Create("user", widget.Object("v1", "one", "{size: small}"))
			if tc.before[0].Status != "" {
				e.Patch("controller", widget.Resource("v1"), e.Namespace, "one", "status: {phase: Running}", "status")
			}
			if synced := syncCRDs(e, widget.With(tc.after...)); tc.want == "" {
				wantNoFindings(e, synced)
			} else {
				wantEqual(t, "blocking", finding(e, synced, report.BreakingChange, tc.want).Blocking, false)
			}
		})
	}
}

func TestVersionInUseUntilTheClientMoves(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v1beta1"})
	syncCRDs(e, widget)
	e.Apply("applier", widget.Object("v1beta1", "applied", "{size: a}"))
	e.Create("patcher", widget.Object("v1beta1", "patched", "{size: a}"))
	file := ship(e, widget.With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v1beta1", Unserved: true}))
	wantEqual(t, "count", finding(e, wantBlocked(e, "sync", file), report.VersionInUse, `"applier" (last write 20`, `"patcher"`).Count, 2)

	e.Apply("applier", widget.Object("v1", "applied", "{size: a}"))
	harness.AwaitNextSecond()
	e.Patch("patcher", widget.Resource("v1"), e.Namespace, "patched", "metadata: {labels: {moved: yes-it-has}}")
	finding(e, e.Source(done, "sync", file), report.BreakingChange, "v1beta1")
}

func TestUnverifiable(t *testing.T) {
	e := harness.New(t)
	syncCRDs(e, e.Widget().WithFields("size", "colour", "weight"))
	becomeBlind(e)
	wantNoFindings(e, syncCRDs(e, e.Widget().WithFields("size", "colour", "weight", "added")))

	file := ship(e, e.Widget().WithFields("size", "colour"))
	finding(e, wantBlocked(e, "sync", file), report.Unverifiable, fmt.Sprintf(`{apiGroups: [%q], resources: ["widgets"], verbs: ["list"]}`, e.Group))
	e.Source(done, "sync", file, "--allow", "Unverifiable")

	wantBlocked(e, "sync", ship(e, e.Widget().With(fixture.Version{Name: "v2"})), "--allow", "Unverifiable", "--migrate")

	grant(e, "list", fmt.Sprintf("{apiGroups: [%s], resources: [widgets], verbs: [list]}", e.Group))
	wantNoFindings(e, syncCRDs(e, e.Widget()))
}

func TestUnverifiableWhenNothingIsServed(t *testing.T) {
	e := harness.New(t)
	syncCRDs(e, e.Widget().With(fixture.Version{Name: "v1", Unserved: true}))
	narrower := e.Widget().With(fixture.Version{Name: "v1", Spec: fixture.Fields("other")})
	finding(e, wantBlocked(e, "sync", ship(e, narrower)), report.Unverifiable, "serves no version")
}

func TestConversionUnavailableForANewService(t *testing.T) {
	e := harness.New(t)
	both := e.Widget().With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v2"})
	syncCRDs(e, both)
	e.Create("user", both.Object("v1", "one", "{}"))
	both.Conversion = harness.WebhookAt("", nil)
	both.Conversion.Webhook.ClientConfig = &apiextensionsv1.WebhookClientConfig{Service: &apiextensionsv1.ServiceReference{Namespace: e.Namespace, Name: "converter"}}
	file := ship(e, both)
	// No Service leads to this address, so nothing is ever sent there.
	endpoints := func(ready bool) string {
		return fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: one, labels: {kubernetes.io/service-name: converter}},
      addressType: FQDN, endpoints: [{addresses: [converter.invalid], conditions: {ready: %t}}]}`, ready)
	}

	finding(e, wantBlocked(e, "sync", file), report.ConversionUnavailable, e.Namespace+"/converter")
	e.Apply("test", endpoints(false))
	finding(e, wantBlocked(e, "sync", file), report.ConversionUnavailable)
	e.Apply("test", endpoints(true))
	wantNoFindings(e, e.Source(done, "plan", file))

	unused := both
	unused.Kind = "Gadget"
	unused.Conversion.Webhook.ClientConfig.Service.Name = "absent"
	e.Create("helm", fixture.YAML(e.Kind("Gadget")))
	e.AwaitEstablished(unused.Name())
	finding(e, e.Source(done, "sync", e.WriteFile("unused.yaml", fixture.YAML(unused)), "--adopt"), report.ConversionFailing, e.Namespace+"/absent does not exist")
	e.Create("helm", "{apiVersion: v1, kind: Service, metadata: {name: absent}, spec: {ports: [{port: 443}]}}")

	unused.Conversion.Webhook.ClientConfig.Service.Name = "renamed"
	wantNoFindings(e, e.Source(done, "plan", e.WriteFile("unused.yaml", fixture.YAML(unused))))
	unused.Conversion.Webhook.ClientConfig.Service.Namespace = "default"
	finding(e, e.Source(done, "plan", e.WriteFile("unused.yaml", fixture.YAML(unused))), report.BreakingChange, "default/renamed", "-n "+e.Namespace)
}
