package yamldoc

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/crdsync/crdsync/internal/yamlhint"
)

const (
	// The deepest real CRDs have about 50 levels.
	maxDepth = 500
	// What one document's aliases may expand to: ten times what etcd stores.
	maxAliasBytes = 16 << 20
	bytesPerNode  = 16
)

// converter turns the nodes of one document into a value.
type converter struct {
	helmValues bool

	depth      int
	aliasLine  int // of the outermost alias being expanded, or 0
	aliasBytes int
}

func tooDeep(line int) *Error {
	return &Error{Line: line, OverLimit: true, Problem: fmt.Sprintf("nesting is deeper than the limit of %d levels", maxDepth)}
}

func (c *converter) value(node *yaml.Node) (any, error) {
	if err := c.charge(node); err != nil {
		return nil, err
	}
	if node.Kind == yaml.ScalarNode {
		return c.scalar(node)
	}
	if c.depth++; c.depth > maxDepth {
		return nil, tooDeep(node.Line)
	}
	defer func() { c.depth-- }()
	switch node.Kind {
	case yaml.MappingNode:
		return c.mapping(node)
	case yaml.AliasNode:
		return c.alias(node)
	default:
		return c.sequence(node)
	}
}

func (c *converter) charge(node *yaml.Node) error {
	if c.aliasLine == 0 {
		return nil
	}
	if c.aliasBytes += bytesPerNode + len(node.Value); c.aliasBytes > maxAliasBytes {
		return &Error{Line: c.aliasLine, OverLimit: true, Problem: fmt.Sprintf("aliases expand to more than the limit of %d MiB", maxAliasBytes>>20)}
	}
	return nil
}

func (c *converter) alias(node *yaml.Node) (any, error) {
	if c.aliasLine == 0 {
		c.aliasLine = node.Line
		defer func() { c.aliasLine = 0 }()
	}
	return c.value(node.Alias)
}

func (c *converter) sequence(node *yaml.Node) (any, error) {
	items := make([]any, len(node.Content))
	for i, item := range node.Content {
		var err error
		if items[i], err = c.value(item); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (c *converter) mapping(node *yaml.Node) (any, error) {
	fields := make(map[string]any, len(node.Content)/2)
	var merged map[string]any // the fields that came from "<<", which a later key may replace
	for i := 0; i+1 < len(node.Content); i += 2 {
		keyNode := node.Content[i]
		value, err := c.value(node.Content[i+1])
		if err != nil {
			return nil, err
		}
		if keyNode.Tag == "!!merge" {
			if merged, err = merge(merged, value, keyNode.Line); err != nil {
				return nil, err
			}
			maps.Copy(fields, merged) // As in kubectl's parser, a merge also replaces the keys above it.
			continue
		}
		key, err := c.key(keyNode)
		if err != nil {
			return nil, err
		}
		if earlier, repeated := fields[key]; repeated {
			if _, wasMerged := merged[key]; !wasMerged && !c.helmValues && !reflect.DeepEqual(earlier, value) {
				return nil, &Error{Line: keyNode.Line, Problem: fmt.Sprintf("the key %q is repeated with a different value; keep one, or put --- between two objects", key)}
			}
			delete(merged, key)
		}
		fields[key] = value
	}
	return fields, nil
}

func merge(merged map[string]any, value any, line int) (map[string]any, error) {
	sources, isList := value.([]any)
	if !isList {
		sources = []any{value}
	}
	if merged == nil {
		merged = map[string]any{}
	}
	for _, source := range slices.Backward(sources) {
		fields, ok := source.(map[string]any)
		if !ok {
			return nil, &Error{Line: line, Problem: "<< takes a mapping or a list of mappings"}
		}
		maps.Copy(merged, fields)
	}
	return merged, nil
}

func (c *converter) key(node *yaml.Node) (string, error) {
	if _, isBool := oldBoolean(node); node.Tag == "!!str" && !isBool {
		return node.Value, c.charge(node)
	}
	value, err := c.value(node)
	if err != nil {
		return "", err
	}
	switch value.(type) {
	case string, bool, json.Number, float64:
		return fmt.Sprint(value), nil
	default:
		return "", &Error{Line: node.Line, Problem: "a key is not text; quote it, or render the template that this is"}
	}
}

func (c *converter) scalar(node *yaml.Node) (any, error) {
	if c.helmValues {
		if problem := yamlhint.Misread(node); problem != "" {
			return nil, &Error{Line: node.Line, Problem: problem}
		}
	}
	if value, ok := oldBoolean(node); ok {
		return value, nil
	}
	switch node.ShortTag() {
	case "!!null":
		return nil, nil
	case "!!int", "!!float":
		return c.number(node)
	case "!!bool", "!!binary":
		var value any
		if node.Decode(&value) != nil {
			return nil, &Error{Line: node.Line, Problem: "a value does not fit its tag " + node.Tag}
		}
		return value, nil
	default: // Timestamps stay text too.
		return node.Value, nil
	}
}

// oldBoolean reads a boolean of YAML 1.1, which Kubernetes' tools speak.
func oldBoolean(node *yaml.Node) (value, ok bool) {
	if node.Style != 0 && node.Tag != "!!bool" {
		return false, false
	}
	switch node.Value {
	case "true", "True", "TRUE", "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
		return true, true
	case "false", "False", "FALSE", "n", "N", "no", "No", "NO", "off", "Off", "OFF":
		return false, true
	}
	return false, false
}

var decimalInteger = regexp.MustCompile(`^(0|-?[1-9][0-9]*)$`)

// number spells each number in one way, and keeps every digit of an integer.
func (c *converter) number(node *yaml.Node) (any, error) {
	number := json.Number(node.Value)
	if !decimalInteger.MatchString(node.Value) {
		var value any
		err := node.Decode(&value)
		text, marshalErr := json.Marshal(value)
		if err != nil || marshalErr != nil {
			return nil, &Error{Line: node.Line, Problem: "a number has no form in JSON; quote it"}
		}
		number = json.Number(text)
		if strings.TrimPrefix(string(text), "-") == "0" {
			number = "0"
		}
	}
	if c.helmValues {
		value, _ := number.Float64() // It is a valid number, and the nearest float is wanted.
		return value, nil
	}
	return number, nil
}
