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

	"github.com/crdsync/crdsync/internal/suggest"
	"github.com/crdsync/crdsync/internal/yamldoc"
)

// More problems than this usually have one cause, such as the wrong file.
const maxProblems = 10

// decoder fills the config's types from YAML nodes. Unlike the YAML library's
// own decoding, it knows the line and the valid keys wherever it fails.
type decoder struct {
	lines    map[string]int // by the path of a key, like sources[0].git.url
	problems []problem
	// The sources are decoded last, since they inherit from the rest of the file.
	sources, defaults *yaml.Node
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
	switch path {
	case "sources":
		d.sources = node
		return
	case "defaults":
		d.defaults = node
	}
	// Paths that are left blank must not stand for all of them.
	if paths, ok := into.Addr().Interface().(*PathGlobs); ok {
		var globs []string
		d.decode(node, reflect.ValueOf(&globs).Elem(), path)
		*paths = pathGlobsOf(globs)
		return
	}
	if yamldoc.IsNull(node) {
		return
	}
	switch target := into.Addr().Interface().(type) {
	case *Values:
		if values, err := yamldoc.Values(node); err != nil {
			d.fail(path, "%s", err.Problem)
		} else {
			*target = values
		}
		return
	case *Adopt:
		if all, ok := parseBool(node); ok {
			if all {
				*target = Adopt{"*"}
			}
			return
		}
	case *Backup:
		// A config that has passed through Helm's values has false in place of off.
		if on, ok := parseBool(node); ok && !on {
			*target = BackupOff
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
		if d.expect(node, yaml.MappingNode, path) {
			d.decodeKeys([]*yaml.Node{node}, into, path, map[string]bool{})
		}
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

// decodeKeys sets each field that is not yet set from the first mapping that has
// its key. What a mapping merges with << comes straight after it.
func (d *decoder) decodeKeys(mappings []*yaml.Node, into reflect.Value, path string, set map[string]bool) {
	fields := keysOf(into.Type())
	for _, mapping := range mappings {
		var merged []*yaml.Node
		seen := map[string]bool{}
		for i := 0; i < len(mapping.Content) && len(d.problems) < maxProblems; i += 2 {
			key, value := mapping.Content[i], mapping.Content[i+1]
			at := slices.IndexFunc(fields, func(f keyField) bool { return strings.EqualFold(f.key, key.Value) })
			if more, isMerge := yamldoc.Merged(key, value); isMerge {
				merged = append(merged, more...)
				continue
			} else if at < 0 {
				d.failUnknown(key, fields, path)
				continue
			}
			field := fields[at]
			fieldPath := joinPath(path, field.key)
			if seen[field.key] {
				d.lines[fieldPath] = key.Line
				d.fail(fieldPath, "the key is set twice; keep one")
			} else if !set[field.key] {
				d.lines[fieldPath] = key.Line
				d.decode(value, into.FieldByIndex(field.Index), fieldPath)
			}
			seen[field.key], set[field.key] = true, true
		}
		if len(merged) > 0 {
			d.decodeKeys(merged, into, path, set)
		}
	}
}

func (d *decoder) failUnknown(key *yaml.Node, fields []keyField, path string) {
	// Without a space after its colon, a key runs on into its value, which may be a secret.
	name, _, runsOn := strings.Cut(key.Value, ":")
	path = joinPath(path, name)
	d.lines[path] = key.Line
	if runsOn {
		d.fail(path, "put a space after the colon")
	} else {
		d.fail(path, "unknown key %q%s", name, hintForKey(name, fields))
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
	ok = node.Kind == yaml.ScalarNode && !yamldoc.IsNull(&unquoted) && unquoted.Decode(&value) == nil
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
