package crd

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// A shape is the JSON that one of the API's Go types accepts. Checking against
// it costs a small part of what decoding into those types does.
type shape struct {
	// scalar is String, Bool, Int32, Int64, Float64, or Interface for free data.
	scalar reflect.Kind
	fields map[string]*shape // of an object with fixed keys
	values *shape            // of an object with free keys
	items  *shape            // of a list
}

var specShape = sync.OnceValue(func() *shape {
	shapes := shapes{}
	schema := shapes.of(reflect.TypeFor[apiextensionsv1.JSONSchemaProps]())
	// The types that have a JSON form of their own are filled in once the schema is known.
	*shapes.of(reflect.TypeFor[apiextensionsv1.JSON]()) = shape{scalar: reflect.Interface}
	*shapes.of(reflect.TypeFor[[]byte]()) = shape{scalar: reflect.String}
	*shapes.of(reflect.TypeFor[apiextensionsv1.JSONSchemaPropsOrBool]()) = shape{fields: schema.fields, scalar: reflect.Bool}
	*shapes.of(reflect.TypeFor[apiextensionsv1.JSONSchemaPropsOrArray]()) = shape{fields: schema.fields, items: schema}
	*shapes.of(reflect.TypeFor[apiextensionsv1.JSONSchemaPropsOrStringArray]()) = shape{fields: schema.fields, items: textShape}
	return shapes.of(reflect.TypeFor[apiextensionsv1.CustomResourceDefinitionSpec]())
})

var textShape = &shape{scalar: reflect.String}

type shapes map[reflect.Type]*shape

func (known shapes) of(t reflect.Type) *shape {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if s, ok := known[t]; ok {
		return s
	}
	s := &shape{}
	known[t] = s
	switch t.Kind() {
	case reflect.Struct:
		s.fields = map[string]*shape{}
		for field := range t.Fields() {
			s.fields[jsonName(field)] = known.of(field.Type)
		}
	case reflect.Map:
		s.values = known.of(t.Elem())
	case reflect.Slice:
		s.items = known.of(t.Elem())
	default:
		s.scalar = t.Kind()
	}
	return s
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

func (s *shape) acceptsNumber(number json.Number) bool {
	var err error
	switch s.scalar {
	case reflect.Int32:
		_, err = strconv.ParseInt(string(number), 10, 32)
	case reflect.Int64:
		_, err = number.Int64()
	case reflect.Float64:
		_, err = number.Float64()
	default:
		return false
	}
	return err == nil
}

func (s *shape) String() string {
	var forms []string
	if s.fields != nil || s.values != nil {
		forms = append(forms, "an object")
	}
	if s.items != nil {
		forms = append(forms, "a list")
	}
	if form, ok := scalarForms[s.scalar]; ok {
		forms = append(forms, form)
	}
	return strings.Join(forms, " or ")
}

var scalarForms = map[reflect.Kind]string{
	reflect.String:  "text",
	reflect.Bool:    "a boolean",
	reflect.Int32:   "a 32-bit integer",
	reflect.Int64:   "a 64-bit integer",
	reflect.Float64: "a number",
}

// pruner removes nulls and unknown keys from a value, and checks its types.
type pruner struct {
	path    []step
	unknown []string
	// mistyped holds a message for each value of the wrong type.
	mistyped []string
}

// A step is a key, or an index if that is not negative.
type step struct {
	key   string
	index int
}

func (p *pruner) where() string {
	var path strings.Builder
	for i, step := range p.path {
		switch {
		case step.index >= 0:
			fmt.Fprintf(&path, "[%d]", step.index)
		case i > 0:
			path.WriteString("." + step.key)
		default:
			path.WriteString(step.key)
		}
	}
	return path.String()
}

func (p *pruner) prune(value any, s *shape) {
	if s.scalar == reflect.Interface {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		if p.expect(s.fields != nil || s.values != nil, "an object", s) {
			p.pruneObject(value, s)
		}
	case []any:
		if p.expect(s.items != nil, "a list", s) {
			for i, item := range value {
				p.path = append(p.path, step{index: i})
				p.prune(item, s.items)
				p.path = p.path[:len(p.path)-1]
			}
		}
	case string:
		p.expect(s.scalar == reflect.String, "text", s)
	case bool:
		p.expect(s.scalar == reflect.Bool, "a boolean", s)
	case json.Number:
		p.expect(s.acceptsNumber(value), "a number", s)
	default:
		p.expect(false, "null", s)
	}
}

func (p *pruner) pruneObject(fields map[string]any, s *shape) {
	for key, value := range fields {
		field := s.values
		if field == nil {
			field = s.fields[key]
		}
		p.path = append(p.path, step{key: key, index: -1})
		switch {
		case field == nil:
			p.unknown = append(p.unknown, p.where())
			delete(fields, key)
		case value != nil:
			p.prune(value, field)
		case s.values != nil && field.fields != nil:
			fields[key] = map[string]any{} // A property without a schema is still a property.
		default:
			delete(fields, key)
		}
		p.path = p.path[:len(p.path)-1]
	}
}

func (p *pruner) expect(ok bool, got string, want *shape) bool {
	if !ok {
		advice := ""
		if want.scalar == reflect.String && (got == "a boolean" || got == "a number") {
			advice = "; quote it"
		}
		p.mistyped = append(p.mistyped, fmt.Sprintf("%s is %s, but has to be %s%s", p.where(), got, want, advice))
	}
	return ok
}
