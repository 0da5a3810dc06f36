package migrate

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
)

type props = apiextensionsv1.JSONSchemaProps

// anyValue has no type, so that it brings no constraint and costs no CEL rule anything.
func anyValue() *props {
	return &props{XPreserveUnknownFields: ptr.To(true)}
}

// widen makes a schema keep every value that another keeps.
func widen(schema, other *props, isRoot bool) {
	switch {
	case other == nil, other.Type != "" && schema.Type != "" && other.Type != schema.Type:
	case schema.Items != nil && schema.Items.Schema != nil:
		widen(schema.Items.Schema, itemsOf(other), false)
	case schema.AdditionalProperties != nil && schema.AdditionalProperties.Schema != nil:
		widen(schema.AdditionalProperties.Schema, unnamedFieldsOf(other), false)
		for _, field := range other.Properties {
			widen(schema.AdditionalProperties.Schema, &field, false)
		}
	case schema.Type == "object" || len(schema.Properties) > 0:
		widenFields(schema, other, isRoot || schema.XEmbeddedResource)
	}
}

func widenFields(schema, other *props, isResource bool) {
	unnamed := unnamedFieldsOf(other)
	// additionalProperties: true keeps a key, and prunes all that lies under it.
	if unnamed != nil || schema.AdditionalProperties != nil || other.XEmbeddedResource && !isResource {
		schema.AdditionalProperties, schema.XPreserveUnknownFields = nil, ptr.To(true)
	}
	for name, own := range schema.Properties {
		if isResource && crdspec.IsMetaField(name) {
			continue
		}
		if other.XEmbeddedResource && crdspec.IsMetaField(name) {
			widen(&own, anyValue(), false)
		} else if field, named := other.Properties[name]; named {
			widen(&own, &field, false)
		} else {
			widen(&own, unnamed, false)
		}
		schema.Properties[name] = own
	}
	for name := range other.Properties {
		if _, known := schema.Properties[name]; known || isResource && crdspec.IsMetaField(name) {
			continue
		}
		if schema.Properties == nil {
			schema.Properties = map[string]props{}
		}
		schema.Properties[name] = *anyValue()
	}
}

// unnamedFieldsOf returns the schema of the keys that are not among the properties, or nil if they are pruned.
func unnamedFieldsOf(schema *props) *props {
	switch {
	case schema.AdditionalProperties != nil && schema.AdditionalProperties.Schema != nil:
		return schema.AdditionalProperties.Schema
	case schema.AdditionalProperties != nil, ptr.Deref(schema.XPreserveUnknownFields, false):
		return anyValue()
	}
	return nil
}

func itemsOf(schema *props) *props {
	switch {
	case ptr.Deref(schema.XPreserveUnknownFields, false):
		return anyValue()
	case schema.Items != nil:
		return schema.Items.Schema
	}
	return nil
}
