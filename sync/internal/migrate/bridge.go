package migrate

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/schemadiff"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// NeedsBridge reports whether the live CRD has to change before objects are
// rewritten: it cannot store them as the next one will, or take them whole.
func NeedsBridge(live, next *crdspec.CRD) bool {
	storage := crdspec.Storage(next)
	// Backwards: an object from a former version may fit the next schema, and not the live one.
	widens := schemadiff.AffectsObjects(schemadiff.Versions(next, storage, live, storage))
	return crdspec.Storage(live) != storage || widens && len(live.Status.StoredVersions) > 1 ||
		!crdspec.Serves(live, storage) || crdspec.Version(live, scan.Successor(next)) == nil
}

// Bridge returns the CRD that stands while objects are rewritten: the live versions as
// they are, with the next CRD's storage version and new versions. Those also keep
// whatever a live version accepts, so that no write is acknowledged and then dropped.
func (r Route) Bridge(live, next *crdspec.CRD) *crdspec.CRD {
	bridge := *next
	if r.ConvertsFirst {
		bridge.Spec.Conversion = live.Spec.Conversion
	}
	bridge.Spec.Versions = nil
	for _, version := range next.Spec.Versions {
		if was := crdspec.Version(live, version.Name); was != nil && !version.Storage {
			continue
		}
		version = *version.DeepCopy()
		// The rewrite goes through the storage version, since any other could prune.
		version.Served = version.Served || version.Storage
		for _, was := range live.Spec.Versions {
			if version.Schema != nil && (was.Name == version.Name || !crdspec.HasWebhook(&bridge)) {
				widen(version.Schema.OpenAPIV3Schema, crdspec.Schema(live, was.Name), true)
			}
		}
		bridge.Spec.Versions = append(bridge.Spec.Versions, version)
	}
	for _, version := range live.Spec.Versions {
		if version.Storage = false; crdspec.Version(&bridge, version.Name) == nil {
			bridge.Spec.Versions = append(bridge.Spec.Versions, version)
		}
	}
	return &bridge
}

// Withdrawal returns next with each version that it removes, no longer served and
// without a schema. Under that CRD no client can name one of them in managedFields,
// and an object that already does still works.
func Withdrawal(live, next *crdspec.CRD) *crdspec.CRD {
	withdrawn := *next
	withdrawn.Spec.Versions = slices.Clone(next.Spec.Versions)
	for _, name := range crdspec.Removed(live, next) {
		withdrawn.Spec.Versions = append(withdrawn.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name: name, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &props{Type: "object", XPreserveUnknownFields: ptr.To(true)}},
		})
	}
	return &withdrawn
}

type props = apiextensionsv1.JSONSchemaProps

// widen makes a schema keep every value that another keeps. What it adds has no
// type, so that it brings no constraint and costs no CEL rule anything.
func widen(schema, other *props, isRoot bool) {
	isMap := func(s *props) bool { return s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil }
	switch {
	case schema.XIntOrString || schema.Type == "":
		return
	case schema.Items != nil && schema.Items.Schema != nil && other.Items != nil && other.Items.Schema != nil:
		widen(schema.Items.Schema, other.Items.Schema, false)
	case schema.Type != "object" || other.Type != "object":
		return
	case isMap(schema) && isMap(other):
		widen(schema.AdditionalProperties.Schema, other.AdditionalProperties.Schema, false)
	case isMap(other):
		schema.XPreserveUnknownFields = ptr.To(true)
	}
	if ptr.Deref(other.XPreserveUnknownFields, false) || other.XEmbeddedResource && !schema.XEmbeddedResource {
		schema.XPreserveUnknownFields = ptr.To(true)
	}
	for name, field := range other.Properties {
		own, known := schema.Properties[name]
		switch {
		case (isRoot || schema.XEmbeddedResource) && crdspec.IsMetaField(name):
		case known:
			widen(&own, &field, false)
			schema.Properties[name] = own
		case isMap(schema):
			widen(schema.AdditionalProperties.Schema, &field, false)
		case schema.AdditionalProperties == nil && schema.Type == "object":
			if schema.Properties == nil {
				schema.Properties = map[string]props{}
			}
			schema.Properties[name] = props{XPreserveUnknownFields: ptr.To(true)}
		}
	}
}
