package server

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

const linkMark = "\x00link to "

// Link returns the content that stands for a symbolic link in a map of files.
func Link(target string) string { return linkMark + target }

// TarGz packs files, which maps paths to content. Equal files give equal bytes.
func TarGz(t testing.TB, files map[string]string) []byte {
	t.Helper()
	var packed bytes.Buffer
	zipped, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	check(t, err)
	entries := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		content := files[name]
		if target, ok := strings.CutPrefix(content, linkMark); ok {
			check(t, entries.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}))
			continue
		}
		check(t, entries.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		_, err := io.WriteString(entries, content)
		check(t, err)
	}
	check(t, errors.Join(entries.Close(), zipped.Close()))
	return packed.Bytes()
}

// Chart packs a chart from files whose paths start at its folder. It adds a
// Chart.yaml unless files has one.
func Chart(t testing.TB, name, version string, files map[string]string) []byte {
	t.Helper()
	inFolder := map[string]string{name + "/Chart.yaml": fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %q\n", name, version)}
	for path, content := range files {
		inFolder[name+"/"+path] = content
	}
	return TarGz(t, inFolder)
}

// Untar returns the files and links of a tar.gz.
func Untar(t testing.TB, tgz []byte) map[string]string {
	t.Helper()
	unzipped, err := gzip.NewReader(bytes.NewReader(tgz))
	check(t, err)
	files := map[string]string{}
	for entries := tar.NewReader(unzipped); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		check(t, err)
		switch name := strings.TrimPrefix(header.Name, "./"); header.Typeflag {
		case tar.TypeReg:
			content, err := io.ReadAll(entries)
			check(t, err)
			files[name] = string(content)
		case tar.TypeSymlink:
			files[name] = Link(header.Linkname)
		}
	}
}

// WriteFiles writes files under dir, and returns dir.
func WriteFiles(t testing.TB, dir string, files map[string]string) string {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o750))
		if target, ok := strings.CutPrefix(content, linkMark); ok {
			check(t, os.Symlink(target, path))
		} else {
			check(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
	return dir
}

type chartMetadata struct {
	APIVersion string `json:"apiVersion" yaml:"apiVersion"`
	Name       string `json:"name"       yaml:"name"`
	Version    string `json:"version"    yaml:"version"`
}

func metadataOf(t testing.TB, tgz []byte) chartMetadata {
	t.Helper()
	var metadata chartMetadata
	for name, content := range Untar(t, tgz) {
		if _, inner, _ := strings.Cut(name, "/"); inner == "Chart.yaml" {
			check(t, yaml.Unmarshal([]byte(content), &metadata))
			return metadata
		}
	}
	t.Fatal("the archive is not a chart: it has no FOLDER/Chart.yaml")
	return metadata
}
