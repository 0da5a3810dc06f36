package scan

import (
	"cmp"
	"slices"
	"testing"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/crschema"
	"github.com/crdsync/crdsync/test/fixture"
)

// objectCase is a change, one object, and all that the change does to that object.
type objectCase struct {
	live, next *crdspec.CRD
	object     string
	managers   []string
	rewrites   bool
	// server defaults to v1.34.3.
	server string
	want   []string
}

func inspectAll(t *testing.T, cases map[string]objectCase) {
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			var set crschema.Set
			result := &Result{}
			change := Change{Live: tc.live, Next: tc.next, Rewrites: tc.rewrites, Server: release(cmp.Or(tc.server, "v1.34.3"))}
			for _, v := range viewsOf(change, &set) {
				if listed := v.schema.Read(object("a", tc.object, tc.managers...)); v.affected {
					result.add("a", must(v.inspect(t.Context(), listed, managedEntriesOf(listed))).notes)
				}
			}
			if got := effects(result); !slices.Equal(got, tc.want) {
				t.Errorf("\n got %q\nwant %q", got, tc.want)
			}
		})
	}
}

func TestDroppedValues(t *testing.T) {
	const (
		red       = "spec: {size: a, colour: red}"
		untracked = `Untracked spec.colour in v1 must also fit v1beta1, in which "operator" owns fields`
	)
	withStatus := func(fields ...string) fixture.Version {
		return fixture.Version{Name: "v1", Status: fixture.Fields(fields...)}
	}
	mapOf := func(fields ...string) fixture.Version {
		return v1("m: {type: object, additionalProperties: " + fixture.Fields(fields...) + "}")
	}
	inspectAll(t, map[string]objectCase{
		"a removed field holds a value": {live: crd(v1("size", "colour")), next: crd(v1("size")), object: red, want: []string{"Dropped spec.colour"}},
		"a removed field is not set":    {live: crd(v1("size", "colour")), next: crd(v1("size")), object: "spec: {size: a}"},
		"a removed field holds null":    {live: crd(v1("size", "colour: {type: string, nullable: true}")), next: crd(v1("size")), object: "spec: {colour: null}"},
		"a removed field holds its default": {
			live: crd(v1("size", "colour: {type: string, default: red}")), next: crd(v1("size")), object: red, want: []string{"Expendable spec.colour"},
		},
		"a removed field holds another value than its default": {
			live: crd(v1("size", "colour: {type: string, default: blue}")), next: crd(v1("size")), object: red, want: []string{"Dropped spec.colour"},
		},
		"a field of the status subresource is removed": {
			live: crd(withStatus("phase", "ready")), next: crd(withStatus("ready")), object: "status: {phase: Up}", want: []string{"Expendable status.phase"},
		},
		"a field is removed from a status that users write": {
			live:   crd(fixture.Version{Name: "v1", Root: []string{"status: " + fixture.Fields("phase", "ready")}}),
			next:   crd(fixture.Version{Name: "v1", Root: []string{"status: " + fixture.Fields("ready")}}),
			object: "status: {phase: Up}", want: []string{"Dropped status.phase"},
		},
		"a field under a map's key is removed, and the key is not disclosed": {
			live: crd(mapOf("a", "b")), next: crd(mapOf("a")), object: "spec: {m: {secret: {b: x}}}", want: []string{"Dropped spec.m[*].b"},
		},
		"unknown fields are no longer preserved": {
			live: crd(withSpec("x-kubernetes-preserve-unknown-fields: true", v1("size"))), next: crd(v1("size")), object: red, want: []string{"Dropped spec.colour"},
		},
		"a removed field is preserved as an unknown one": {
			live: crd(v1("size", "colour")), next: crd(withSpec("x-kubernetes-preserve-unknown-fields: true", v1("size"))), object: red,
		},
		"a new preferred version lacks the field": {
			live: crd(v1("size", "colour")), next: crd(v1("size", "colour"), v2("size")), object: red, want: []string{"Dropped spec.colour"},
		},
		"a new version that is not preferred lacks the field": {
			live: crd(v1("size", "colour")), next: crd(v1("size", "colour"), beta("size")), object: red, want: []string{"HiddenElsewhere spec.colour in v1beta1"},
		},
		"a new storage version lacks the field": {
			live: crd(v1("size", "colour")), next: crd(beta("size"), v1("size", "colour")), object: red, want: []string{"Dropped spec.colour"},
		},
		"an old version loses the field, and a manager writes through it": {
			live: crd(v1("size", "colour"), beta("size", "colour")), next: crd(v1("size", "colour"), beta("size")), object: red,
			managers: []string{updates("operator", "v1beta1", 0, "")}, want: []string{"Dropped spec.colour", untracked},
		},
		"an old version loses the field, and its manager has moved on": {
			live: crd(v1("size", "colour"), beta("size", "colour")), next: crd(v1("size", "colour"), beta("size")), object: red,
			managers: []string{updates("operator", "v1beta1", 0, ""), updates("operator", "v1", 1, "")}, want: []string{"HiddenElsewhere spec.colour in v1beta1", untracked},
		},
		"the only version that shows the field is no longer served": {
			live: crd(beta("size", "colour"), v1("size")), next: crd(unserved(beta("size", "colour")), v1("size")), object: red, want: []string{"Dropped spec.colour"},
		},
		"a migration rewrites a value that today's storage version drops as well": {
			live: storedIn(crd(v1("size"), beta("size", "colour")), "v1beta1", "v1"), next: crd(v1("size"), beta("size", "colour")), object: red,
			rewrites: true, want: []string{"Dropped spec.colour"},
		},
		"without a migration, that value is not crdsync's to lose": {
			live: storedIn(crd(v1("size"), beta("size", "colour")), "v1beta1", "v1"), next: crd(v1(), beta("size", "colour")), object: "spec: {colour: red}",
		},
		"behind a webhook, a new preferred version may name the field otherwise": {
			live: crd(v1("size", "colour")), next: withWebhook(crd(v1("size", "colour"), v2("size", "color"))), object: red,
		},
		"behind a webhook, a version still loses its own field": {
			live: withWebhook(crd(v1("size", "colour"), v2("color"))), next: withWebhook(crd(v1("size"), v2("color"))), object: red, want: []string{"Dropped spec.colour"},
		},
		"the webhook goes, and a manager writes a field that the storage version lacks": {
			live: withWebhook(crd(v1("size", "color"), beta("size", "colour"))), next: crd(v1("size", "color"), beta("size", "colour")), object: red,
			managers: []string{updates("operator", "v1beta1", 0, "")}, want: []string{"Dropped spec.colour"},
		},
		"the webhook goes, and every manager writes the storage version": {
			live: withWebhook(crd(v1("size", "color"), beta("size", "colour"))), next: crd(v1("size", "color"), beta("size", "colour")), object: red,
			managers: []string{updates("operator", "v1", 0, "")},
		},
	})
}

