package migrate

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/crdsync/crdsync/sync/internal/crschema"
	"github.com/crdsync/crdsync/test/fixture"
)

// containersOf returns each way in which a schema can hold the given ones.
func containersOf(inner ...string) (schemas []string) {
	for _, schema := range inner {
		for _, container := range []string{
			"{type: object, properties: {a: %s}}",
			"{type: object, properties: {b: %s}}",
			"{type: object, properties: {a: %s}, x-kubernetes-preserve-unknown-fields: true}",
			"{type: object, additionalProperties: %s}",
			"{type: object, properties: {list: {type: array, items: %s}}}",
		} {
			schemas = append(schemas, fmt.Sprintf(container, schema))
		}
	}
	return schemas
}

func TestABridgeKeepsWhatEitherVersionKeeps(t *testing.T) {
	leaves := []string{
		fixture.Fields("a: {type: object}"), "{type: object}", "{type: object, additionalProperties: true}",
		"{type: object, x-kubernetes-preserve-unknown-fields: true}", "{x-kubernetes-preserve-unknown-fields: true}",
	}
	schemas := slices.Concat(leaves, containersOf(leaves...))
	var object crschema.Object
	const part = `{a: {a: {}, b: {}}, b: {a: {}}}`
	if err := yaml.Unmarshal(fmt.Appendf(nil, "spec: {a: %s, b: %[1]s, list: [%[1]s]}", part), &object); err != nil {
		t.Fatal(err)
	}
	for _, was := range schemas {
		for _, is := range schemas {
			live := fixture.CRD{Kind: "Widget"}.With(fixture.Version{Name: "v1", Spec: was}).Build()
			next := fixture.CRD{Kind: "Widget"}.With(fixture.Version{Name: "v2", Spec: is}).Build()
			var set crschema.Set
			bridge := set.Versions(Route{}.Bridge(live, next))["v2"]
			if err := bridge.Err(); err != nil {
				t.Fatalf("from %s to %s: %v", was, is, err)
			}
			for _, side := range []*crschema.Schema{set.Versions(live)["v1"], set.Versions(next)["v2"]} {
				written := side.Pruned(object)
				// A value of another type than the next version's stops the migration.
				if len(bridge.Root(written).Mistyped()) > 0 || len(side.Root(written).Mistyped()) > 0 {
					continue
				}
				side.Root(written).EachMissing(bridge.Pruned(written), func(lost *crschema.Node) {
					t.Errorf("from %s to %s, the bridge drops %s", was, is, lost.Path())
				})
			}
		}
	}
}
