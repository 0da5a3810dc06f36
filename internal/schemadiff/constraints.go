package schemadiff

import (
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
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
		w.constraint(path, after.ExclusiveMinimum, "exclusiveMinimum "+fromTo(before.ExclusiveMinimum, after.ExclusiveMinimum))
	}
	if before.ExclusiveMaximum != after.ExclusiveMaximum {
		w.constraint(path, after.ExclusiveMaximum, "exclusiveMaximum "+fromTo(before.ExclusiveMaximum, after.ExclusiveMaximum))
	}
	if before.Nullable != after.Nullable {
		w.constraint(path, before.Nullable, "nullable "+fromTo(before.Nullable, after.Nullable))
	}
	if before.Pattern != after.Pattern {
		w.constraint(path, after.Pattern != "", "pattern "+fromTo(orNone(before.Pattern), orNone(after.Pattern)))
	}
	if before.Format != after.Format {
		w.constraint(path, after.Format != "", "format "+fromTo(orNone(before.Format), orNone(after.Format)))
	}
	if was, is := enumOf(before), enumOf(after); !was.Equal(is) {
		w.constraint(path, is.Len() > 0 && (was.Len() == 0 || !is.IsSuperset(was)), describeEnums(was, is))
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
		w.constraint(path, true, fmt.Sprintf("%s none to %v", keyword, *after))
	case after == nil:
		w.constraint(path, false, fmt.Sprintf("%s %v to none", keyword, *before))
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
	for _, rule := range sets.List(was.Difference(is)) {
		w.constraint(path, false, "a rule is removed: "+rule)
	}
}

// An enum can have hundreds of values, among which nobody would find the one that differs.
const shownValues = 12

func describeEnums(was, is sets.Set[string]) string {
	whole := func(values sets.Set[string]) string {
		switch {
		case values.Len() == 0:
			return orNone("")
		case values.Len() > shownValues:
			return prose.Count(values.Len(), "value")
		}
		return "[" + strings.Join(sets.List(values), ", ") + "]"
	}
	text := "enum " + fromTo(whole(was), whole(is))
	if max(was.Len(), is.Len()) <= shownValues || min(was.Len(), is.Len()) == 0 {
		return text
	}
	if gone := sets.List(was.Difference(is)); len(gone) > 0 {
		text += ", without " + prose.List(gone, shownValues)
	}
	if added := sets.List(is.Difference(was)); len(added) > 0 {
		text += ", with " + prose.List(added, shownValues)
	}
	return text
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
