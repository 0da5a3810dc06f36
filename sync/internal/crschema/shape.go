package crschema

import (
	"math"
	"reflect"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

// Shape is one node of a schema. A nil *Shape stands for a value that the schema does not describe.
type Shape struct {
	*apiextensions.JSONSchemaProps
	fields map[string]*Shape
	// elements are the items of a list, or the values of a map.
	elements *Shape
}

func newShape(props *apiextensions.JSONSchemaProps) *Shape {
	if props == nil {
		return nil
	}
	s := &Shape{JSONSchemaProps: props, fields: make(map[string]*Shape, len(props.Properties))}
	for name, field := range props.Properties {
		s.fields[name] = newShape(&field)
	}
	if props.Items != nil {
		s.elements = newShape(props.Items.Schema)
	} else if props.AdditionalProperties != nil {
		s.elements = newShape(props.AdditionalProperties.Schema)
	}
	return s
}

// key returns the shape of an object's key, and whether that is the key of a map.
func (s *Shape) key(name string) (_ *Shape, inMap bool) {
	switch {
	case s == nil:
		return nil, false
	case s.fields[name] != nil || s.AdditionalProperties == nil:
		return s.fields[name], false
	}
	return s.elements, true
}

func (s *Shape) items() *Shape {
	if s == nil || s.Items == nil {
		return nil
	}
	return s.elements
}

// IsDefault reports whether a value is the one that the server fills in here.
func (s *Shape) IsDefault(value any) bool {
	if s == nil || s.Default == nil {
		return false
	}
	filled := any(*s.Default)
	if _, isMap := filled.(map[string]any); isMap || s.Items != nil {
		structural, err := structuralschema.NewStructural(s.JSONSchemaProps)
		if err != nil {
			return false
		}
		filled = runtime.DeepCopyJSONValue(filled)
		defaulting.Default(filled, structural)
	}
	return equality.Semantic.DeepEqual(value, filled)
}

// SameDefault reports whether both fill in the same value, or neither fills in any.
func (s *Shape) SameDefault(other *Shape) bool {
	of := func(s *Shape) *apiextensions.JSON {
		if s == nil {
			return nil
		}
		return s.Default
	}
	return reflect.DeepEqual(of(s), of(other))
}

// IsAtomic reports whether server-side apply replaces a list or a map as a
// whole. Otherwise each of its parts has an owner of its own.
func (s *Shape) IsAtomic(value any) bool {
	switch value.(type) {
	case map[string]any:
		return s != nil && ptr.Deref(s.XMapType, "") == "atomic"
	case []any:
		return s == nil || ptr.Deref(s.XListType, "atomic") == "atomic"
	}
	return true
}

// MergesLike reports whether server-side apply tells a value's parts apart in the same way under both.
func (s *Shape) MergesLike(other *Shape, value any) bool {
	if s.IsAtomic(value) || other.IsAtomic(value) {
		return s.IsAtomic(value) == other.IsAtomic(value)
	}
	_, isList := value.([]any)
	return !isList || slices.Equal(slices.Sorted(slices.Values(s.XListMapKeys)), slices.Sorted(slices.Values(other.XListMapKeys)))
}

// Accepts reports whether a value has this node's type. A null has every type.
func (s *Shape) Accepts(value any) bool {
	if s == nil || s.Type == "" && !s.XIntOrString {
		return true
	}
	switch value := value.(type) {
	case nil:
		return true
	case map[string]any:
		return s.Type == "object"
	case []any:
		return s.Type == "array"
	case bool:
		return s.Type == "boolean"
	case string:
		return s.Type == "string" || s.XIntOrString
	case float64:
		if value != math.Trunc(value) {
			return s.Type == "number"
		}
	}
	return s.Type == "integer" || s.Type == "number" || s.XIntOrString
}
