package health

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiserver/pkg/endpoints/discovery"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// Expectation is what the server has to show of a CRD. It holds no schema, so
// that a thousand can be awaited at once.
type Expectation struct {
	name        string
	names       apiextensionsv1.CustomResourceDefinitionNames
	storageHash string
	served      []string
	withdrawn   []string
	// subresources are like v1/status.
	subresources []string
	// schemas has the schema digest of each served version that OpenAPI has to show.
	schemas map[string]schemaDigest

	// missing is what the server did not show at the last look.
	missing string
	// refusedBefore is true once a condition has been seen to be False.
	refusedBefore bool
}

// Created is the expectation of a new CRD, for which the server cannot be using an earlier schema.
func Created(crd *crdspec.CRD) *Expectation {
	return &Expectation{
		name:         crd.Name,
		names:        crd.Spec.Names,
		storageHash:  storageHash(crd),
		served:       crdspec.Served(crd),
		subresources: subresourcesOf(crd),
	}
}

func subresourcesOf(crd *crdspec.CRD) []string {
	var names []string
	for _, version := range crd.Spec.Versions {
		if version.Subresources != nil && version.Subresources.Scale != nil {
			names = append(names, version.Name+"/scale")
		}
		if version.Subresources != nil && version.Subresources.Status != nil {
			names = append(names, version.Name+"/status")
		}
	}
	return names
}

// Updated is the expectation of a CRD that was live before.
func Updated(live, next *crdspec.CRD) *Expectation {
	e := Created(next)
	e.withdrawn = crdspec.Withdrawn(live, next)
	e.schemas = map[string]schemaDigest{}
	for _, version := range e.served {
		// The server publishes no schema for a legacy CRD that is not structural.
		if !next.Spec.PreserveUnknownFields {
			e.schemas[version] = digestOf(crdspec.Schema(next, version))
		}
	}
	return e
}

// describes reports whether the CRD still has the spec that is expected.
func (e *Expectation) describes(crd *crdspec.CRD) bool {
	for version, want := range e.schemas {
		if digestOf(crdspec.Schema(crd, version)) != want {
			return false
		}
	}
	return slices.Equal(crdspec.Served(crd), e.served) && storageHash(crd) == e.storageHash && slices.Equal(subresourcesOf(crd), e.subresources) &&
		slices.Equal(crd.Spec.Names.ShortNames, e.names.ShortNames) && slices.Equal(crd.Spec.Names.Categories, e.names.Categories)
}

func storageHash(crd *crdspec.CRD) string {
	return discovery.StorageVersionHash(crd.Spec.Group, crdspec.Storage(crd), crd.Spec.Names.Kind)
}

// schemaDigest digests the keywords of a schema that decide what a write keeps and
// accepts, and that every release of the API server publishes unaltered.
type schemaDigest [sha256.Size]byte

func digestOf(schema *apiextensionsv1.JSONSchemaProps) schemaDigest {
	h := sha256.New()
	writeKeywords(h, schema, true)
	return schemaDigest(h.Sum(nil))
}

func writeKeywords(w io.Writer, s *apiextensionsv1.JSONSchemaProps, isResource bool) {
	isResource = isResource || s.XEmbeddedResource
	fmt.Fprintf(w, "{%s %t %t %q", s.Type, s.Nullable, ptr.Deref(s.XPreserveUnknownFields, false), s.Pattern)
	for _, bound := range []*int64{s.MinLength, s.MaxLength, s.MinItems, s.MaxItems, s.MinProperties, s.MaxProperties} {
		fmt.Fprint(w, " ", bound != nil, ptr.Deref(bound, 0))
	}
	fmt.Fprint(w, " ", s.Minimum != nil, ptr.Deref(s.Minimum, 0), s.Maximum != nil, ptr.Deref(s.Maximum, 0), s.Default != nil)
	for _, value := range s.Enum {
		var decoded any
		_ = json.Unmarshal(value.Raw, &decoded) // A null has no raw form, and decodes to nil either way.
		fmt.Fprint(w, " ", decoded)
	}
	for _, validation := range s.XValidations {
		fmt.Fprintf(w, " %q", validation.Rule)
	}
	// The server adds its own schemas for apiVersion, kind and metadata.
	for _, name := range s.Required {
		if !isResource || !crdspec.IsMetaField(name) {
			fmt.Fprintf(w, " !%q", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		if property := s.Properties[name]; !isResource || !crdspec.IsMetaField(name) {
			fmt.Fprintf(w, " %q", name)
			writeKeywords(w, &property, false)
		}
	}
	if s.Items != nil && s.Items.Schema != nil {
		writeKeywords(w, s.Items.Schema, false)
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		writeKeywords(w, s.AdditionalProperties.Schema, false)
	}
	fmt.Fprint(w, "}")
}
