package scan

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// versionSchema is one version of a CRD. It is compiled at the first object,
// since most changes meet none.
type versionSchema struct {
	apiVersion           string
	hasStatusSubresource bool
	scale                *apiextensionsv1.CustomResourceSubresourceScale
	compile              func() (*compiled, error)
}

// compiled does to an object what the API server does.
type compiled struct {
	structural   *structuralschema.Structural
	keepsUnknown bool
	hasDefaults  bool
	scale        *apiextensionsv1.CustomResourceSubresourceScale
	openAPI      validation.SchemaValidator
	rules        func() *cel.Validator
}

func schemasOf(crd *crdspec.CRD) map[string]*versionSchema {
	schemas := map[string]*versionSchema{}
	for _, version := range crd.Spec.Versions {
		subresources := ptr.Deref(version.Subresources, apiextensionsv1.CustomResourceSubresources{})
		schemas[version.Name] = &versionSchema{
			apiVersion:           crd.Spec.Group + "/" + version.Name,
			hasStatusSubresource: subresources.Status != nil,
			scale:                subresources.Scale,
			compile:              sync.OnceValues(func() (*compiled, error) { return compile(crd, version.Name, subresources.Scale) }),
		}
	}
	return schemas
}

// copyAs converts an object to this version, as the server does without a webhook.
func (v *versionSchema) copyAs(object map[string]any) map[string]any {
	copied := copyContent(object)
	copied["apiVersion"] = v.apiVersion
	return copied
}

// compile returns as much as it could build, also with an error.
func compile(crd *crdspec.CRD, version string, scale *apiextensionsv1.CustomResourceSubresourceScale) (*compiled, error) {
	c := &compiled{keepsUnknown: crd.Spec.PreserveUnknownFields, scale: scale}
	var props apiextensions.JSONSchemaProps
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(crdspec.Schema(crd, version), &props, nil)
	if err == nil {
		c.openAPI, _, err = validation.NewSchemaValidator(&props)
	}
	if err == nil {
		c.structural, err = structuralschema.NewStructural(&props)
	}
	if err != nil {
		return c, fmt.Errorf("compiling the schema of %s: %w", version, err)
	}
	c.rules = sync.OnceValue(func() *cel.Validator { return cel.NewValidator(c.structural, true, celconfig.PerCallLimit) })
	visitor := structuralschema.Visitor{Structural: func(s *structuralschema.Structural) bool {
		c.hasDefaults = c.hasDefaults || s.Default.Object != nil
		return false
	}}
	visitor.Visit(c.structural)
	return c, nil
}

func (c *compiled) prune(object map[string]any) {
	if !c.keepsUnknown {
		pruning.Prune(object, c.structural, true)
		defaulting.PruneNonNullableNullsWithoutDefaults(object, c.structural)
	}
	// With dropInvalidFields it drops what it cannot coerce, and the caller sees that.
	_ = objectmeta.Coerce(nil, object, c.structural, false, true)
}

func (c *compiled) applyDefaults(object map[string]any) {
	if c.hasDefaults {
		defaulting.Default(object, c.structural)
	}
}

// validate returns a path and a reason for each violation. It leaves out the
// server's ratcheting, which lets an invalid object through only until someone
// edits the field or its siblings.
func (c *compiled) validate(ctx context.Context, object map[string]any) []string {
	errs := validation.ValidateCustomResource(nil, object, c.openAPI)
	if c.structural != nil {
		errs = append(errs, objectmeta.Validate(ctx, nil, object, c.structural, false)...)
		errs = append(errs, listtype.ValidateListSetsAndMaps(nil, c.structural, object)...)
	}
	violations := scaleViolations(object, c.scale)
	for _, err := range errs {
		violations = append(violations, fmt.Sprintf("%s (%s)", schemaPath(err.Field, c.structural), err.Type))
	}
	if len(violations) > 0 || c.structural == nil || c.rules() == nil {
		return violations
	}
	// As its own old value, so that transition rules see an update that changes nothing.
	errs, _ = c.rules().Validate(ctx, nil, c.structural, object, object, celconfig.RuntimeCELCostBudget)
	for _, err := range errs {
		violations = append(violations, schemaPath(err.Field, c.structural)+" (CEL rule)")
	}
	return violations
}

// LacksDefaults returns a test for whether a version's defaults would add to an object.
func LacksDefaults(crd *crdspec.CRD, version string) func(object map[string]any) bool {
	schema := schemasOf(crd)[version]
	return func(object map[string]any) bool {
		c, err := schema.compile()
		if err != nil || !c.hasDefaults {
			return false
		}
		defaulted := copyContent(object)
		c.applyDefaults(defaulted)
		return len(addedFields(object, defaulted, c.structural)) > 0
	}
}

// Mistyped returns a test for the paths at which an object's values do not have a version's types.
func Mistyped(crd *crdspec.CRD, version string) func(object map[string]any) []string {
	schema := schemasOf(crd)[version]
	return func(object map[string]any) []string {
		c, _ := schema.compile() // One that is not structural has no types to go by.
		return wrongTypes(object, c.structural)
	}
}
