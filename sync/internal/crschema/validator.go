package crschema

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// Violation is a rule that an object breaks. All of its text comes from the schema.
type Violation struct {
	Path, Kind, Rule string
	// Mistyped marks a value of the wrong type.
	Mistyped bool
	// StopsEveryWrite marks a rule that the server applies even to a value that
	// a write leaves alone.
	StopsEveryWrite bool
	// Transition marks a rule about how a value changes, which a create is not held to.
	Transition bool
	// OnNewerServers marks a rule that this server ignores.
	OnNewerServers bool

	// at is the value whose keyword is broken.
	at *Node
}

func (v Violation) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s (%s): %s", cmp.Or(v.Path, "the object"), v.Kind, v.Rule), ": ")
}

// Validator validates the constraints that a schema adds to an earlier one.
type Validator struct {
	schema *Schema
	server Server
	checks func() *checks
}

// checks are all that a validator evaluates.
type checks struct {
	root  *constraints
	rules *rules
	// readsDifferently is true if the same object reads or compares differently under the two schemas.
	readsDifferently bool
}

// constraints are what to evaluate at one node, and below it.
type constraints struct {
	checksType bool
	required   []string
	keywords   []*keywordValidator
	fields     map[string]*constraints
	elements   *constraints
}

// NewValidator returns a validator for objects that were valid under previous. If
// previous is nil, it evaluates the whole schema.
func NewValidator(schema, previous *Schema, server Server) *Validator {
	v := &Validator{schema: schema, server: server}
	v.checks = sync.OnceValue(func() *checks {
		var before *Shape
		if previous != nil {
			before = previous.compiled().shape
		}
		p := &checks{rules: &rules{}}
		var withRules props
		p.root, withRules, p.readsDifferently = v.compare(before, schema.compiled().shape, p.rules)
		p.rules.compile(&withRules)
		return p
	})
	return v
}

// compare returns what to evaluate, and the schema with only the CEL rules to
// evaluate. An unchanged constraint is evaluated too if a value below it reads differently.
func (v *Validator) compare(before, after *Shape, rules *rules) (_ *constraints, withRules props, readsDifferently bool) {
	if before != nil && !readsAlike(before, after) {
		before = nil
	}
	d := &constraints{checksType: before == nil, fields: map[string]*constraints{}}
	withRules, readsDifferently = *after.JSONSchemaProps, before == nil
	descend := func(was, is *Shape) (*constraints, *props) {
		below, childWithRules, childReadsDifferently := v.compare(was, is, rules)
		// A field that is new holds no value, unless it has a default or was kept as unknown.
		readsDifferently = readsDifferently || childReadsDifferently && (was != nil || is.Default != nil || ptr.Deref(after.XPreserveUnknownFields, false))
		return below, &childWithRules
	}
	withRules.Properties = make(map[string]props, len(after.fields))
	for name, is := range after.fields {
		was, _ := before.key(name)
		below, child := descend(was, is)
		if withRules.Properties[name] = *child; below != nil {
			d.fields[name] = below
		}
	}
	if after.elements != nil {
		var was *Shape
		if before != nil {
			was = before.elements
		}
		var child *props
		d.elements, child = descend(was, after.elements)
		setElements(&withRules, child)
	}
	if before != nil {
		for name := range before.fields {
			readsDifferently = readsDifferently || after.fields[name] == nil
		}
	}

	known := before
	if readsDifferently {
		known = nil
	}
	v.addConstraints(d, known, after)
	withRules.XValidations = rules.add(known, after)
	if !d.checksType && len(d.required)+len(d.keywords)+len(d.fields) == 0 && d.elements == nil {
		d = nil
	}
	return d, withRules, readsDifferently
}

// readsAlike reports whether two nodes give a value the same type, default and identity.
func readsAlike(a, b *Shape) bool {
	return a.Type == b.Type && a.XIntOrString == b.XIntOrString && a.Format == b.Format && a.Nullable == b.Nullable && a.SameDefault(b) &&
		a.XEmbeddedResource == b.XEmbeddedResource && ptr.Deref(a.XPreserveUnknownFields, false) == ptr.Deref(b.XPreserveUnknownFields, false) &&
		ptr.Deref(a.XListType, "atomic") == ptr.Deref(b.XListType, "atomic") && slices.Equal(a.XListMapKeys, b.XListMapKeys) &&
		(a.AdditionalProperties == nil) == (b.AdditionalProperties == nil)
}

func setElements(parent, elements *props) {
	if parent.Items != nil {
		items := *parent.Items
		items.Schema, parent.Items = elements, &items
	} else {
		values := *parent.AdditionalProperties
		values.Schema, parent.AdditionalProperties = elements, &values
	}
}

