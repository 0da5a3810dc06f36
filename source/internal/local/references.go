package local

import (
	"io"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

// No Chart.yaml or kustomization comes near this size.
const maxMetadataSize = 1 << 20

// references returns the paths by which a chart or a kustomization may refer
// to something outside its own folder. It takes any value that looks like one,
// since an extra path is only hashed.
func references(file string) []string {
	switch filepath.Base(file) {
	case "Chart.yaml", "requirements.yaml", "kustomization.yaml", "kustomization.yml", "Kustomization":
	default:
		return nil
	}
	content, err := os.Open(file)
	if err != nil {
		return nil
	}
	defer content.Close()
	var document yaml.Node
	if yaml.NewDecoder(io.LimitReader(content, maxMetadataSize)).Decode(&document) != nil {
		return nil // The render reports it, with the line.
	}
	return pathsIn(&document)
}

func pathsIn(node *yaml.Node) []string {
	var paths []string
	// A generator's file may be written KEY=PATH.
	value := strings.TrimPrefix(node.Value[strings.Index(node.Value, "=")+1:], "file://")
	if node.Kind == yaml.ScalarNode && strings.Contains(value, "..") {
		paths = append(paths, value)
	}
	for _, child := range node.Content {
		paths = append(paths, pathsIn(child)...)
	}
	return paths
}
