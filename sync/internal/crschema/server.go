package crschema

import (
	"errors"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	apimachineryversion "k8s.io/apimachinery/pkg/version"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// The releases of Kubernetes that changed what a CRD may say, or what that means.
var (
	knowsOptionalOldSelf  = version.MajorMinor(1, 29)
	knowsSelectableFields = version.MajorMinor(1, 30)
	hasRatcheting         = version.MajorMinor(1, 30)
	checksNumberFormats   = version.MajorMinor(1, 36)
	// newest is later than every release that the linked libraries know.
	newest = Server{version: version.MajorMinor(2, 0), compatible: version.MajorMinor(2, 0)}
)

// Server is the release of an API server, which decides what is valid.
type Server struct {
	version *version.Version
	// compatible is the oldest release that it can be rolled back to. A string
	// format or a CEL function counts only once that release has it too.
	compatible *version.Version
}

// NewServer reads the answer of /version.
func NewServer(info *apimachineryversion.Info) (Server, error) {
	release, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return Server{}, fmt.Errorf("reading the API server's version: %w", err)
	}
	compatible, err := version.ParseMajorMinor(info.MinCompatibilityMajor + "." + info.MinCompatibilityMinor)
	if err != nil {
		compatible = release.SubtractMinor(1) // Before 1.33 a server does not say.
	}
	return Server{version: release, compatible: compatible}, nil
}

func (s Server) String() string {
	return "API server v" + s.version.String()
}

// stripFormat clears a format that the server ignores.
func (s Server) stripFormat(schema *spec.Schema) error {
	strip := validation.StripUnsupportedFormatsPostProcessorForVersion(s.compatible)
	if s.version.AtLeast(checksNumberFormats) {
		return strip(schema)
	}
	untyped := spec.Schema{SchemaProps: spec.SchemaProps{Format: schema.Format}}
	err := strip(&untyped)
	schema.Format = untyped.Format
	return err
}

// UnknownField returns a field of a CRD that is newer than the server, or "". A
// dry run that is not an apply drops such a field, and the apply then fails.
func (s Server) UnknownField(crd *crdspec.CRD) string {
	for _, v := range crd.Spec.Versions {
		if len(v.SelectableFields) > 0 && s.version.LessThan(knowsSelectableFields) {
			return "selectableFields"
		}
		if s.version.LessThan(knowsOptionalOldSelf) && slices.ContainsFunc(rulesOf(crdspec.Schema(crd, v.Name)), func(rule apiextensionsv1.ValidationRule) bool {
			return rule.OptionalOldSelf != nil
		}) {
			return "optionalOldSelf"
		}
	}
	return ""
}

// CompileRules returns an error if a CEL rule that live lacks is newer than the
// server. It is for cases where no dry run is possible. live may be nil.
func (s Server) CompileRules(live, next *crdspec.CRD) error {
	accepted := sets.New[string]()
	if live != nil {
		for _, v := range live.Spec.Versions {
			for _, rule := range rulesOf(crdspec.Schema(live, v.Name)) {
				accepted.Insert(rule.Rule)
			}
		}
	}
	var (
		set  Set
		errs []error
	)
	set.Versions(next)
	for _, schema := range set.schemas {
		root := schema.compiled().structural
		visitor := structuralschema.Visitor{Structural: func(node *structuralschema.Structural) bool {
			if slices.ContainsFunc(node.XValidations, func(rule apiextensionsv1.ValidationRule) bool { return !accepted.Has(rule.Rule) }) {
				errs = append(errs, s.compileRules(node, node == root || node.XEmbeddedResource, accepted))
			}
			return false
		}}
		visitor.Visit(root)
	}
	return errors.Join(errs...)
}

func (s Server) compileRules(node *structuralschema.Structural, isResource bool, accepted sets.Set[string]) error {
	results, err := cel.Compile(node, model.SchemaDeclType(node, isResource), celconfig.PerCallLimit,
		environment.MustBaseEnvSet(s.compatible), cel.NewExpressionsEnvLoader())
	for i, result := range results {
		if rule := node.XValidations[i].Rule; result.Error != nil && !accepted.Has(rule) {
			return fmt.Errorf("the rule %q: %s", rule, result.Error.Detail)
		}
	}
	return err
}

func rulesOf(props *apiextensionsv1.JSONSchemaProps) []apiextensionsv1.ValidationRule {
	if props == nil {
		return nil
	}
	rules := slices.Clone(props.XValidations)
	for _, field := range props.Properties {
		rules = append(rules, rulesOf(&field)...)
	}
	if props.Items != nil {
		rules = append(rules, rulesOf(props.Items.Schema)...)
	}
	if props.AdditionalProperties != nil {
		rules = append(rules, rulesOf(props.AdditionalProperties.Schema)...)
	}
	return rules
}
