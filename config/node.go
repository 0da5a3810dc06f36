package config

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/crdsync/crdsync/internal/yamlhint"
)

// Bounds on a config once its aliases are written out.
const (
	maxNodes = 1_000_000
	maxDepth = 200
)

// expand returns a copy of the tree with aliases and merge keys written out,
// so that the rest of the package sees plain mappings.
func expand(root *yaml.Node) (*yaml.Node, error) {
	budget := maxNodes
	return expandNode(root, 0, &budget)
}

func expandNode(node *yaml.Node, depth int, budget *int) (*yaml.Node, error) {
	if *budget--; *budget < 0 || depth > maxDepth {
		return nil, fmt.Errorf("line %d: with its aliases written out, the config has more than %d values or %d levels; simplify it", node.Line, maxNodes, maxDepth)
	}
	if problem := yamlhint.Misread(node); problem != "" {
		return nil, fmt.Errorf("line %d: %s", node.Line, problem)
	}
	if node.Kind == yaml.AliasNode {
		return expandNode(node.Alias, depth+1, budget)
	}
	plain := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag, Value: node.Value, Line: node.Line}
	for _, child := range node.Content {
		expanded, err := expandNode(child, depth+1, budget)
		if err != nil {
			return nil, err
		}
		plain.Content = append(plain.Content, expanded)
	}
	merged := takeKey(plain, "<<")
	if merged == nil {
		return plain, nil
	}
	if merged.Kind != yaml.SequenceNode {
		merged = &yaml.Node{Content: []*yaml.Node{merged}}
	}
	for _, base := range merged.Content {
		if base.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("line %d: << merges only mappings", base.Line)
		}
		plain = withDefaults(plain, base)
	}
	return plain, nil
}

// takeKey removes a key from a mapping and returns its value, or nil.
func takeKey(mapping *yaml.Node, key string) *yaml.Node {
	if mapping.Kind != yaml.MappingNode {
		return nil
	}
	for i := 0; i < len(mapping.Content); i += 2 {
		if strings.EqualFold(mapping.Content[i].Value, key) {
			value := mapping.Content[i+1]
			mapping.Content = slices.Delete(mapping.Content, i, i+2)
			return value
		}
	}
	return nil
}

// withDefaults returns mapping with those keys of defaults that it lacks.
func withDefaults(mapping, defaults *yaml.Node) *yaml.Node {
	present := map[string]bool{}
	for i := 0; i < len(mapping.Content); i += 2 {
		present[strings.ToLower(mapping.Content[i].Value)] = true
	}
	merged := *mapping
	merged.Content = slices.Clone(mapping.Content)
	for i := 0; i+1 < len(defaults.Content); i += 2 {
		if !present[strings.ToLower(defaults.Content[i].Value)] {
			merged.Content = append(merged.Content, defaults.Content[i], defaults.Content[i+1])
		}
	}
	return &merged
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}
