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

	"github.com/crdsync/crdsync/internal/crdspec"
)

// versionSchema is one version of a CRD. It is compiled at the first object,
// since most changes meet none.
type versionSchema struct {
	hasStatusSubresource bool
	compile              func() (*compiled, error)
}

// compiled does to an object what the API server does.
type compiled struct {
	structural   *structuralschema.Structural
	keepsUnknown bool
	hasDefaults  bool
	openAPI      validation.SchemaValidator
	rules        func() *cel.Validator
}

func schemasOf(crd *crdspec.CRD) map[string]*versionSchema {
	schemas := map[string]*versionSchema{}
	for _, version := range crd.Spec.Versions {
		schemas[version.Name] = &versionSchema{
			hasStatusSubresource: version.Subresources != nil && version.Subresources.Status != nil,
			compile:              sync.OnceValues(func() (*compiled, error) { return compile(crd, version.Name) }),
		}
	}
	return schemas
}

// compile returns as much as it could build, also with an error.
func compile(crd *crdspec.CRD, version string) (*compiled, error) {
	c := &compiled{keepsUnknown: crd.Spec.PreserveUnknownFields}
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
	var violations []string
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