func (v *Validator) addConstraints(d *constraints, known, after *Shape) {
	for _, name := range after.Required {
		if known == nil || !slices.Contains(known.Required, name) {
			d.required = append(d.required, name)
		}
	}
	passed := keywordsOf(known)
	for _, k := range keywordsOf(after) {
		if !slices.ContainsFunc(passed, k.equals) {
			d.keywords = append(d.keywords, newKeywordValidator(k, v.server))
		}
	}
}

// Validate checks a write that turns old into written. It leaves out the server's
// ratcheting, which lets an invalid value pass only until someone edits near it.
func (v *Validator) Validate(ctx context.Context, written, old Object) []Violation {
	p, structural := v.checks(), v.schema.compiled().structural
	violations := scaleViolations(written, v.schema.subresources.Scale)
	p.root.evaluate(v.schema.Root(written), &violations)
	if structural == nil || slices.ContainsFunc(violations, func(v Violation) bool { return v.Mistyped }) {
		return violations
	}
	if p.readsDifferently {
		root := v.schema.compiled().shape
		for _, err := range listtype.ValidateListSetsAndMaps(nil, structural, written) {
			violations = append(violations, Violation{Path: schemaPath(err.Field, root), Kind: err.Type.String(), Rule: "must be unique in its list"})
		}
		for _, err := range objectmeta.Validate(ctx, nil, written, structural, false) {
			violations = append(violations, Violation{
				Path: schemaPath(err.Field, root), Kind: err.Type.String(), Rule: "must be valid for an embedded resource", StopsEveryWrite: true,
			})
		}
	}
	return append(violations, p.rules.evaluate(ctx, v.schema.compiled().shape, written, old)...)
}

func (d *constraints) evaluate(at *Node, violations *[]Violation) {
	if d == nil {
		return
	}
	if isNull := at.Value == nil && !at.Shape.Nullable && at.Shape.Type != ""; d.checksType && (isNull || !at.Shape.Accepts(at.Value)) {
		rule := "must be of type " + cmp.Or(at.Shape.Type, "integer or string")
		*violations = append(*violations, Violation{Path: at.Path(), Kind: field.ErrorTypeTypeInvalid.String(), Rule: rule, Mistyped: !isNull, at: at})
		return
	}
	for _, t := range d.keywords {
		if violation := t.run(at); violation != nil {
			*violations = append(*violations, *violation)
			break
		}
	}
	switch value := at.Value.(type) {
	case map[string]any:
		for _, name := range d.required {
			if _, present := value[name]; !present {
				*violations = append(*violations, Violation{Path: crdspec.FieldPath(at.Path(), name), Kind: field.ErrorTypeRequired.String(), at: at})
			}
		}
		for key, child := range value {
			below := d.fields[key]
			if _, inMap := at.Shape.key(key); inMap {
				below = d.elements
			}
			if below != nil {
				below.evaluate(at.field(key, child), violations)
			}
		}
	case []any:
		for i := 0; d.elements != nil && at.Shape.Items != nil && i < len(value); i++ {
			d.elements.evaluate(at.item(i, value[i]), violations)
		}
	}
}

// scaleViolations returns the paths of a scale subresource whose values it cannot show.
func scaleViolations(object Object, scale *apiextensionsv1.CustomResourceSubresourceScale) []Violation {
	if scale == nil {
		return nil
	}
	var violations []Violation
	violate := func(path, rule string) {
		violations = append(violations, Violation{Path: path, Kind: "scale subresource", Rule: rule, StopsEveryWrite: true})
	}
	for _, path := range []string{scale.SpecReplicasPath, scale.StatusReplicasPath} {
		path = strings.TrimPrefix(path, ".")
		if replicas, _, err := unstructured.NestedInt64(object, strings.Split(path, ".")...); err != nil || replicas < 0 || replicas > math.MaxInt32 {
			violate(path, "must be a number of replicas")
		}
	}
	if path := strings.TrimPrefix(ptr.Deref(scale.LabelSelectorPath, ""), "."); path != "" {
		if _, _, err := unstructured.NestedString(object, strings.Split(path, ".")...); err != nil {
			violate(path, "must be a selector's text")
		}
	}
	return violations
}

// schemaPath rewrites the path of a validation error without indexes and map
// keys. A key may hold dots, so the path ends at the first map.
func schemaPath(field string, root *Shape) string {
	at := &Node{Shape: root}
	for rest := field; rest != "" && at.Shape != nil; rest = strings.TrimPrefix(rest, ".") {
		if at.Shape.AdditionalProperties != nil {
			return at.Path() + crdspec.AnyElement
		}
		if strings.HasPrefix(rest, "[") {
			_, rest, _ = strings.Cut(rest, "]")
			at = at.item(0, nil)
			continue
		}
		end := strings.IndexAny(rest+".", ".[")
		at, rest = at.field(rest[:end], nil), rest[end:]
	}
	return at.Path()
}
