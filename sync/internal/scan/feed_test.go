package scan

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// feed answers lists with fixed objects, one to a page, and watches with the events that a test sends.
// It does nothing of what an API server decides: end-to-end tests cover that.
type feed struct {
	client *cluster.Client
	// events go to the open watch. An empty one ends it.
	events chan string

	mu      sync.Mutex
	objects []crschema.Object
	// forbidden is "list" or "watch".
	forbidden string
	// requests are like "list v1", "list v1 metadata" or "watch v1 from 7". Only the first page of a list counts.
	requests []string
}

func newFeed(t *testing.T, objects ...crschema.Object) *feed {
	f := &feed{objects: objects, events: make(chan string)}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.client = must(cluster.New(&rest.Config{Host: server.URL, QPS: -1}))
	return f
}

func (f *feed) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	version, query := path.Base(path.Dir(r.URL.Path)), r.URL.Query()
	switch {
	case r.URL.Path == "/version":
		fmt.Fprint(w, `{"gitVersion": "v1.34.3"}`)
	case query.Has("fieldSelector"):
		fmt.Fprint(w, `{"metadata": {"resourceVersion": "7"}}`)
	case query.Has("watch"):
		if f.admits(w, "watch "+version+" from "+query.Get("resourceVersion")) {
			f.watch(w, r)
		}
	case query.Has("continue"):
		f.page(w, must(strconv.Atoi(query.Get("continue"))))
	case strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata"):
		version += " metadata"
		fallthrough
	default:
		if f.admits(w, "list "+version) {
			f.page(w, 0)
		}
	}
}

func (f *feed) admits(w http.ResponseWriter, request string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.requests = append(f.requests, request)
	if verb, _, _ := strings.Cut(request, " "); verb == f.forbidden {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "message": "forbidden by the test"}`)
		return false
	}
	return true
}

func (f *feed) page(w http.ResponseWriter, at int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	end, token := min(at+1, len(f.objects)), ""
	if end < len(f.objects) {
		token = strconv.Itoa(end)
	}
	fmt.Fprintf(w, `{"metadata": {"continue": %q}, "items": %s}`, token, must(json.Marshal(f.objects[at:end])))
}

func (f *feed) watch(w http.ResponseWriter, r *http.Request) {
	for {
		w.(http.Flusher).Flush()
		select {
		case <-r.Context().Done():
			return
		case event := <-f.events:
			if event == "" {
				return
			}
			fmt.Fprintln(w, event)
		}
	}
}

func (f *feed) send(events ...string) {
	for _, event := range events {
		f.events <- event
	}
}

func (f *feed) setObjects(objects ...crschema.Object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.objects = objects
}

func (f *feed) wantRequests(t *testing.T, want ...string) {
	t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.requests, want) {
		t.Errorf("got the requests %q, want %q", f.requests, want)
	}
}

func event(eventType string, o crschema.Object) string {
	return fmt.Sprintf(`{"type": %q, "object": %s}`, eventType, must(json.Marshal(o)))
}

func withMetadata(o crschema.Object, key string, value any) crschema.Object {
	o["metadata"].(map[string]any)[key] = value
	return o
}
