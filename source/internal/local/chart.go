package local

import (
	"archive/tar"
	"compress/gzip"
	"io"
	"os"
	"path"
	"path/filepath"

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
