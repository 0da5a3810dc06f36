package server

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sigs.k8s.io/yaml"
)

// ChartRepo is a Helm chart repository, and serves any other file too. It
// answers conditional requests by ETag.
type ChartRepo struct {
	*Server
	// URL is the repository, without a final slash.
	URL string

	files    sync.Map // by name, []byte
	indexing sync.Mutex
	entries  map[string][]indexEntry
}

type indexEntry struct {
	chartMetadata
	Digest string   `json:"digest"`
	URLs   []string `json:"urls"`
}

// NewChartRepo starts an empty chart repository.
func NewChartRepo(t testing.TB, options ...Option) *ChartRepo {
	t.Helper()
	c := &ChartRepo{entries: map[string][]indexEntry{}}
	c.Server = New(t, http.HandlerFunc(c.serveFile), options...)
	c.URL = c.BaseURL()
	c.writeIndex()
	return c
}

func (c *ChartRepo) serveFile(w http.ResponseWriter, r *http.Request) {
	stored, _ := c.files.Load(strings.TrimPrefix(r.URL.Path, "/"))
	data, ok := stored.([]byte)
	if !ok {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("ETag", `"`+hashOf(data).Hex+`"`)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
}

// Put serves a file, and returns its URL.
func (c *ChartRepo) Put(name string, data []byte) string {
	c.files.Store(name, data)
	return c.URL + "/" + name
}

// Add publishes a chart as NAME-VERSION.tgz, in place of any of that version.
func (c *ChartRepo) Add(tgz []byte) {
	c.t.Helper()
	chart := metadataOf(c.t, tgz)
	file := chart.Name + "-" + chart.Version + ".tgz"
	c.Put(file, tgz)

	c.indexing.Lock()
	defer c.indexing.Unlock()
	others := slices.DeleteFunc(c.entries[chart.Name], func(e indexEntry) bool { return e.Version == chart.Version })
	c.entries[chart.Name] = append(others, indexEntry{chart, hashOf(tgz).Hex, []string{file}})
	c.writeIndex()
}

func (c *ChartRepo) writeIndex() {
	c.t.Helper()
	index, err := yaml.Marshal(map[string]any{"apiVersion": "v1", "entries": c.entries})
	check(c.t, err)
	c.Put("index.yaml", index)
}
