// Package crschema does to a custom resource what the API server does under one
// version's schema: it prunes, fills in defaults and validates. It makes no request.
package crschema

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/schemadiff"
)

// Object is a custom resource, as JSON decodes.
type Object = map[string]any

// Schema is one version of a CRD, or several that are the same. It is compiled
// at the first object, since most changes meet none.
type Schema struct {
	crd          *crdspec.CRD
	version      string
	subresources apiextensionsv1.CustomResourceSubresources
	compiled     func() *compiled
}

type compiled struct {
	shape *Shape
	// structural is nil for a legacy schema that is not structural. The server validates by such a schema, and does not prune.
	structural                                                  *structuralschema.Structural
	hasDefaults, hasEmbedded, hasMergeTypes, hasTransitionRules bool
	err                                                         error
}

// Set hands out schemas. Versions that are the same get the same *Schema, so
// that comparing two pointers shows that there is nothing to check.
type Set struct {
	schemas []*Schema
	changes map[[2]*Schema][]schemadiff.Change
}

// Versions returns the schema of each of a CRD's versions, by name.
func (set *Set) Versions(crd *crdspec.CRD) map[string]*Schema {
	byName := map[string]*Schema{}
	for _, version := range crd.Spec.Versions {
		s := &Schema{crd: crd, version: version.Name, subresources: ptr.Deref(version.Subresources, apiextensionsv1.CustomResourceSubresources{})}
		if at := slices.IndexFunc(set.schemas, s.sameAs); at >= 0 {
			s = set.schemas[at]
		} else {
			s.compiled = sync.OnceValue(s.compile)
			set.schemas = append(set.schemas, s)
		}
		byName[version.Name] = s
	}
	return byName
}

// Affects reports whether the change from one schema to another could alter an object, or make it invalid.
func (set *Set) Affects(before, after *Schema) bool {
	scales := after.subresources.Scale != nil && !reflect.DeepEqual(before.subresources.Scale, after.subresources.Scale)
	return scales || schemadiff.AffectsObjects(set.diff(before, after))
}

// Covers reports whether wide keeps every value that narrow keeps.
func (set *Set) Covers(wide, narrow *Schema) bool {
	return !schemadiff.DropsValues(set.diff(narrow, wide))
}

func (set *Set) diff(before, after *Schema) []schemadiff.Change {
	pair := [2]*Schema{before, after}
	changes, known := set.changes[pair]
	if !known && before != after {
		changes = schemadiff.Versions(before.crd, before.version, after.crd, after.version)
		if set.changes == nil {
			set.changes = map[[2]*Schema][]schemadiff.Change{}
		}
		set.changes[pair] = changes
	}
	return changes
}

func (s *Schema) sameAs(other *Schema) bool {
	props := crdspec.Schema(s.crd, s.version)
	// A CEL rule can tell two versions apart that have the same schema.
	namesVersion := len(props.Properties["apiVersion"].XValidations) > 0 ||
		slices.ContainsFunc(props.XValidations, func(v apiextensionsv1.ValidationRule) bool { return strings.Contains(v.Rule, "apiVersion") })
	return (s.version == other.version || !namesVersion) &&
		s.crd.Spec.PreserveUnknownFields == other.crd.Spec.PreserveUnknownFields &&
		reflect.DeepEqual(s.subresources, other.subresources) && reflect.DeepEqual(props, crdspec.Schema(other.crd, other.version))
}

func (s *Schema) compile() *compiled {
	var root props
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(crdspec.Schema(s.crd, s.version), &root, nil)
	c := &compiled{shape: newShape(&root)}
	if err == nil {
		c.structural, err = structuralschema.NewStructural(&root)
	}
	if err != nil {
		c.err = fmt.Errorf("compiling the schema of %s: %w", s.version, err)
		return c
	}
	c.hasDefaults = validation.SchemaHas(&root, func(node *props) bool { return node.Default != nil })
	c.hasEmbedded = validation.SchemaHas(&root, func(node *props) bool { return node.XEmbeddedResource })
	c.hasMergeTypes = validation.SchemaHas(&root, func(node *props) bool { return node.XListType != nil || node.XMapType != nil })
	c.hasTransitionRules = validation.SchemaHas(&root, func(node *props) bool { return slices.ContainsFunc(node.XValidations, isTransitionRule) })
	return c
}

// Err says why the schema does not compile. Such a schema prunes nothing, and has no defaults.
func (s *Schema) Err() error {
	return s.compiled().err
}

// HasStatus reports whether the status is a subresource, and so a controller's to write.
func (s *Schema) HasStatus() bool {
	return s.subresources.Status != nil
}

// HasDefaults reports whether any field has a default.
func (s *Schema) HasDefaults() bool {
	return s.compiled().hasDefaults
}

// HasMergeTypes reports whether any list or map says how server-side apply merges it.
func (s *Schema) HasMergeTypes() bool {
	return s.compiled().hasMergeTypes
}

// HasTransitionRules reports whether any CEL rule refers to oldSelf.
func (s *Schema) HasTransitionRules() bool {
	return s.compiled().hasTransitionRules
}

// Root returns an object as a tree of values under this schema.
func (s *Schema) Root(object Object) *Node {
	return &Node{Value: object, Shape: s.compiled().shape}
}

// Pruned returns a copy of an object with only what this version keeps. That is
// all that a conversion without a webhook does.
func (s *Schema) Pruned(object Object) Object {
	copied := s.copy(object)
	s.prune(copied)
	return copied
}

// Defaulted returns a pruned object with this version's defaults, as a write
// through it has them. It returns the object itself if there are none.
func (s *Schema) Defaulted(pruned Object) Object {
	c := s.compiled()
	if !c.hasDefaults {
		return pruned
	}
	copied := s.copy(pruned)
	defaulting.Default(copied, c.structural)
	if c.hasEmbedded {
		s.prune(copied) // The server drops an empty default in an embedded resource's metadata.
	}
	return copied
}

// Read returns what the server makes of an object that is stored in this version.
func (s *Schema) Read(stored Object) Object {
	return s.Defaulted(s.Pruned(stored))
}

// LeavesAlone reports whether the version neither drops a value of an object, nor adds one.
func (s *Schema) LeavesAlone(object Object) bool {
	return SameValues(object, s.Read(object))
}

// SameValues reports whether two forms of an object have values in the same places.
func SameValues(a, b Object) bool {
	same := true
	(&Node{Value: a}).EachMissing(b, func(*Node) { same = false })
	(&Node{Value: b}).EachMissing(a, func(*Node) { same = false })
	return same
}

func (s *Schema) prune(object Object) {
	c := s.compiled()
	if c.structural == nil {
		return
	}
	if !s.crd.Spec.PreserveUnknownFields {
		pruning.Prune(object, c.structural, true)
		defaulting.PruneNonNullableNullsWithoutDefaults(object, c.structural)
	}
	if c.hasEmbedded {
		// With dropInvalidFields it drops what it cannot coerce, and the caller sees that.
		_ = objectmeta.Coerce(nil, object, c.structural, false, true)
	}
}

// copy shares the metadata, which is the larger part of a small object and which no schema prunes.
func (s *Schema) copy(object Object) Object {
	copied := make(Object, len(object))
	for key, value := range object {
		if crdspec.IsMetaField(key) {
			copied[key] = value
		} else {
			copied[key] = runtime.DeepCopyJSONValue(value)
		}
	}
	copied["apiVersion"] = s.crd.Spec.Group + "/" + s.version
	return copied
}
