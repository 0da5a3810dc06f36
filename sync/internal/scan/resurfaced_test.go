package scan

import (
	"cmp"
	"slices"
	"testing"

	"github.com/crdsync/crdsync/internal/crdspec"
)

func TestResurfacingIsSoughtOnlyWhereAValueCanReturn(t *testing.T) {
	neverChanged := crd(v1("size"))
	neverChanged.Generation = 1
	for name, tc := range map[string]struct {
		live, next    *crdspec.CRD
		empty, sought bool
	}{
		"a stored version gains a field":          {live: crd(v1("size")), next: crd(v1("size", "timeout")), sought: true},
		"the kind has no objects":                 {live: crd(v1("size")), next: crd(v1("size", "timeout")), empty: true},
		"the CRD is new":                          {next: crd(v1("size", "timeout"))},
		"the CRD has never changed":               {live: neverChanged, next: crd(v1("size", "timeout"))},
		"no field comes":                          {live: crd(v1("size", "timeout")), next: crd(v1("size"))},
		"a version that stores nothing gains one": {live: crd(v1("size"), v2("size")), next: crd(v1("size"), v2("size", "timeout"))},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFeed(t, plain("a"))
			if tc.empty {
				f.setObjects()
			}
			if sought := PrepareResurfacing(t.Context(), f.client, tc.live, tc.next) != nil; sought != tc.sought {
				t.Errorf("got %t, want %t", sought, tc.sought)
			}
		})
	}
}

func TestResurfacedValues(t *testing.T) {
	const before, crdWritten, since = "9", "10", "11"
	mistyped := []string{"Resurfaced spec.timeout", "Unfit spec.timeout (Invalid value): must be of type integer"}
	for name, tc := range map[string]struct {
		live                         *crdspec.CRD
		field, spec, resourceVersion string
		want                         []string
	}{
		"an older object shows a value in the new field": {field: "timeout", spec: "timeout: 30s", resourceVersion: before, want: []string{"Resurfaced spec.timeout"}},
		"an older object shows none":                     {field: "timeout", spec: "size: a", resourceVersion: before},
		"an older object shows the new default":          {field: "timeout: {type: string, default: 30s}", spec: "timeout: 30s", resourceVersion: before},
		"an object that was written since has a value":   {field: "timeout", spec: "timeout: 30s", resourceVersion: since},
		"the value returns with the wrong type":          {field: "timeout: {type: integer}", spec: "timeout: 30s", resourceVersion: before, want: mistyped},
		"no write since could have set such a value":     {field: "timeout: {type: integer}", spec: "timeout: 30s", resourceVersion: since, want: mistyped},
		"another stored version showed the value all along": {
			live: storedIn(crd(v1("size"), beta("size", "timeout")), "v1beta1", "v1"), field: "timeout", spec: "timeout: 30s", resourceVersion: before,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFeed(t, withMetadata(object("a", "spec: {"+tc.spec+"}"), "resourceVersion", tc.resourceVersion))
			result := PrepareResurfacing(t.Context(), f.client, cmp.Or(tc.live, crd(v1("size"))), crd(v1("size", tc.field))).Run(t.Context(), crdWritten)
			if got := effects(result); result.Err != nil || !slices.Equal(got, tc.want) {
				t.Errorf("got %q and the error %v, want %q", got, result.Err, tc.want)
			}
		})
	}
}
