package statuspage

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/html"

	"github.com/crdsync/crdsync/report"
)

const markup = `"'><script>document.body.remove()</script><img src=x onerror="document.body.remove()"><b>&amp;</b>`

// withMarkup has markup in every field that a source or a user can fill.
func withMarkup() Status {
	blocking := report.Finding{Code: markup, Blocking: true, CRD: markup, Message: "blocking " + markup, Count: 1, Objects: []string{markup}}
	note := report.Finding{Code: markup, CRD: markup, Message: "note " + markup}
	return Status{
		Version: markup, Namespace: markup, ConfigError: errors.New("config " + markup), ReadError: errors.New("read " + markup),
		Sources: []Source{{Source: report.Source{
			Name: markup, Version: markup, Revision: markup, State: markup, Error: "error " + markup,
			CRDs: []report.CRD{{Name: markup, Action: markup}}, Findings: []report.Finding{blocking, note},
		}}},
	}
}

func handlerOf(status Status) http.Handler {
	return Handler(func(context.Context) Status { return status })
}

func request(t *testing.T, status Status, method, path string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	handlerOf(status).ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), method, path, nil))
	return response
}

// texts returns the text of each element with one of the tags, in order.
func texts(t *testing.T, document string, tags ...string) (found []string) {
	t.Helper()
	root, err := html.Parse(strings.NewReader(document))
	if err != nil {
		t.Fatal(err)
	}
	for element := range root.Descendants() {
		if element.Type != html.ElementNode || !slices.Contains(tags, element.Data) {
			continue
		}
		var text strings.Builder
		for node := range element.Descendants() {
			if node.Type == html.TextNode {
				text.WriteString(node.Data)
			}
		}
		found = append(found, strings.Join(strings.Fields(text.String()), " "))
	}
	return found
}

func wantMarkupAsText(t *testing.T, document string) {
	t.Helper()
	if injected := texts(t, document, "script", "img", "b"); len(injected) > 0 {
		t.Errorf("markup became %d elements:\n%s", len(injected), document)
	}
	shown := texts(t, document, "p", "pre")
	for _, where := range []string{"blocking", "note", "error", "config", "read"} {
		if !slices.Contains(shown, where+" "+markup) {
			t.Errorf("the %s message is not shown as it was written: %q", where, shown)
		}
	}
}

func TestMarkupStaysText(t *testing.T) {
	wantMarkupAsText(t, request(t, withMarkup(), http.MethodGet, "/").Body.String())
}

func TestSourcesComeByWave(t *testing.T) {
	source := func(name string, wave int, state report.State) Source {
		return Source{Source: report.Source{Name: name, State: state}, Wave: wave}
	}
	gone := source("gone", 0, report.Failed)
	gone.Removed = true
	body := request(t, Status{Sources: []Source{
		gone, source("last", 10, report.Waiting), source("z", 2, report.Blocked), source("a", 2, report.Ready), source("first", -1, report.Ready),
	}}, http.MethodGet, "/").Body.String()

	want := []string{"2 Ready", "1 Blocked", "1 Waiting", "Wave -1", "first", "Wave 2", "z", "a", "Wave 10", "last", "No longer in the config", "gone"}
	if diff := cmp.Diff(want, texts(t, body, "li", "h2", "h3")); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestOnlyNotesAreFoldedAway(t *testing.T) {
	body := request(t, Status{Sources: []Source{{Source: report.Source{Findings: []report.Finding{
		{Code: report.DataLoss, Blocking: true, Message: "Fix the objects.", Count: 30, Objects: []string{"shop/a"}},
		{Code: report.VersionInUse, Allowed: true},
	}}}}}, http.MethodGet, "/").Body.String()

	if folded := texts(t, body, "details")[0]; strings.Contains(folded, "DataLoss") || !strings.Contains(folded, "VersionInUse allowed") {
		t.Errorf("folded away: %s", folded)
	}
	if all := texts(t, body, "article")[0]; !strings.Contains(all, "DataLoss Fix the objects. 30 objects, such as shop/a") {
		t.Errorf("the finding is not whole: %s", all)
	}
}

func TestNoSourcesIsNotSaidOfUnreadInventories(t *testing.T) {
	for _, err := range []error{nil, errors.New("forbidden")} {
		body := request(t, Status{ReadError: err}, http.MethodGet, "/").Body.String()
		if strings.Contains(body, "No sources yet") != (err == nil) {
			t.Errorf("with the error %v:\n%s", err, body)
		}
	}
}

func TestPageIsReadOnlyAndUnderItsPolicy(t *testing.T) {
	for call, want := range map[string]int{
		"GET /": http.StatusOK, "GET /style.css": http.StatusOK, "GET /page.html": http.StatusNotFound, "GET /metrics": http.StatusNotFound,
		"POST /": http.StatusMethodNotAllowed, "DELETE /": http.StatusMethodNotAllowed,
	} {
		method, path, _ := strings.Cut(call, " ")
		response := request(t, Status{}, method, path)
		if policy := response.Header().Get("Content-Security-Policy"); response.Code != want || !strings.HasPrefix(policy, "default-src 'none';") {
			t.Errorf("%s: want %d, got %d under the policy %q", call, want, response.Code, policy)
		}
	}
}