func TestInvalidObjects(t *testing.T) {
	const (
		onlyA     = "size: {type: string, enum: [a]}"
		short     = "name: {type: string, maxLength: 2}"
		immutable = "size: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}"
		notA      = `spec.size (Unsupported value): must be one of "a"`
		int32Rule = "spec.n (Invalid value): must have the format int32"
	)
	inspectAll(t, map[string]objectCase{
		"an enum loses a value that is in use": {live: crd(v1("size")), next: crd(v1(onlyA)), object: "spec: {size: b}", want: []string{"Invalid " + notA}},
		"an enum keeps the value in use":       {live: crd(v1("size")), next: crd(v1(onlyA)), object: "spec: {size: a}"},
		"a missing field becomes required": {
			live: crd(v1("size")), next: crd(withSpec("required: [size]", v1("size"))), object: "spec: {}", want: []string{"Invalid spec.size (Required value)"},
		},
		"a missing field becomes required, with a default": {
			live: crd(v1("size")), next: crd(withSpec("required: [size]", v1("size: {type: string, default: a}"))), object: "spec: {}", want: []string{"Defaulted spec.size"},
		},
		"a string becomes an integer": {
			live: crd(v1("size")), next: crd(v1("size: {type: integer}")), object: "spec: {size: a}",
			want: []string{"Invalid spec.size (Invalid value): must be of type integer", "Mistyped spec.size"},
		},
		"a string becomes an integer or a string": {live: crd(v1("size")), next: crd(v1("size: {x-kubernetes-int-or-string: true}")), object: "spec: {size: a}"},
		"only a version that nobody writes refuses the value": {
			live: crd(v1("size"), beta("size")), next: crd(v1("size"), beta(onlyA)), object: "spec: {size: b}", want: []string{"InvalidElsewhere " + notA + ", in v1beta1"},
		},
		"a version that a manager writes refuses the value": {
			live: crd(v1("size"), beta("size")), next: crd(v1("size"), beta(onlyA)), object: "spec: {size: b}",
			managers: []string{updates("operator", "v1beta1", 0, "")}, want: []string{"Invalid " + notA},
		},
		"an invalid object breaks a further rule": {
			live: crd(v1("size", short)), next: crd(v1(onlyA, short)), object: "spec: {size: b, name: long}", want: []string{"InvalidAgain " + notA},
		},
		"an invalid object breaks only the rule that it broke before": {
			live: crd(v1("size", "colour", short)), next: crd(v1("size", short)), object: "spec: {name: long}",
		},
		"an invalid object could no longer be applied to": {
			live: crd(v1("size", short)), next: crd(v1("size: {type: integer}", short)), object: "spec: {size: a, name: long}",
			want: []string{"Invalid spec.size (Invalid value): must be of type integer", "Mistyped spec.size"},
		},
		"this server ignores the format that a value breaks": {
			live: crd(v1("'n': {type: integer}")), next: crd(v1("'n': {type: integer, format: int32}")), object: "spec: {'n': 4294967295}",
			want: []string{"InvalidLater " + int32Rule},
		},
		"this server checks the format that a value breaks": {
			live: crd(v1("'n': {type: integer}")), next: crd(v1("'n': {type: integer, format: int32}")), object: "spec: {'n': 4294967295}",
			server: "v1.36.0", want: []string{"Invalid " + int32Rule},
		},
		"a field that is set becomes immutable": {
			live: crd(v1("size")), next: crd(v1(immutable)), object: "spec: {size: a}", want: []string{"Restricted spec.size (CEL rule): self == oldSelf"},
		},
		"a field that is not set becomes immutable": {live: crd(v1("size")), next: crd(v1(immutable)), object: "spec: {}"},
	})
}

