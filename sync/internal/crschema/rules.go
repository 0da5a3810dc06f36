package crschema

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// Each rule is compiled with its number as its message, which is how every error about it ends.
// Only that number is read from the error, since the rest can quote a value.
var ruleNumber = regexp.MustCompile(`rule#(\d+)$`)

// rules are the CEL rules that a validator evaluates.
type rules struct {
	numbered  []apiextensions.ValidationRule
	validator *cel.Validator
}

// add numbers the rules that after has and known lacks, and returns them in the form to compile.
func (r *rules) add(known, after *Shape) apiextensions.ValidationRules {
	var added apiextensions.ValidationRules
	for _, rule := range after.XValidations {
		if !known.hasRule(rule) {
			added = append(added, apiextensions.ValidationRule{Rule: rule.Rule, OptionalOldSelf: rule.OptionalOldSelf, Message: fmt.Sprint("rule#", len(r.numbered))})
			r.numbered = append(r.numbered, rule)
		}
	}
	return added
}

func (r *rules) compile(withRules *props) {
	if len(r.numbered) == 0 {
		return
	}
	// The server evaluates no rule of a schema that is not structural.
	if structural, err := structuralschema.NewStructural(withRules); err == nil {
		r.validator = cel.NewValidator(structural, true, celconfig.PerCallLimit)
	}
}

func (r *rules) evaluate(ctx context.Context, root *Shape, written, old Object) []Violation {
	if r.validator == nil {
		return nil
	}
	errs, _ := r.validator.Validate(ctx, nil, nil, written, old, celconfig.RuntimeCELCostBudget)
	var violations []Violation
	for _, err := range errs {
		violation := Violation{Path: schemaPath(strings.TrimPrefix(err.Field, "<nil>"), root), Kind: "CEL rule", Rule: "must be evaluated within the server's cost budget"}
		if match := ruleNumber.FindStringSubmatch(err.Detail); match != nil {
			number, _ := strconv.Atoi(match[1])
			rule := r.numbered[number]
			if rule.FieldPath != "" && !strings.Contains(rule.FieldPath, "[") {
				violation.Path = crdspec.FieldPath(violation.Path, strings.TrimPrefix(rule.FieldPath, "."))
			}
			violation.Rule, violation.Transition, violation.StopsEveryWrite = ruleText(rule), isTransitionRule(rule), isTransitionRule(rule)
		}
		violations = append(violations, violation)
	}
	return violations
}

// NewTransitionRules returns the rules of a node that limit how its value may change, and that before lacks.
func (s *Shape) NewTransitionRules(before *Shape) []string {
	if s == nil {
		return nil
	}
	var texts []string
	for _, rule := range s.XValidations {
		if isTransitionRule(rule) && !before.hasRule(rule) {
			texts = append(texts, ruleText(rule))
		}
	}
	return texts
}

func (s *Shape) hasRule(rule apiextensions.ValidationRule) bool {
	return s != nil && slices.ContainsFunc(s.XValidations, func(other apiextensions.ValidationRule) bool {
		return other.Rule == rule.Rule && ptr.Deref(other.OptionalOldSelf, false) == ptr.Deref(rule.OptionalOldSelf, false)
	})
}

func isTransitionRule(rule apiextensions.ValidationRule) bool {
	return strings.Contains(rule.Rule, cel.OldScopedVarName)
}

// ruleText leaves out a messageExpression, which is made of values.
func ruleText(rule apiextensions.ValidationRule) string {
	return strings.Join(strings.Fields(cmp.Or(rule.Message, rule.Rule)), " ")
}
