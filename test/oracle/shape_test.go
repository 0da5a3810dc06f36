package oracle

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// shape is a schema that can be changed at random, and filled with values.
type shape struct {
	kind     string // A scalar kind, or strings, items, map, object, free or embedded.
	fields   map[string]*shape
	elements *shape
	// preset is the default of a string. Every other value in an object is unique.
	preset string
	// atomic is the merge type of a list or a map.
	atomic                     bool
	required, short, immutable bool
	// defaultsLabels gives an embedded resource a default that the server drops again.
	defaultsLabels bool
}

var scalarKinds = []string{"string", "string", "string", "integer", "number", "intOrString"}

func pick[T any](r *rand.Rand, items ...T) T {
	return items[r.IntN(len(items))]
}

func oneIn(r *rand.Rand, n int) bool {
	return r.IntN(n) == 0
}

func randomShape(r *rand.Rand, depth int) *shape {
	if depth == 0 || oneIn(r, 3) {
		s := &shape{kind: pick(r, scalarKinds...)}
		if s.kind == "string" && oneIn(r, 3) {
			s.preset = "preset"
		}
		return s
	}
	s := &shape{kind: pick(r, "strings", "items", "items", "map", "map", "object", "object", "free", "embedded"), atomic: oneIn(r, 3)}
	switch s.kind {
	case "items":
		s.elements = randomObject(r, 1, "a", "b")
	case "map":
		s.elements = randomShape(r, depth-1)
		s.elements.preset = ""
	case "object", "embedded":
		s.fields, s.defaultsLabels = randomObject(r, depth, "a", "b").fields, oneIn(r, 2)
	}
	return s
}

func randomObject(r *rand.Rand, depth int, names ...string) *shape {
	s := &shape{kind: "object", fields: map[string]*shape{}}
	for _, name := range names {
		s.fields[name] = randomShape(r, depth-1)
	}
	return s
}

func (s *shape) names() []string {
	return slices.Sorted(maps.Keys(s.fields))
}

func (s *shape) clone() *shape {
	if s == nil {
		return nil
	}
	cloned := *s
	cloned.elements, cloned.fields = s.elements.clone(), map[string]*shape{}
	for name, field := range s.fields {
		cloned.fields[name] = field.clone()
	}
	return &cloned
}

// parents returns the shapes at or below s that have fields.
func (s *shape) parents() []*shape {
	if s == nil {
		return nil
	}
	all := s.elements.parents()
	if len(s.fields) > 0 {
		all = append(all, s)
	}
	for _, name := range s.names() {
		all = append(all, s.fields[name].parents()...)
	}
	return all
}

// mutate makes one change, and returns its name.
func (s *shape) mutate(r *rand.Rand) string {
	for {
		parent := pick(r, append(s.parents(), s)...)
		if len(parent.fields) == 0 {
			parent.fields["d"] = randomShape(r, 0)
			return "field added"
		}
		name := pick(r, parent.names()...)
		field := parent.fields[name]
		switch isCollection := !slices.Contains(scalarKinds, field.kind); r.IntN(13) {
		case 0:
			delete(parent.fields, name)
			return "field removed"
		case 1:
			parent.fields[name] = randomShape(r, 1)
			return "field replaced"
		case 2:
			parent.fields["d"] = randomShape(r, 0)
			return "field added"
		case 3:
			parent.fields["e"] = &shape{kind: "string", preset: "preset"}
			return "default added"
		case 4, 5:
			if field.kind == "string" {
				field.preset, field.required = pick(r, "", "preset", "preset-too"), oneIn(r, 3)
				return "default changed"
			}
		case 6, 7, 8:
			if isCollection {
				field.atomic = !field.atomic
				return "list or map type"
			}
		case 9:
			if parent == s {
				changed := pick(r, s, field)
				changed.immutable = !changed.immutable && changed.kind != "free" && changed.kind != "intOrString"
				return "transition rule"
			}
		case 10:
			field.required = !field.required
			return "required"
		case 11:
			if field.kind == "string" {
				field.short = !field.short
				return "maxLength"
			}
		case 12:
			if other := map[string]string{"object": "embedded", "embedded": "object"}[field.kind]; other != "" {
				field.kind = other
				return "embedded resource"
			}
		}
	}
}

// loosen leaves a status only its types. A create drops the status and an update is
// excused for what stays the same, so no client here could show another constraint at work.
func (s *shape) loosen() {
	for _, parent := range s.parents() {
		for _, field := range parent.fields {
			field.required, field.short = false, false
		}
	}
}