func TestDefaults(t *testing.T) {
	const (
		retain    = "policy: {type: string, default: Retain}"
		remove    = "policy: {type: string, default: Delete}"
		immutable = "x-kubernetes-validations: [{rule: self == oldSelf}]"
	)
	older, newer := []string{updates("kubectl", "v1beta1", -60, "")}, []string{updates("kubectl", "v1", 60, "")}
	inspectAll(t, map[string]objectCase{
		"a new default fills an empty field": {live: crd(v1("policy")), next: crd(v1(retain)), object: "spec: {}", want: []string{"Defaulted spec.policy"}},
		"a new default meets a value":        {live: crd(v1("policy")), next: crd(v1(retain)), object: "spec: {policy: Delete}"},
		"a default changes under an object that is older than it": {
			live: crd(v1(retain)), next: crd(v1(remove)), object: "spec: {}", managers: older, want: []string{"Redefaulted spec.policy"},
		},
		"a default changes under an object that was written with it": {live: crd(v1(retain)), next: crd(v1(remove)), object: "spec: {}", managers: newer},
		"a default changes under an object that was written while the servers switched": {
			live: crd(v1(retain)), next: crd(v1(remove)), object: "spec: {}", managers: []string{updates("kubectl", "v1", 2, "")}, want: []string{"Redefaulted spec.policy"},
		},
		"a default changes under a value that a manager applied": {
			live: crd(v1(retain)), next: crd(v1(remove)), object: "spec: {policy: Retain}", managers: []string{applies("flux", "v1", -60, `"f:policy": {}`)},
		},
		"a default goes, and the field becomes required": {
			live: crd(v1(retain)), next: crd(withSpec("required: [policy]", v1("policy"))), object: "spec: {}", managers: older,
			want: []string{"Invalid spec.policy (Required value)", "Redefaulted spec.policy"},
		},
		"a new storage version adds a default to an immutable spec": {
			live: crd(withSpec(immutable, v1("size"))), next: crd(withSpec(immutable, v2("size", retain)), withSpec(immutable, v1("size"))), object: "spec: {size: a}",
			want: []string{"Defaulted spec.policy", "Invalid spec (CEL rule): self == oldSelf"},
		},
		"the stored version itself adds a default to an immutable spec": {
			live: crd(withSpec(immutable, v1("size"))), next: crd(withSpec(immutable, v1("size", retain))), object: "spec: {size: a}",
			want: []string{"Defaulted spec.policy"},
		},
	})
}

