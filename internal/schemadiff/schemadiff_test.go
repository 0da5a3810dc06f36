package schemadiff

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/test/fixture"
)

func decoded(t *testing.T, crd fixture.CRD) *crdspec.CRD {
	t.Helper()
	crd.Kind, crd.Group = "Widget", "example.com"
	data, err := json.Marshal(crd.Build())
	if err != nil {
		t.Fatal(err)
	}
	result, err := crdspec.Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// brief writes each change as "VERSION TYPE PATH", with a ! if it is breaking.
func brief(changes []Change) string {
	var lines []string
	for _, c := range changes {
		line := strings.TrimSpace(fmt.Sprintf("%s %s %s", c.Version, c.Type, c.Path))
		if c.Breaking {
			line += "!"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, ", ")
}

func TestFieldChanges(t *testing.T) {
	const text, free = "type: string", "type: object, x-kubernetes-preserve-unknown-fields: true"
	for name, tc := range map[string]struct {
		before, after, want string
		looks               bool
	}{
		"a description":             {text, text + ", description: new", "", false},
		"a new field":               {"type: object", "type: object, properties: {a: {type: string}}", "v1 FieldAdded spec.f.a", false},
		"a new field with default":  {"type: object", "type: object, properties: {a: {type: string, default: x}}", "v1 FieldAdded spec.f.a", true},
		"a removed field":           {"type: object, properties: {a: {type: string}}", "type: object", "v1 FieldRemoved spec.f.a!", true},
		"another type":              {text, "type: integer", "v1 TypeChanged spec.f!", true},
		"a wider type":              {"type: integer", "type: number", "v1 TypeChanged spec.f", false},
		"int-or-string spelled out": {"x-kubernetes-int-or-string: true", "x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]", "", false},
		"a lower maximum":           {"type: integer, maximum: 5", "type: integer, maximum: 4", "v1 ConstraintTightened spec.f!", true},
		"a lower minimum":           {"type: integer, minimum: 5", "type: integer, minimum: 4", "v1 ConstraintLoosened spec.f", false},
		"a first length limit":      {text, text + ", maxLength: 9", "v1 ConstraintTightened spec.f!", true},
		"a longer enum":             {text + ", enum: [a]", text + ", enum: [b, a]", "v1 ConstraintLoosened spec.f", false},
		"another enum":              {text + ", enum: [a]", text + ", enum: [b]", "v1 ConstraintTightened spec.f!", true},
		"another pattern":           {text + ", pattern: a", text + ", pattern: b", "v1 ConstraintTightened spec.f!", true},
		"no more null":              {text + ", nullable: true", text, "v1 ConstraintTightened spec.f!", true},
		"a required field":          {free, free + ", required: [a]", "v1 RequiredAdded spec.f.a!", true},
		"a rule":                    {text, text + ", x-kubernetes-validations: [{rule: 'true'}]", "v1 RuleAdded spec.f!", true},
		"a rule's message":          {text + ", x-kubernetes-validations: [{rule: 'true'}]", text + ", x-kubernetes-validations: [{rule: 'true', message: m}]", "", false},
		"a default":                 {text, text + ", default: a", "v1 DefaultChanged spec.f!", true},
		"the same default":          {"type: number, default: 1.0", "type: number, default: 1", "", false},
		"a list type":               {"type: array, items: {type: string}", "type: array, items: {type: string}, x-kubernetes-list-type: set", "v1 ListTypeChanged spec.f!", true},
		"a list's items":            {"type: array, items: {type: string}", "type: array, items: {type: boolean}", "v1 TypeChanged spec.f[*]!", true},
		"a map's values":            {"type: object, additionalProperties: {type: string}", "type: object", "v1 FieldRemoved spec.f[*]!", true},
		"pruning begins":            {free, "type: object", "v1 UnknownFieldsPruned spec.f!", true},
		"a free-form key is typed":  {free, free + ", properties: {a: {type: string}}", "v1 ConstraintTightened spec.f.a!", true},
		"what is not understood":    {"type: integer", "type: integer, multipleOf: 2", "v1 Unclassified spec.f!", true},
	} {
		t.Run(name, func(t *testing.T) {
			changes := CRDs(decoded(t, fixture.CRD{}.WithFields("f: {"+tc.before+"}")), decoded(t, fixture.CRD{}.WithFields("f: {"+tc.after+"}")))
			if got, looks := brief(changes), AffectsObjects(changes); got != tc.want || looks != tc.looks {
				t.Errorf("got %q and looks=%t, want %q and looks=%t", got, looks, tc.want, tc.looks)
			}
		})
	}
}

func TestCRDChanges(t *testing.T) {
	v1, narrowV2 := fixture.Version{Name: "v1"}, fixture.Version{Name: "v2", Spec: fixture.Fields(), Storage: true}
	webhook := fixture.CRD{Conversion: &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter}}
	for want, after := range map[string]fixture.CRD{
		"ScopeChanged!":       {ClusterScoped: true},
		"NamesChanged":        {ShortNames: []string{"wd"}},
		"v1 VersionUnserved!": fixture.CRD{}.With(fixture.Version{Name: "v1", Unserved: true}),
		"v1 SubresourceChanged!, v1 FieldAdded status":                   fixture.CRD{}.With(fixture.Version{Name: "v1", Status: fixture.Fields()}),
		"v1 VersionRemoved!, v2 VersionAdded, v2 StorageChanged":         fixture.CRD{}.With(fixture.Version{Name: "v2"}),
		"v2 VersionAdded, v2 StorageChanged, v2 FieldRemoved spec.size!": fixture.CRD{}.With(v1, narrowV2),
		"ConversionChanged, v2 VersionAdded, v2 StorageChanged":          webhook.With(v1, narrowV2),
	} {
		if got := brief(CRDs(decoded(t, fixture.CRD{}), decoded(t, after))); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestDropsValues(t *testing.T) {
	const free = "type: object, x-kubernetes-preserve-unknown-fields: true"
	for name, tc := range map[string]struct {
		before, after string
		drops         bool
	}{
		"a removed field":              {"type: object, properties: {a: {type: string}}", "type: object", true},
		"unknown fields are pruned":    {free, "type: object", true},
		"a free-form field is named":   {free, free + ", properties: {a: {type: object}}", true},
		"a free-form object is a map":  {free, free + ", additionalProperties: {type: object}", true},
		"a new field":                  {"type: object", "type: object, properties: {a: {type: object}}", false},
		"an empty object is a map":     {"type: object", "type: object, additionalProperties: {type: object}", false},
		"a tighter constraint is kept": {"type: string", "type: string, maxLength: 1", false},
	} {
		with := func(schema string) *crdspec.CRD { return decoded(t, fixture.CRD{}.WithFields("f: {"+schema+"}")) }
		if drops := DropsValues(Versions(with(tc.before), "v1", with(tc.after), "v1")); drops != tc.drops {
			t.Errorf("%s: got %t, want %t", name, drops, tc.drops)
		}
	}
}
