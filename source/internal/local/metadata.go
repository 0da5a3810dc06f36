package local

import (
	"archive/tar"
	"compress/gzip"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Helm packs Chart.yaml first, but tar may put it anywhere. This bounds the search for it.
const maxSearch = 128 << 20

// ChartName returns the name in Chart.yaml if location is a chart's folder or
// archive, and else "".
func ChartName(location string) string {
	if info, err := os.Stat(location); err == nil && info.IsDir() {
		location = filepath.Join(location, "Chart.yaml")
	}
	if info, err := os.Stat(location); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(location)
	if err != nil {
		return ""
	}
	defer file.Close()
	if filepath.Base(location) == "Chart.yaml" {
		return nameIn(file)
	}
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return ""
	}
	for entries := tar.NewReader(io.LimitReader(unzipped, maxSearch)); ; {
		header, err := entries.Next()
		if err != nil {
			return ""
		}
		if name := path.Clean(header.Name); path.Base(name) == "Chart.yaml" && path.Dir(path.Dir(name)) == "." {
			return nameIn(entries)
		}
	}
}

func nameIn(metadata io.Reader) string {
	var chart struct {
		Name string `yaml:"name"`
	}
	if yaml.NewDecoder(io.LimitReader(metadata, maxMetadataSize)).Decode(&chart) != nil {
		return ""
	}
	return chart.Name
}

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
