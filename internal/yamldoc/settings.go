package yamldoc

import (
	"bytes"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
	helmyaml "sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/internal/charset"
)

// A config and values files are read outside a render's limits on time and
// memory. The values of the largest charts have under 5,000 keys and values.
const maxSettings = 100_000

var tooManySettings = fmt.Sprintf("the file has more than the limit of %d keys and values; keep only those that affect CRDs", maxSettings)

// MaxMarks is the most values that text may seem to have before it is parsed.
const MaxMarks = 500_000

// TooDense reports whether parsing text could take more than about 200 MiB. It
// counts the marks that every value but the first needs, and that prose has few of.
func TooDense(text []byte) bool {
	var marks int
	for _, mark := range []string{",", "[", "{", "?", ": ", ":\t", ":\r", ":\n", "- ", "-\t", "-\r", "-\n"} {
		marks += bytes.Count(text, []byte(mark))
	}
	return marks > MaxMarks
}

// Settings returns the documents of a config or a values file, without the
// empty ones, and with no alias left in them.
func Settings(data []byte) ([]*yaml.Node, error) {
	text := charset.ToUTF8(data)
	if TooDense(text) {
		return nil, &Error{Line: 1, OverLimit: true, Problem: tooManySettings}
	}
	var all []*yaml.Node
	r := &resolver{settings: true}
	for part := range Split(text) {
		nodes, _, err := part.nodes(r)
		if err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(nodes, IsNull)...)
	}
	return all, nil
}

// CheckCopies holds copies of a node of Settings to the limits of its aliases.
func CheckCopies(node *yaml.Node, copies int) *Error {
	return (&resolver{settings: true}).resolve(slices.Repeat([]*yaml.Node{node}, copies), 1, node.Line)
}

// Values returns what Helm makes of a node of Settings. Inline values and
// values files both come through here, so the same text means the same in each.
func Values(node *yaml.Node) (map[string]any, *Error) {
	if node.Kind != yaml.MappingNode {
		return nil, &Error{Line: node.Line, Problem: "values have to be a mapping, written as key: value"}
	}
	// In flow style, the encoder keeps every line break of a scalar, and indents nothing.
	node.Style |= yaml.FlowStyle
	var values map[string]any
	text, err := yaml.Marshal(node)
	if err == nil {
		err = helmyaml.Unmarshal(text, &values)
	}
	if err != nil {
		return nil, decodeError(node.Line, err)
	}
	return values, nil
}