func TestListsAndMapsThatMergeInAnotherWay(t *testing.T) {
	const (
		granular = "m: {type: object, additionalProperties: {type: string}}"
		atomic   = "m: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}"
		list     = "l: {type: array, items: {type: object, required: [name], properties: {name: {type: string}}}"
		keyed    = list + ", x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name]}"
		twoKeys  = "spec: {m: {a: x, b: x}}"
		twoItems = "spec: {l: [{name: a}, {name: b}]}"
		keyA     = `"f:m": {"f:a": {}}`
		keyB     = `"f:m": {"f:b": {}}`
	)
	item := func(name string) string { return `"f:l": {'k:{"name":"` + name + `"}': {".": {}, "f:name": {}}}` }
	inspectAll(t, map[string]objectCase{
		"a map that two managers apply becomes atomic": {
			live: crd(v1(granular)), next: crd(v1(atomic)), object: twoKeys, managers: []string{applies("flux", "v1", 0, keyA), applies("argo", "v1", 0, keyB)},
			want: []string{`Overwritten spec.m (an apply by "argo" erases what "flux" set)`, `Overwritten spec.m (an apply by "flux" erases what "argo" set)`},
		},
		"a map that one manager applies becomes atomic": {
			live: crd(v1(granular)), next: crd(v1(atomic)), object: twoKeys, managers: []string{applies("flux", "v1", 0, `"f:m": {"f:a": {}, "f:b": {}}`)},
		},
		"a map with a key that nobody owns becomes atomic": {
			live: crd(v1(granular)), next: crd(v1(atomic)), object: twoKeys, managers: []string{applies("flux", "v1", 0, keyA)},
			want: []string{`Overwritten spec.m (an apply by "flux" erases what no manager owns)`},
		},
		"a map that two managers only update becomes atomic": {
			live: crd(v1(granular)), next: crd(v1(atomic)), object: twoKeys, managers: []string{updates("a", "v1", 0, keyA), updates("b", "v1", 0, keyB)},
			want: []string{"Reowned spec.m"},
		},
		"a keyed list that an applier shares becomes atomic": {
			live: crd(v1(keyed)), next: crd(v1(list + "}")), object: twoItems, managers: []string{applies("flux", "v1", 0, item("a")), updates("operator", "v1", 0, item("b"))},
			want: []string{`Overwritten spec.l (an apply by "flux" erases what "operator" set)`, "Reowned spec.l"},
		},
		"an atomic list gets keys": {
			live: crd(v1(list + "}")), next: crd(v1(keyed)), object: twoItems, managers: []string{applies("flux", "v1", 0, `"f:l": {}`)}, want: []string{"Reowned spec.l"},
		},
		"an entry that does not parse owns nothing": {
			live: crd(v1(granular)), next: crd(v1(atomic)), object: twoKeys, managers: []string{applies("flux", "v1", 0, `"f:m": {"f:a": 1}`)},
		},
	})
}

// The server converts each write to the version of every managedFields entry, and does not prune it on the way.
func TestManagersInSeveralVersions(t *testing.T) {
	const mustFit = `must also fit v1beta1, in which "operator" owns fields`
	live, next := crd(v1("size"), beta("size")), crd(v1("size", "policy: {type: string, default: Retain}"), beta("size"))
	inspectAll(t, map[string]objectCase{
		"a new default is a field that another manager's version lacks": {
			live: live, next: next, object: "spec: {size: a}", managers: []string{applies("flux", "v1", 0, `"f:size": {}`), updates("operator", "v1beta1", 0, "")},
			want: []string{"Defaulted spec.policy", "Invalid spec.policy (server-side apply): " + mustFit, "Untracked spec.policy in v1 " + mustFit},
		},
		"with no manager that applies, only managedFields are at risk": {
			live: live, next: next, object: "spec: {size: a}", managers: []string{updates("operator", "v1beta1", 0, "")},
			want: []string{"Defaulted spec.policy", "Untracked spec.policy in v1 " + mustFit},
		},
		"all managers use the version that has the field": {
			live: live, next: next, object: "spec: {size: a}", managers: []string{applies("flux", "v1", 0, `"f:size": {}`), updates("operator", "v1", 0, "")},
			want: []string{"Defaulted spec.policy"},
		},
		"the other manager's version is removed, so its entry moves": {
			live: live, next: crd(v1("size", "policy: {type: string, default: Retain}")), object: "spec: {size: a}",
			managers: []string{applies("flux", "v1", 0, `"f:size": {}`), applies("operator", "v1beta1", 0, "")}, want: []string{"Defaulted spec.policy"},
		},
	})
}

// The API does not say which of the stored versions an object is in.
func TestSeveralStoredVersions(t *testing.T) {
	live := storedIn(crd(v1("size", "colour", "shape"), beta("size", "colour")), "v1beta1", "v1")
	next := crd(v1("size", "colour", "shape"), beta("size"))
	inspectAll(t, map[string]objectCase{
		"an old object may be in the version that loses the field": {
			live: live, next: next, object: "spec: {colour: red}", managers: []string{updates("kubectl", "v1", -60, "")}, want: []string{"Dropped spec.colour"},
		},
		"an object that was written since is in the storage version": {
			live: live, next: next, object: "spec: {colour: red}", managers: []string{updates("kubectl", "v1", 60, "")}, want: []string{"HiddenElsewhere spec.colour in v1beta1"},
		},
		"an object with a field that the old version lacks cannot be in it": {
			live: live, next: next, object: "spec: {colour: red, shape: round}", want: []string{"HiddenElsewhere spec.colour in v1beta1"},
		},
	})
}
