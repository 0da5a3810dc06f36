package crschema

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"

	"github.com/crdsync/crdsync/internal/prose"
)

type props = apiextensions.JSONSchemaProps

// shownValues is how many of an enum's values a message lists.
const shownValues = 12

// keyword is one OpenAPI constraint of a node. Each is validated by itself, so
// that a violation can be described from the schema. The server's message would quote the value.
type keyword struct {
	schema props
	kind   field.ErrorType
	rule   string
}

func keywordsOf(s *Shape) []keyword {
	if s == nil {
		return nil
	}
	var keywords []keyword
	add := func(present bool, schema props, kind field.ErrorType, rule func() string) {
		if present {
			schema.Nullable = true
			keywords = append(keywords, keyword{schema, kind, rule()})
		}
	}
	count := func(bound *int64, schema props, kind field.ErrorType, rule, noun string) {
		add(bound != nil, schema, kind, func() string { return "must have " + rule + " " + prose.Count(int(*bound), noun) })
	}
	number := func(bound *float64, schema props, rule string) {
		add(bound != nil, schema, field.ErrorTypeInvalid, func() string { return "must be " + rule + " " + strconv.FormatFloat(*bound, 'f', -1, 64) })
	}
	add(len(s.Enum) > 0, props{Enum: s.Enum}, field.ErrorTypeNotSupported, func() string { return "must be one of " + enumText(s.Enum) })
	add(s.Pattern != "", props{Pattern: s.Pattern}, field.ErrorTypeInvalid, func() string { return "must match " + s.Pattern })
	number(s.Minimum, props{Minimum: s.Minimum, ExclusiveMinimum: s.ExclusiveMinimum}, either(s.ExclusiveMinimum, "more than", "at least"))
	number(s.Maximum, props{Maximum: s.Maximum, ExclusiveMaximum: s.ExclusiveMaximum}, either(s.ExclusiveMaximum, "less than", "at most"))
	number(s.MultipleOf, props{MultipleOf: s.MultipleOf}, "a multiple of")
	count(s.MinLength, props{MinLength: s.MinLength}, field.ErrorTypeInvalid, "at least", "character")
	count(s.MaxLength, props{MaxLength: s.MaxLength}, field.ErrorTypeTooLong, "at most", "character")
	count(s.MinItems, props{MinItems: s.MinItems}, field.ErrorTypeInvalid, "at least", "item")
	count(s.MaxItems, props{MaxItems: s.MaxItems}, field.ErrorTypeTooMany, "at most", "item")
	count(s.MinProperties, props{MinProperties: s.MinProperties}, field.ErrorTypeInvalid, "at least", "key")
	count(s.MaxProperties, props{MaxProperties: s.MaxProperties}, field.ErrorTypeTooMany, "at most", "key")
	for name, schema := range map[string]props{"allOf": {AllOf: s.AllOf}, "anyOf": {AnyOf: s.AnyOf}, "oneOf": {OneOf: s.OneOf}, "not": {Not: s.Not}} {
		add(len(schema.AllOf)+len(schema.AnyOf)+len(schema.OneOf) > 0 || schema.Not != nil, schema, field.ErrorTypeInvalid,
			func() string { return "must satisfy the schema's " + name })
	}
	add(s.AdditionalProperties != nil && !s.AdditionalProperties.Allows && len(s.Properties) == 0,
		props{AdditionalProperties: s.AdditionalProperties}, field.ErrorTypeForbidden, func() string { return "must have no keys" })
	// The format comes last because it includes the bounds. A bound that the format cannot hold makes every value invalid.
	add(s.Format != "", props{Type: s.Type, XIntOrString: s.XIntOrString, Format: s.Format, Minimum: s.Minimum, Maximum: s.Maximum},
		field.ErrorTypeInvalid, func() string { return formatRule(s) })
	return keywords
}

func formatRule(s *Shape) string {
	if s.Minimum != nil || s.Maximum != nil {
		return "must have the format " + s.Format + ", and so must the schema's bounds"
	}
	return "must have the format " + s.Format
}

func either(first bool, a, b string) string {
	if first {
		return a
	}
	return b
}

func enumText(values []apiextensions.JSON) string {
	texts := make([]string, len(values))
	for i, value := range values {
		text, _ := json.Marshal(value) // It was decoded from JSON.
		texts[i] = string(text)
	}
	return prose.List(texts, shownValues)
}

func (k keyword) equals(other keyword) bool {
	return k.rule == other.rule && reflect.DeepEqual(k.schema, other.schema)
}

// keywordValidator validates one keyword. It is compiled when it meets its first value.
type keywordValidator struct {
	keyword
	onServer, onNewest func() *validate.SchemaValidator
}

func newKeywordValidator(k keyword, server Server) *keywordValidator {
	compile := func(server Server) func() *validate.SchemaValidator {
		return sync.OnceValue(func() *validate.SchemaValidator {
			var schema spec.Schema
			if err := validation.ConvertJSONSchemaPropsWithPostProcess(&k.schema, &schema, server.stripFormat); err != nil {
				panic(fmt.Sprintf("converting a keyword that the server accepted: %v", err))
			}
			return validate.NewSchemaValidator(&schema, nil, "", strfmt.Default)
		})
	}
	t := &keywordValidator{keyword: k, onServer: compile(server)}
	if k.schema.Format != "" {
		t.onNewest = compile(newest)
	}
	return t
}

// run returns the violation, or nil.
func (t *keywordValidator) run(at *Node) *Violation {
	now := !t.onServer().Validate(at.Value).IsValid()
	if !now && (t.onNewest == nil || t.onNewest().Validate(at.Value).IsValid()) {
		return nil
	}
	return &Violation{Path: at.Path(), Kind: t.kind.String(), Rule: t.rule, OnNewerServers: !now, at: at}
}
