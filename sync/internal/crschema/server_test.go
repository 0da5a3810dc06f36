package crschema

import (
	"reflect"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/crdsync/crdsync/test/fixture"
)

func serverAt(t *testing.T, release string) Server {
	t.Helper()
	server, err := NewServer(&version.Info{GitVersion: release})
	if err != nil {
		t.Fatal(err)
	}
	return server
}

// A field that a library upgrade brings is unknown to older servers, and UnknownField has to learn of it.
func TestTheAPIHasNoFieldThatUnknownFieldWasNotWrittenFor(t *testing.T) {
	for kind, fields := range map[reflect.Type]int{
		reflect.TypeFor[apiextensionsv1.CustomResourceDefinitionSpec]():    6,
		reflect.TypeFor[apiextensionsv1.CustomResourceDefinitionVersion](): 9,
		reflect.TypeFor[apiextensionsv1.CustomResourceColumnDefinition]():  6,
		reflect.TypeFor[apiextensionsv1.JSONSchemaProps]():                 44,
		reflect.TypeFor[apiextensionsv1.ValidationRule]():                  6,
	} {
		if kind.NumField() != fields {
			t.Errorf("%s has %d fields, and had %d", kind, kind.NumField(), fields)
		}
	}
}

func TestAFormatCountsFromTheReleaseThatChecksIt(t *testing.T) {
	for name, tc := range map[string]struct {
		schema          string
		value           any
		ignores, checks string
	}{
		"int32":          {"type: integer, format: int32", int64(1 << 40), "v1.35.2", "v1.36.0-gke.1"},
		"k8s-short-name": {"type: string, format: k8s-short-name", "Not_A_Name", "v1.34.3+k3s1", "v1.35.0"},
	} {
		var set Set
		schema := set.Versions(fixture.CRD{}.WithFields("f: {" + tc.schema + "}").Build())["v1"]
		object := Object{"spec": Object{"f": tc.value}}
		for release, onlyLater := range map[string]bool{tc.ignores: true, tc.checks: false} {
			violations := NewValidator(schema, nil, serverAt(t, release)).Validate(t.Context(), object, object)
			if len(violations) != 1 || violations[0].Path != "spec.f" || violations[0].OnNewerServers != onlyLater {
				t.Errorf("%s on %s: got %+v", name, release, violations)
			}
		}
	}
}