// schema bounds every size, which a CEL rule needs.
func (s *shape) schema() string {
	var keywords []string
	add := func(when bool, format string, args ...any) {
		if when {
			keywords = append(keywords, fmt.Sprintf(format, args...))
		}
	}
	isList := s.kind == "strings" || s.kind == "items"
	add(s.kind == "integer" || s.kind == "number", "type: %s", s.kind)
	add(s.kind == "intOrString", "x-kubernetes-int-or-string: true")
	add(s.kind == "string", "type: string, maxLength: %d", map[bool]int{true: 10, false: 20}[s.short])
	add(s.preset != "", "default: %s", s.preset)
	add(isList, "type: array, maxItems: 8")
	add(s.kind == "strings", "items: {type: string, maxLength: 20}")
	add(s.kind == "strings" && !s.atomic, "x-kubernetes-list-type: set")
	add(s.kind == "items" && !s.atomic, "x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name]")
	add(s.kind == "free", "x-kubernetes-preserve-unknown-fields: true")
	add(s.kind == "embedded", "x-kubernetes-embedded-resource: true")
	add(s.immutable, "x-kubernetes-validations: [{rule: 'self == oldSelf'}]")
	switch s.kind {
	case "items":
		item := s.elements.clone()
		item.fields["name"] = &shape{kind: "string", required: true}
		add(true, "items: %s", item.schema())
	case "map":
		add(true, "maxProperties: 8, additionalProperties: %s", s.elements.schema())
	case "object", "embedded":
		var fields, required []string
		for _, name := range s.names() {
			if fields = append(fields, name+": "+s.fields[name].schema()); s.fields[name].required {
				required = append(required, name)
			}
		}
		if s.kind == "embedded" {
			labels := map[bool]string{true: ", default: {}"}[s.defaultsLabels]
			fields = append(fields, "metadata: {type: object, properties: {labels: {type: object, additionalProperties: {type: string}"+labels+"}}}")
		}
		add(true, "properties: {%s}, required: [%s]", strings.Join(fields, ", "), strings.Join(required, ", "))
	}
	isMap := !isList && !slices.Contains(scalarKinds, s.kind)
	add(isMap, "type: object")
	add(isMap && s.atomic, "x-kubernetes-map-type: atomic")
	return "{" + strings.Join(keywords, ", ") + "}"
}

// values hands out values that occur once.
type values struct {
	*rand.Rand
	last int64
}

func (v *values) of(s *shape) any {
	v.last++
	text := fmt.Sprint("v", v.last)
	switch s.kind {
	case "string":
		return text + map[bool]string{true: "-that-is-long"}[!s.short && oneIn(v.Rand, 2)]
	case "integer":
		return v.last
	case "number":
		return pick[any](v.Rand, v.last, float64(v.last)+0.5)
	case "intOrString":
		return pick[any](v.Rand, v.last, text)
	case "strings":
		return []any{text, text + "b"}[:1+v.IntN(2)]
	case "items":
		items := []any{v.of(s.elements), v.of(s.elements)}[:1+v.IntN(2)]
		for i, item := range items {
			item.(map[string]any)["name"] = fmt.Sprint(text, "-", i)
		}
		return items
	case "map":
		return map[string]any{"a": v.of(s.elements), "key": v.of(s.elements)}
	case "free":
		return map[string]any{"a": text, "other": text + "b"}
	}
	object := map[string]any{}
	if s.kind == "embedded" {
		object = map[string]any{"apiVersion": "v1", "kind": "Part", "metadata": map[string]any{"name": text}}
	}
	for _, name := range s.names() {
		if field := s.fields[name]; field.required && field.preset == "" || !oneIn(v.Rand, 3) {
			object[name] = v.of(field)
		}
	}
	return object
}

// share deals a value out to managers, as far as it can have several. A manager without a part gets nil.
func share(r *rand.Rand, value any, s *shape, managers int) []any {
	parts := make([]any, managers)
	switch whole := value.(type) {
	case map[string]any:
		if s == nil || s.atomic || s.kind == "embedded" || len(whole) == 0 {
			break
		}
		for _, key := range slices.Sorted(maps.Keys(whole)) {
			field := s.fields[key]
			if s.kind == "map" {
				field = s.elements
			}
			for i, part := range share(r, whole[key], field, managers) {
				if part != nil {
					if parts[i] == nil {
						parts[i] = map[string]any{}
					}
					parts[i].(map[string]any)[key] = part
				}
			}
		}
		return parts
	case []any:
		if s == nil || s.atomic {
			break
		}
		for _, item := range whole {
			i := r.IntN(managers)
			list, _ := parts[i].([]any)
			parts[i] = append(list, item)
		}
		return parts
	}
	if s != nil && s.required {
		parts[0] = value
	} else {
		parts[r.IntN(managers)] = value
	}
	return parts
}
