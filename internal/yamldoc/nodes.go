package yamldoc

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"

	kubeyaml "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
)

const (
	// The deepest real CRDs have about 50 levels.
	maxDepth = 500
	// What aliases may expand to: ten times what etcd stores. kubectl's parser
	// limits only their number, and a few can multiply a long text.
	maxAliasBytes = 16 << 20
	bytesPerNode  = 16
)

// Nodes returns a node for each document of UTF-8 text, with no alias left in it.
func Nodes(text []byte) ([]*yaml.Node, error) {
	nodes, _, err := Part{Text: text}.nodes(new(resolver))
	return nodes, err
}

func (p Part) nodes(r *resolver) (nodes []*yaml.Node, isJSON bool, err error) {
	if nodes, isJSON = jsonNodes(p.Text); !isJSON {
		if nodes, err = yamlNodes(p.Text); err != nil {
			return nil, false, p.syntaxError(err)
		}
	}
	r.offset = p.Offset
	if fault := r.resolve(nodes, 1, 0); fault != nil {
		return nil, false, fault
	}
	return nodes, isJSON, nil
}

func yamlNodes(text []byte) ([]*yaml.Node, error) {
	var nodes []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nodes, nil
		} else if err != nil {
			return nil, err
		}
		nodes = append(nodes, document.Content...)
	}
}

// resolver points each alias at its anchor's node, which copies nothing, and
// refuses a tree that would cost too much once a library writes it out.
type resolver struct {
	// settings turns on the checks for a config or a values file.
	settings bool
	// offset makes the lines of a part those of its file.
	offset             int
	values, aliasBytes int
}

// resolve takes the line of the outermost alias that led to the nodes, or 0.
func (r *resolver) resolve(nodes []*yaml.Node, depth, outerAlias int) *Error {
	for i, node := range nodes {
		aliasLine := outerAlias
		if aliasLine == 0 {
			node.Line += r.offset
		}
		if node.Kind == yaml.AliasNode {
			aliasLine, node = cmp.Or(aliasLine, node.Line), node.Alias
			nodes[i] = node
		}
		if r.values++; aliasLine != 0 {
			r.aliasBytes += bytesPerNode + len(node.Value)
		}
		switch line := cmp.Or(aliasLine, node.Line); {
		case depth > maxDepth && node.Kind != yaml.ScalarNode:
			return &Error{Line: line, OverLimit: true, Problem: tooDeep}
		case r.aliasBytes > maxAliasBytes:
			return &Error{Line: line, OverLimit: true, Problem: fmt.Sprintf("aliases expand to more than the limit of %d MiB", maxAliasBytes>>20)}
		case r.settings && r.values > maxSettings:
			return &Error{Line: line, OverLimit: true, Problem: tooManySettings}
		case r.settings && node.Style == 0 && gluedKey.MatchString(node.Value):
			return &Error{Line: line, Problem: noBreakSpace + ", or put quotes around the text"}
		}
		// The encoder misplaces comments in flow style, and quotes a null that is empty.
		node.HeadComment, node.LineComment, node.FootComment = "", "", ""
		if IsNull(node) {
			node.Value = cmp.Or(node.Value, "null")
		}
		if err := cmp.Or(r.resolve(node.Content, depth+1, aliasLine), checkKeys(node)); err != nil {
			return err
		}
	}
	return nil
}

// IsNull reports whether a node is null, or was left empty.
func IsNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

// Merged returns the mappings that a key merges if it is <<. The first of them wins.
func Merged(key, value *yaml.Node) (mappings []*yaml.Node, isMerge bool) {
	if key.Tag != "!!merge" {
		return nil, false
	}
	if value.Kind == yaml.SequenceNode {
		return value.Content, true
	}
	return []*yaml.Node{value}, true
}

// checkKeys finds the faults for which kubectl's parser gives no line.
func checkKeys(node *yaml.Node) *Error {
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		key := node.Content[i]
		if key.Kind != yaml.ScalarNode || IsNull(key) {
			return &Error{Line: key.Line, Problem: keyIsNotText}
		}
		mappings, _ := Merged(key, node.Content[i+1])
		for _, mapping := range mappings {
			if mapping.Kind != yaml.MappingNode {
				return &Error{Line: key.Line, Problem: "<< takes a mapping or a list of mappings"}
			}
		}
	}
	return nil
}

// checkRepeatedKeys refuses less than kubectl's strict mode, which also counts a
// key that replaces a merged one, or that is repeated with the same value.
func checkRepeatedKeys(nodes []*yaml.Node) error {
	for _, node := range nodes {
		seen := map[string]*yaml.Node{}
		for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
			key, value := node.Content[i], node.Content[i+1]
			name := keyName(key)
			if earlier := seen[name]; earlier != nil && key.Tag != "!!merge" && !sameValue(earlier, value) {
				return &Error{Line: key.Line, Problem: fmt.Sprintf("the key %q is repeated with a different value; keep one, or put --- between two objects", name)}
			}
			seen[name] = value
		}
		if err := checkRepeatedKeys(node.Content); err != nil {
			return err
		}
	}
	return nil
}

// keyName returns a key as kubectl sends it: y, yes and on are all "true".
func keyName(key *yaml.Node) string {
	var value any
	if key.Style != 0 || kubeyaml.Unmarshal([]byte(key.Value), &value) != nil {
		return key.Value
	}
	return fmt.Sprint(value)
}

func sameValue(a, b *yaml.Node) bool {
	first, errA := FromNode(a)
	second, errB := FromNode(b)
	return errA == nil && errB == nil && reflect.DeepEqual(first, second)
}

// FromNode returns a node that another library parsed as a manifest's value.
func FromNode(node *yaml.Node) (any, error) {
	tagAsKubectl(node)
	var value any
	if err := node.Decode(&value); err != nil {
		return nil, decodeError(node.Line, err)
	}
	return jsonValue(value, 1)
}

// tagAsKubectl makes an unquoted yes or no a boolean, and a date text.
func tagAsKubectl(node *yaml.Node) {
	var value bool
	if node.Tag == "!!timestamp" {
		node.Tag = "!!str"
	} else if node.Tag == "!!str" && node.Style == 0 && len(node.Value) <= len("yes") && node.Decode(&value) == nil {
		node.Tag, node.Value = "!!bool", strconv.FormatBool(value)
	}
	for _, child := range node.Content {
		tagAsKubectl(child)
	}
}
