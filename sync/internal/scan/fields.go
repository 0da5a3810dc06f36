package scan

import (
	"math"
	"slices"
	"strings"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crdsync/crdsync/internal/crdspec"
)

type structural = structuralschema.Structural

// anyElement stands for a list index or a map key. A map's keys are the user's
// data, so they stay out of paths.
const anyElement = "[*]"

// step is one level of a path: a field, or else an element.
type step struct {
	key     string
	element bool
	// value is what an object holds there. Only eachMissing sets it.
	value any
}

type path []step

func (p path) String() string {
	var text string
	for _, s := range p {
		if s.element {
			text += anyElement
		} else {
			text = crdspec.FieldPath(text, s.key)
		}
	}
	return text
}

// in returns the schema at the path, or nil.
func (p path) in(schema *structural) *structural {
	for _, s := range p {
		if schema != nil && s.key == "" {
			schema = schema.Items
		} else {
			schema, _ = child(schema, s.key)
		}
	}
	return schema
}

// child returns the schema of a key, or nil, and the step that leads there.
func child(schema *structural, key string) (*structural, step) {
	if schema == nil {
		return nil, step{key: key}
	}
	if property, ok := schema.Properties[key]; ok {
		return &property, step{key: key}
	}
	if schema.AdditionalProperties != nil {
		return schema.AdditionalProperties.Structural, step{key: key, element: true}
	}
	return nil, step{key: key}
}

func items(schema *structural) *structural {
	if schema == nil {
		return nil
	}
	return schema.Items
}

// eachMissing calls found for each value of whole that part lacks. A null is no value.
func eachMissing(whole, part any, schema *structural, at path, found func(path)) {
	switch whole := whole.(type) {
	case map[string]any:
		partMap, _ := part.(map[string]any)
		for key, value := range whole {
			if value == nil || len(at) == 0 && crdspec.IsMetaField(key) {
				continue
			}
			valueSchema, next := child(schema, key)
			next.value = value
			if kept := partMap[key]; kept == nil {
				found(append(at, next))
			} else {
				eachMissing(value, kept, valueSchema, append(at, next), found)
			}
		}
	case []any:
		partList, _ := part.([]any)
		for i := range min(len(whole), len(partList)) {
			eachMissing(whole[i], partList[i], items(schema), append(at, step{element: true, value: whole[i]}), found)
		}
	}
}

// droppedFields returns the paths that pruning removed: those with a user's
// value, and those that held only a default.
func (c *comparison) droppedFields(object, pruned map[string]any, before *compiled) (lost, defaults []string) {
	eachMissing(object, pruned, before.structural, make(path, 0, 16), func(at path) {
		wasDefault := at.holdsDefault(before.structural) || slices.ContainsFunc(c.stored, func(s *versionSchema) bool {
			stored, _ := s.compile()
			return at.holdsDefault(stored.structural)
		})
		if wasDefault {
			defaults = append(defaults, at.String())
		} else {
			lost = append(lost, at.String())
		}
	})
	return lost, defaults
}

// holdsDefault reports whether the value is a default, or part of a parent that is one as a whole.
func (p path) holdsDefault(schema *structural) bool {
	for i, s := range p {
		if isDefault(s.value, p[:i+1].in(schema)) {
			return true
		}
	}
	return false
}

func isDefault(value any, schema *structural) bool {
	if schema == nil || schema.Default.Object == nil {
		return false
	}
	filled := runtime.DeepCopyJSONValue(schema.Default.Object)
	defaulting.Default(filled, schema)
	return equality.Semantic.DeepEqual(value, filled)
}

func addedFields(before, after map[string]any, schema *structural) []string {
	var added []string
	eachMissing(after, before, schema, make(path, 0, 16), func(at path) { added = append(added, at.String()) })
	return added
}

// wrongTypes returns the paths whose value has another type than the schema's.
// One such value makes every server-side apply to its object fail.
func wrongTypes(object map[string]any, schema *structural) []string {
	var paths []string
	var walk func(any, *structural, path)
	walk = func(value any, schema *structural, at path) {
		if schema == nil || value == nil {
			return
		}
		if !hasType(value, schema) {
			paths = append(paths, at.String())
			return
		}
		switch value := value.(type) {
		case map[string]any:
			for key, field := range value {
				fieldSchema, next := child(schema, key)
				walk(field, fieldSchema, append(at, next))
			}
		case []any:
			for _, item := range value {
				walk(item, schema.Items, append(at, step{element: true}))
			}
		}
	}
	walk(object, schema, make(path, 0, 16))
	return paths
}

func hasType(value any, schema *structural) bool {
	if schema.Type == "" && !schema.XIntOrString {
		return true
	}
	switch value := value.(type) {
	case map[string]any:
		return schema.Type == "object"
	case []any:
		return schema.Type == "array"
	case bool:
		return schema.Type == "boolean"
	case string:
		return schema.Type == "string" || schema.XIntOrString
	case float64:
		if value != math.Trunc(value) {
			return schema.Type == "number"
		}
	}
	return schema.Type == "integer" || schema.Type == "number" || schema.XIntOrString
}

// schemaPath rewrites the path of a validation error without indexes and map
// keys. A key may hold dots, so the path ends at the first map.
func schemaPath(field string, schema *structural) string {
	var at path
	for rest := field; rest != "" && schema != nil; rest = strings.TrimPrefix(rest, ".") {
		if schema.AdditionalProperties != nil {
			at = append(at, step{element: true})
			break
		}
		if strings.HasPrefix(rest, "[") {
			_, rest, _ = strings.Cut(rest, "]")
			schema, at = schema.Items, append(at, step{element: true})
			continue
		}
		end := strings.IndexAny(rest+".", ".[")
		name := rest[:end]
		if name == "<nil>" {
			break
		}
		schema, _ = child(schema, name)
		at, rest = append(at, step{key: name}), rest[end:]
	}
	if len(at) == 0 {
		return "the object"
	}
	return at.String()
}

func underStatus(path string) bool {
	return path == "status" || strings.HasPrefix(path, "status.") || strings.HasPrefix(path, "status[")
}
