package crschema

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/crdsync/crdsync/test/fixture"
)

// Each object breaks a constraint that both schemas have, which shows whether that is evaluated again.
func TestOnlyWhatChangedIsEvaluated(t *testing.T) {
	const (
		rule = "x-kubernetes-validations: [{rule: 'has(self.a)'}], "
		list = "l: {type: array, items: {type: string}"
	)
	for name, tc := range map[string]struct {
		constraint, before, after string
		evaluated                 bool
	}{
		"a rule beside a new field":            {rule, "", "b: {type: string}", false},
		"a rule beside a nested new default":   {rule, "", "b: {type: object, properties: {c: {type: string, default: x}}}", false},
		"a rule beside a spelt-out list type":  {rule, list + "}", list + ", x-kubernetes-list-type: atomic}", false},
		"a rule above a new default":           {rule, "", "b: {type: string, default: x}", true},
		"a rule above a removed field":         {rule, "b: {type: string}", "", true},
		"a rule above another list type":       {rule, list + "}", list + ", x-kubernetes-list-type: set}", true},
		"a required field beside a new one":    {"required: [a], ", "", "b: {type: string}", false},
		"a required field above a removed one": {"required: [a], ", "b: {type: string}", "", true},
	} {
		var set Set
		schema := func(field string) *Schema {
			spec := fmt.Sprintf("{type: object, %sproperties: {a: {type: string}, %s}}", tc.constraint, field)
			return set.Versions(fixture.CRD{}.With(fixture.Version{Name: "v1", Spec: spec}).Build())["v1"]
		}
		object := Object{"spec": Object{}}
		violations := NewValidator(schema(tc.after), schema(tc.before), serverAt(t, "v1.34.3")).Validate(t.Context(), object, object)
		if evaluated := len(violations) > 0; evaluated != tc.evaluated {
			t.Errorf("%s: want evaluated to be %t, got %v", name, tc.evaluated, violations)
		}
	}
}

func TestIdenticalVersionsAreOneSchema(t *testing.T) {
	var set Set
	schemas := set.Versions(fixture.CRD{}.With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v2"}, fixture.Version{Name: "v3", Spec: fixture.Fields("other")}).Build())
	if schemas["v1"] != schemas["v2"] || schemas["v1"] == schemas["v3"] {
		t.Errorf("got %v", schemas)
	}
}

func TestAViolationDisclosesNoKeyOfAMap(t *testing.T) {
	var set Set
	schema := set.Versions(fixture.CRD{}.WithFields(
		"m: {type: object, additionalProperties: {type: object, required: [r], x-kubernetes-validations: [{rule: 'has(self.r)'}], " +
			"properties: {r: {type: string}, l: {type: array, x-kubernetes-list-type: set, items: {type: string}}}}}").Build())["v1"]
	var object Object
	if err := yaml.Unmarshal([]byte(`spec: {m: {"secret.key]": {l: [secret, secret]}}}`), &object); err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(NewValidator(schema, nil, serverAt(t, "v1.34.3")).Validate(t.Context(), object, object))
	const want = "[spec.m[*].r (Required value) spec.m[*] (Duplicate value): must be unique in its list spec.m[*] (CEL rule): has(self.r)]"
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
