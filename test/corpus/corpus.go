// Package corpus gives tests the real charts and manifests in the folder that
// CRDSYNC_CORPUS names.
package corpus

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

const variable = "CRDSYNC_CORPUS"

// Entry is one archive, how to render it, and what that yields.
type Entry struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// File is the absolute path of the archive.
	File string `json:"file"`
	// Type is chart, tree or kustomize.
	Type string `json:"type"`
	// Path is inside the archive, and empty for a chart.
	Path        string         `json:"path"`
	Values      map[string]any `json:"values"`
	ReleaseName string         `json:"releaseName"`
	Namespace   string         `json:"namespace"`
	// CRDs holds, by name, what Helm or kustomize itself yields.
	CRDs map[string]CRD `json:"crds"`
}

// CRD is what the index knows of one CRD.
type CRD struct {
	APIVersion string   `json:"apiVersion"`
	Versions   []string `json:"versions"`
	Storage    string   `json:"storage"`
}

// Available reports whether there is a corpus.
func Available() bool {
	return os.Getenv(variable) != ""
}

// All returns every entry, or skips the test if there is no corpus.
func All(tb testing.TB) []Entry {
	tb.Helper()
	if !Available() {
		tb.Skipf("skipped: set %s to a folder of real charts with an index.json", variable)
	}
	dir, err := filepath.Abs(os.Getenv(variable))
	if err != nil {
		tb.Fatal(err)
	}
	index, err := os.ReadFile(filepath.Join(dir, "index.json"))
	if err != nil {
		tb.Fatalf("%s: %v", variable, err)
	}
	var entries []Entry
	if err := json.Unmarshal(index, &entries); err != nil {
		tb.Fatalf("%s: index.json: %v", variable, err)
	}
	for i := range entries {
		entries[i].File = filepath.Join(dir, filepath.FromSlash(entries[i].File))
	}
	return entries
}

// Get returns one entry, or skips the test if there is no corpus.
func Get(tb testing.TB, name, version string) Entry {
	tb.Helper()
	for _, entry := range All(tb) {
		if entry.Name == name && entry.Version == version {
			return entry
		}
	}
	tb.Fatalf("the corpus has no %s %s", name, version)
	return Entry{}
}

var whole = flag.Bool("whole-corpus", false, "run the slow tests on every project of the corpus")

// Sample is All for a test that is slow on each entry. Without -whole-corpus it returns only a few projects.
func Sample(tb testing.TB) []Entry {
	tb.Helper()
	return slices.DeleteFunc(slices.Clone(All(tb)), func(entry Entry) bool {
		return !*whole && !slices.Contains([]string{"cert-manager", "cluster-api", "keda"}, entry.Name)
	})
}
