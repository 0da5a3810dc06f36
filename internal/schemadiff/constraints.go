package schemadiff

import (
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
)

func (w *walker) compareConstraints(path string, before, after *schema) {
	compareBound(w, path, "minimum", before.Minimum, after.Minimum)
	compareBound(w, path, "maximum", before.Maximum, after.Maximum)
	compareBound(w, path, "minLength", before.MinLength, after.MinLength)
	compareBound(w, path, "maxLength", before.MaxLength, after.MaxLength)
	compareBound(w, path, "minItems", before.MinItems, after.MinItems)
	compareBound(w, path, "maxItems", before.MaxItems, after.MaxItems)
	compareBound(w, path, "minProperties", before.MinProperties, after.MinProperties)
	compareBound(w, path, "maxProperties", before.MaxProperties, after.MaxProperties)
	if before.ExclusiveMinimum != after.ExclusiveMinimum {
		w.constraint(path, after.ExclusiveMinimum, "exclusiveMinimum")
	}
	if before.ExclusiveMaximum != after.ExclusiveMaximum {
		w.constraint(path, after.ExclusiveMaximum, "exclusiveMaximum")
	}
	if before.Nullable != after.Nullable {
		w.constraint(path, before.Nullable, "nullable")
	}
	if before.Pattern != after.Pattern {
		w.constraint(path, after.Pattern != "", "pattern")
	}
	if before.Format != after.Format {
		w.constraint(path, after.Format != "", "format")
	}
	if was, is := enumOf(before), enumOf(after); !was.Equal(is) {
		w.constraint(path, is.Len() > 0 && (was.Len() == 0 || !is.IsSuperset(was)), "enum")
	}
	w.compareRequired(path, before, after)
	w.compareRules(path, before, after)
}

func (w *walker) constraint(path string, tightened bool, detail string) {
	if tightened {
		w.add(path, ConstraintTightened, true, detail)
	} else {
		w.add(path, ConstraintLoosened, false, detail)
	}
}

func compareBound[T int64 | float64](w *walker, path, keyword string, before, after *T) {
	switch {
	case ptr.Equal(before, after):
	case before == nil:
		w.constraint(path, true, fmt.Sprintf("%s %v", keyword, *after))
	case after == nil:
		w.constraint(path, false, "no "+keyword)
	default:
		isUpperBound := strings.HasPrefix(keyword, "max")
		w.constraint(path, (*after < *before) == isUpperBound, keyword+" "+fromTo(*before, *after))
	}
}

func (w *walker) compareRequired(path string, before, after *schema) {
	if slices.Equal(before.Required, after.Required) {
		return
	}
	was, is := sets.New(before.Required...), sets.New(after.Required...)
	for _, name := range sets.List(is.Difference(was)) {
		w.add(crdspec.FieldPath(path, name), RequiredAdded, true, "")
	}
	for _, name := range sets.List(was.Difference(is)) {
		if _, stays := after.Properties[name]; stays {
			w.constraint(crdspec.FieldPath(path, name), false, "no longer required")
		}
	}
}

func (w *walker) compareRules(path string, before, after *schema) {
	if len(before.XValidations)+len(after.XValidations) == 0 {
		return
	}
	was, is := rulesOf(before.XValidations), rulesOf(after.XValidations)
	for _, rule := range sets.List(is.Difference(was)) {
		w.add(path, RuleAdded, true, rule)
	}
	if !is.IsSuperset(was) && was.IsSuperset(is) {
		w.constraint(path, false, "a rule is removed")
	}
}

func enumOf(s *schema) sets.Set[string] {
	values := sets.New[string]()
	for _, value := range s.Enum {
		values.Insert(string(value.Raw))
	}
	return values
}

func rulesOf(validations apiextensionsv1.ValidationRules) sets.Set[string] {
	rules := sets.New[string]()
	for _, v := range validations {
		if ptr.Deref(v.OptionalOldSelf, false) {
			rules.Insert(v.Rule + " (optionalOldSelf)")
		} else {
			rules.Insert(v.Rule)
		}
	}
	return rules
}
