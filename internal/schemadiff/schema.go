package schemadiff

import (
	"bytes"
	"cmp"
	"maps"
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
)

type schema = apiextensionsv1.JSONSchemaProps

type walker struct {
	version string
	changes []Change
	// objectMeta has the path of each resource's metadata.
	objectMeta []string
}

func (w *walker) add(path string, t Type, breaking bool, detail string) *Change {
	w.changes = append(w.changes, Change{Version: w.version, Path: path, Type: t, Breaking: breaking, Detail: detail})
	return &w.changes[len(w.changes)-1]
}

func (w *walker) compare(path string, before, after *schema) {
	if was, is := typeOf(before), typeOf(after); was != is {
		widened := widens(was, is)
		w.add(path, TypeChanged, !widened, fromTo(was, is))
		if !widened {
			return
		}
	}
	w.compareConstraints(path, before, after)
	w.compareMerging(path, before, after)
	if none := (apiextensionsv1.JSON{}); !bytes.Equal(ptr.Deref(before.Default, none).Raw, ptr.Deref(after.Default, none).Raw) {
		w.add(path, DefaultChanged, true, fromTo(asJSON(before.Default), asJSON(after.Default)))
	}
	if !sameUnclassified(before, after) {
		detail := fromTo(asJSON(unclassified(before)), asJSON(unclassified(after)))
		w.add(path, Unclassified, true, detail).prunes = before.XEmbeddedResource != after.XEmbeddedResource || allowsAnyKey(before) && !allowsAnyKey(after)
	}
	w.compareFields(path, before, after)
	w.compareElements(path, itemsOf(before), itemsOf(after), keepsUnknown(after))
	w.compareElements(path, valuesOf(before), valuesOf(after), keepsUnknown(after))
	if valuesOf(before) == nil && valuesOf(after) != nil {
		w.add(path+"[*]", FieldAdded, keepsUnknown(before) || allowsAnyKey(before), "").prunes = true
	}
	if itemsOf(before) == nil && itemsOf(after) != nil {
		w.add(path+"[*]", ConstraintTightened, true, "items get a schema")
	}
}

