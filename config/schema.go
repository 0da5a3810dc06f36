package config

import (
	"encoding/json"
	"reflect"
	"time"

	"github.com/crdsync/crdsync/report"
)

// jsonSchema is the part of JSON Schema that the config needs.
type jsonSchema struct {
	Schema               string                 `json:"$schema,omitempty"`
	Title                string                 `json:"title,omitempty"`
	Description          string                 `json:"description,omitempty"`
	Type                 []string               `json:"type,omitempty"`
	Enum                 []string               `json:"enum,omitempty"`
	Const                *bool                  `json:"const,omitempty"`
	Pattern              string                 `json:"pattern,omitempty"`
	Properties           map[string]*jsonSchema `json:"properties,omitempty"`
	AdditionalProperties *bool                  `json:"additionalProperties,omitempty"`
	Required             []string               `json:"required,omitempty"`
	Items                *jsonSchema            `json:"items,omitempty"`
	AnyOf                []*jsonSchema          `json:"anyOf,omitempty"`
	OneOf                []*jsonSchema          `json:"oneOf,omitempty"`
}

var (
	locatorKeys  = []string{"git", "oci", "helm", "http", "local", "follow"}
	requiredKeys = map[reflect.Type][]string{
		reflect.TypeFor[document](): {"sources"},
		reflect.TypeFor[Source]():   {"name"},
		reflect.TypeFor[Git]():      {"url"},
		reflect.TypeFor[OCI]():      {"url"},
		reflect.TypeFor[Helm]():     {"url", "chart"},
		reflect.TypeFor[HTTP]():     {"url"},
		reflect.TypeFor[Local]():    {"path"},
		reflect.TypeFor[Patch]():    {"patch"},
		reflect.TypeFor[Allow]():    {"code"},
	}
)

// JSONSchema returns the schema of the config file, for editors. It describes
// the usual spelling; Parse accepts a little more, and checks much more.
func JSONSchema() ([]byte, error) {
	root := schemaOf(reflect.TypeFor[document]())
	root.Schema, root.Title = "http://json-schema.org/draft-07/schema#", "crdsync config"

	defaults, source := root.Properties["defaults"], root.Properties["sources"].Items
	defaults.Required = nil
	delete(defaults.Properties, "name")
	for _, key := range locatorKeys {
		delete(defaults.Properties, key)
		source.OneOf = append(source.OneOf, &jsonSchema{Required: []string{key}})
	}
	data, err := json.MarshalIndent(root, "", "  ")
	return append(data, '\n'), err
}

func schemaOf(t reflect.Type) *jsonSchema {
	switch t {
	case reflect.TypeFor[time.Duration]():
		return &jsonSchema{Type: []string{"string", "integer"}, Pattern: `^(0|([0-9.]+(ns|us|ms|s|m|h))+)$`}
	case reflect.TypeFor[Size]():
		return &jsonSchema{Type: []string{"string", "integer"}, Pattern: `^[0-9.]+ ?([kKMGT]i?)?B?$`}
	case reflect.TypeFor[report.Code]():
		return &jsonSchema{Enum: allowableCodes()}
	case reflect.TypeFor[Mode]():
		return &jsonSchema{Enum: []string{string(Deny), string(Warn)}}
	case reflect.TypeFor[Backup]():
		// To YAML 1.1, an unquoted off is a boolean.
		return &jsonSchema{AnyOf: []*jsonSchema{{Enum: []string{string(BackupAuto), string(BackupRequired), string(BackupOff)}}, {Const: new(bool)}}}
	case reflect.TypeFor[PathGlobs]():
		return schemaOf(reflect.TypeFor[[]string]())
	case reflect.TypeFor[Values]():
		return ofType("object")
	case reflect.TypeFor[Adopt]():
		return &jsonSchema{Type: []string{"boolean", "array"}, Items: ofType("string")}
	case reflect.TypeFor[Allow]():
		return &jsonSchema{AnyOf: []*jsonSchema{schemaOf(reflect.TypeFor[report.Code]()), schemaOfStruct(t)}}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.Struct:
		return schemaOfStruct(t)
	case reflect.Slice:
		return &jsonSchema{Type: []string{"array"}, Items: schemaOf(t.Elem())}
	case reflect.Bool:
		return ofType("boolean")
	case reflect.Int:
		return ofType("integer")
	default:
		return ofType("string")
	}
}

func schemaOfStruct(t reflect.Type) *jsonSchema {
	s := &jsonSchema{Type: []string{"object"}, Properties: map[string]*jsonSchema{}, AdditionalProperties: new(bool), Required: requiredKeys[t]}
	for _, field := range keysOf(t) {
		property := schemaOf(field.Type)
		if field.key == "version" || field.key == "ref" {
			property = ofType("string", "number") // To an editor, an unquoted 1.10 is a number.
		}
		property.Description = field.Tag.Get("doc")
		s.Properties[field.key] = property
	}
	return s
}

func ofType(types ...string) *jsonSchema {
	return &jsonSchema{Type: types}
}
