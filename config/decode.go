package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	helmyaml "sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/internal/suggest"
)

// More problems than this usually have one cause, such as the wrong file.
const maxProblems = 10

// decoder fills the config's types from YAML nodes. Unlike the YAML library's
// own decoding, it knows the line and the valid keys wherever it fails.
type decoder struct {
	lines    map[string]int // by the path of a key, like sources[0].git.url
	problems []problem
}

func (d *decoder) fail(path, format string, args ...any) {
	d.problems = append(d.problems, problem{path, fmt.Sprintf(format, args...)})
}

// describe joins the problems, each with the line of its key or else of the
// nearest parent that the file has.
func (d *decoder) describe(file string) error {
	var errs []error
	for _, p := range d.problems[:min(len(d.problems), maxProblems)] {
		path := p.path
		for d.lines[path] == 0 && path != "" {
			path = path[:max(strings.LastIndexAny(path, ".["), 0)]
		}
		errs = append(errs, fmt.Errorf("%s: line %d: %s", file, d.lines[path], p))
	}
	return errors.Join(errs...)
}

func (d *decoder) decode(node *yaml.Node, into reflect.Value, path string) {
	if d.lines[path] == 0 {
		d.lines[path] = node.Line
	}
	if isNull(node) {
		return
	}
	switch target := into.Addr().Interface().(type) {
	case *Values:
		d.decodeValues(node, target, path)
		return
	case *Adopt:
		if all, ok := parseBool(node); ok {
			if all {
				*target = Adopt{"*"}
			}
			return
		}
	case *Allow:
		if node.Kind == yaml.ScalarNode {
			*target, _ = ParseAllow(node.Value) // Validation reports it, as for the long form.
			return
		}
	}
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		d.decode(node, into.Elem(), path)
	case reflect.Struct:
		d.decodeStruct(node, into, path)
	case reflect.Slice:
		d.decodeList(node, into, path)
	default:
		if d.expect(node, yaml.ScalarNode, path) {
			if err := decodeScalar(node, into); err != nil {
				d.fail(path, "%v", err)
			}
		}
	}
}

func (d *decoder) expect(node *yaml.Node, kind yaml.Kind, path string) bool {
	if node.Kind != kind {
		names := map[yaml.Kind]string{yaml.MappingNode: "keys with values", yaml.SequenceNode: "a list", yaml.ScalarNode: "a single value"}
		d.fail(path, "expected %s, found %s", names[kind], names[node.Kind])
	}
	return node.Kind == kind
}

func (d *decoder) decodeStruct(node *yaml.Node, into reflect.Value, path string) {
	if !d.expect(node, yaml.MappingNode, path) {
		return
	}
	fields := keysOf(into.Type())
	seen := map[string]bool{}
	for i := 0; i < len(node.Content) && len(d.problems) < maxProblems; i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		at := slices.IndexFunc(fields, func(f keyField) bool { return strings.EqualFold(f.key, key.Value) })
		if at < 0 {
			unknown := joinPath(path, key.Value)
			d.lines[unknown] = key.Line
			d.fail(unknown, "unknown key %q%s", key.Value, hintForKey(key.Value, fields))
			continue
		}
		field := fields[at]
		fieldPath := joinPath(path, field.key)
		d.lines[fieldPath] = key.Line
		// Sources are taken out of the document first, so any left are a repeat.
		if seen[field.key] || fieldPath == "sources" {
			d.fail(fieldPath, "the key is set twice; keep one")
			continue
		}
		seen[field.key] = true
		d.decode(value, into.FieldByIndex(field.Index), fieldPath)
	}
}

func hintForKey(key string, fields []keyField) string {
	if slices.Contains([]string{"username", "password", "token", "bearertoken"}, strings.ToLower(key)) {
		return "; credentials are never inline: name a Secret in auth.secret, or a folder in auth.dir"
	}
	keys := make([]string, len(fields))
	for i, field := range fields {
		keys[i] = field.key
	}
	if slices.Contains(keys, "releaseNamespace") {
		switch strings.ToLower(key) {
		case "namespace":
			return `; did you mean "releaseNamespace"?`
		case "url", "version", "chart", "ref", "path", "digest":
			return "; it belongs under the locator, as in helm: {url, chart, version}"
		}
	}
	return cmp.Or(suggest.DidYouMean(key, keys), fmt.Sprintf("; the nearest valid key is %q", suggest.Nearest(key, keys)))
}

// decodeList also takes a lone value as a list of one.
func (d *decoder) decodeList(node *yaml.Node, into reflect.Value, path string) {
	items := node.Content
	if node.Kind == yaml.ScalarNode {
		items = []*yaml.Node{node}
	} else if !d.expect(node, yaml.SequenceNode, path) {
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		d.decode(item, into.Index(i), fmt.Sprintf("%s[%d]", path, i))
	}
}

// decodeValues goes through Helm's YAML library, so that inline values mean
// what they would in a values file.
func (d *decoder) decodeValues(node *yaml.Node, into *Values, path string) {
	if !d.expect(node, yaml.MappingNode, path) {
		return
	}
	text, err := yaml.Marshal(node)
	if err == nil {
		err = helmyaml.Unmarshal(text, into)
	}
	if err != nil {
		d.fail(path, "these are not Helm values: every key has to be text, and every number finite")
	}
}

func decodeScalar(node *yaml.Node, into reflect.Value) error {
	// The text as typed, so that an unquoted 1.10 is not read as the number 1.1.
	text := node.Value
	if node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) == 0 && !strings.Contains(text, "\n") {
		text = strings.TrimSpace(text)
	}
	var err error
	switch target := into.Addr().Interface().(type) {
	case *Size:
		return target.UnmarshalText([]byte(text))
	case *time.Duration:
		if *target, err = time.ParseDuration(strings.ToLower(text)); err != nil {
			return fmt.Errorf("%q is not a duration; write one like 30s, 5m or 48h", text)
		}
	case *int:
		if *target, err = strconv.Atoi(text); err != nil {
			return fmt.Errorf("%q is not a whole number", text)
		}
	case *bool:
		var ok bool
		if *target, ok = parseBool(node); !ok {
			return fmt.Errorf("%q is neither true nor false", text)
		}
	default:
		into.SetString(text)
	}
	return nil
}

func parseBool(node *yaml.Node) (value, ok bool) {
	unquoted := yaml.Node{Kind: node.Kind, Value: strings.ToLower(node.Value)}
	ok = node.Kind == yaml.ScalarNode && !isNull(&unquoted) && unquoted.Decode(&value) == nil
	return value, ok
}

// keyField is a struct field and the key that sets it.
type keyField struct {
	reflect.StructField
	key string
}

func keysOf(t reflect.Type) []keyField {
	var fields []keyField
	for _, field := range reflect.VisibleFields(t) {
		if key := field.Tag.Get("yaml"); !field.Anonymous && key != "-" {
			fields = append(fields, keyField{field, key})
		}
	}
	return fields
}

func joinPath(parent, key string) string {
	if parent == "" || key == "" {
		return parent + key
	}
	return parent + "." + key
}