func (w *walker) compareFields(path string, before, after *schema) {
	switch was, is := keepsUnknown(before), keepsUnknown(after); {
	case was && !is:
		w.add(path, UnknownFieldsPruned, true, "")
	case !was && is:
		w.add(path, ConstraintLoosened, false, "unknown fields are kept")
	}
	for _, name := range slices.Sorted(maps.Keys(before.Properties)) {
		was := before.Properties[name]
		if is, ok := after.Properties[name]; ok {
			w.compareField(path, after, name, &was, &is)
		} else if !w.implicit(path, after, name) {
			w.add(crdspec.FieldPath(path, name), FieldRemoved, true, "")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(after.Properties)) {
		if _, ok := before.Properties[name]; ok {
			continue
		}
		is := after.Properties[name]
		if w.implicit(path, before, name) {
			w.compareField(path, after, name, &schema{Type: is.Type}, &is)
			continue
		}
		// Where any key was accepted, objects may hold this one already, in any shape.
		if keepsUnknown(before) || allowsAnyKey(before) {
			w.add(crdspec.FieldPath(path, name), ConstraintTightened, true, "a free-form field gets a schema").prunes = true
			continue
		}
		w.add(crdspec.FieldPath(path, name), FieldAdded, false, "").fillsIn = is.Default != nil
	}
}

func (w *walker) compareField(path string, parent *schema, name string, before, after *schema) {
	field := crdspec.FieldPath(path, name)
	if name == "metadata" && isResource(path, parent) {
		w.objectMeta = append(w.objectMeta, field)
	}
	w.compare(field, before, after)
}

// compareElements compares the items of a list, or the values of a map.
func (w *walker) compareElements(path string, before, after *schema, keptAnyway bool) {
	switch {
	case before != nil && after != nil:
		w.compare(path+"[*]", before, after)
	case before != nil:
		w.add(path+"[*]", FieldRemoved, !keptAnyway, "")
	}
}

// compareMerging covers how server-side apply tells a list's items apart, which
// also decides whether they have to be unique.
func (w *walker) compareMerging(path string, before, after *schema) {
	was, is := ptr.Deref(before.XListType, "atomic"), ptr.Deref(after.XListType, "atomic")
	switch {
	case was != is:
		w.add(path, ListTypeChanged, true, fromTo(was, is))
	case !slices.Equal(before.XListMapKeys, after.XListMapKeys):
		w.add(path, ListTypeChanged, true, "keys "+fromTo(before.XListMapKeys, after.XListMapKeys))
	}
	if was, is := ptr.Deref(before.XMapType, "granular"), ptr.Deref(after.XMapType, "granular"); was != is {
		w.add(path, ListTypeChanged, is == "atomic", "map "+fromTo(was, is))
	}
}

// implicit reports whether the server keeps a field even if no schema names it.
func (w *walker) implicit(path string, parent *schema, name string) bool {
	return isResource(path, parent) && crdspec.IsMetaField(name) || slices.Contains(w.objectMeta, path)
}

func isResource(path string, s *schema) bool {
	return path == "" || s.XEmbeddedResource
}

func typeOf(s *schema) string {
	if s.XIntOrString {
		return "int-or-string"
	}
	return cmp.Or(s.Type, "any")
}

func widens(from, to string) bool {
	scalar := from != "object" && from != "array"
	return to == "any" && scalar ||
		to == "number" && from == "integer" ||
		to == "int-or-string" && (from == "integer" || from == "string")
}

func keepsUnknown(s *schema) bool {
	return ptr.Deref(s.XPreserveUnknownFields, false)
}

func allowsAnyKey(s *schema) bool {
	return s.AdditionalProperties != nil && s.AdditionalProperties.Allows
}

func itemsOf(s *schema) *schema {
	if s.Items == nil {
		return nil
	}
	// The server hands this down from a list to its items.
	if s.Items.Schema != nil && keepsUnknown(s) {
		items := *s.Items.Schema
		items.XPreserveUnknownFields = s.XPreserveUnknownFields
		return &items
	}
	return s.Items.Schema
}

func valuesOf(s *schema) *schema {
	if s.AdditionalProperties == nil {
		return nil
	}
	return s.AdditionalProperties.Schema
}

func sameUnclassified(before, after *schema) bool {
	was, is := unclassified(before), unclassified(after)
	// Nearly always nothing is left, which is far quicker to tell.
	return reflect.ValueOf(&was).Elem().IsZero() && reflect.ValueOf(&is).Elem().IsZero() || equality.Semantic.DeepEqual(was, is)
}

// unclassified returns what is left of a schema node without the keywords that
// this package compares, and those that only document. Clearing what is known
// means that a keyword added to the API later is noticed.
func unclassified(s *schema) schema {
	rest := *s
	rest.Description, rest.Title, rest.Example, rest.ExternalDocs = "", "", nil, nil
	rest.Type, rest.XIntOrString, rest.Default, rest.Nullable = "", false, nil, false
	rest.Properties, rest.Items, rest.XPreserveUnknownFields = nil, nil, nil
	rest.XListType, rest.XListMapKeys, rest.XMapType = nil, nil, nil
	rest.Required, rest.Enum, rest.Pattern, rest.Format, rest.XValidations = nil, nil, "", "", nil
	rest.Minimum, rest.Maximum, rest.ExclusiveMinimum, rest.ExclusiveMaximum = nil, nil, false, false
	rest.MinLength, rest.MaxLength, rest.MinItems, rest.MaxItems = nil, nil, nil, nil
	rest.MinProperties, rest.MaxProperties = nil, nil
	if valuesOf(s) != nil {
		rest.AdditionalProperties = nil
	}
	// Generators spell int-or-string out as this anyOf.
	if s.XIntOrString && equality.Semantic.DeepEqual(s.AnyOf, []schema{{Type: "integer"}, {Type: "string"}}) {
		rest.AnyOf = nil
	}
	return rest
}
