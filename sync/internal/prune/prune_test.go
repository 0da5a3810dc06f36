package prune

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

const (
	groupPath = "/apis/example.com"
	listPath  = "/apis/example.com/v1/widgets"
)

var departed = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// answer is a fixed reply to a request.
type answer struct {
	code int
	body string
}

// unusedKind returns the answers for a kind that is served and has no objects, by path.
func unusedKind() map[string]answer {
	return map[string]answer{
		groupPath:         {http.StatusOK, `{"versions": [{"version": "v1"}]}`},
		groupPath + "/v1": {http.StatusOK, `{"resources": [{"name": "widgets"}]}`},
		listPath:          {http.StatusOK, `{"items": []}`},
	}
}

func failure(code int, message string) answer {
	return answer{code, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d, "message": %q}`, code, message)}
}

// prunable returns a candidate that every guard lets go, and only just: it is at the limit, at the end of its grace period.
func prunable(t *testing.T, answers map[string]answer) *Candidate {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a, known := answers[r.URL.Path+r.URL.Query().Get("continue")]
		if !known || r.Method != http.MethodGet {
			t.Errorf("a guard made the request %s %s", r.Method, r.URL)
			a = failure(http.StatusBadRequest, "")
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(a.code)
		fmt.Fprint(w, a.body)
	}))
	t.Cleanup(server.Close)
	client, err := cluster.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	owner := inventory.Owner{Namespace: "crdsync-system", Source: "widgets"}
	return &Candidate{
		Client: client, Owner: owner, Ready: true, Recorded: true, Now: departed.Add(time.Hour),
		Source: config.Source{Prune: true, PruneLimit: 3, PruneAfter: time.Hour},
		Entry:  inventory.Entry{UID: "the-uid", Departure: &inventory.Departure{Time: departed, Count: 3}},
		Live: &cluster.Metadata{ObjectMeta: metav1.ObjectMeta{
			Name: "widgets.example.com", UID: "the-uid",
			Labels:      map[string]string{inventory.SourceLabel: owner.Source},
			Annotations: map[string]string{inventory.OwnerAnnotation: owner.ID()},
		}},
		OtherClaim: func(context.Context, string) (string, error) { return "", nil },
	}
}

func wantReason(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("got the reason %q, want %q", got, want)
	}
}

// An empty reason means that the CRD may be deleted.
func TestGuards(t *testing.T) {
	claim := func(source string, err error) func(*Candidate) {
		return func(c *Candidate) {
			c.OtherClaim = func(context.Context, string) (string, error) { return source, err }
		}
	}
	for name, tc := range map[string]struct {
		edit   func(*Candidate)
		reason string
	}{
		"every guard agrees":                 {func(*Candidate) {}, ""},
		"exclude matches it":                 {func(c *Candidate) { c.Source.Exclude = []string{"widgets.*"} }, "a filter never deletes"},
		"exclude matches another CRD":        {func(c *Candidate) { c.Source.Exclude = []string{"gadgets.*"} }, ""},
		"include leaves it out":              {func(c *Candidate) { c.Source.Include = []string{"gadgets.*"} }, "a filter never deletes"},
		"include matches it":                 {func(c *Candidate) { c.Source.Include = []string{"*.example.com"} }, ""},
		"pruning is off":                     {func(c *Candidate) { c.Source.Prune = false }, "set prune: true"},
		"the source is not Ready":            {func(c *Candidate) { c.Ready = false }, "not Ready"},
		"the inventory entry was rebuilt":    {func(c *Candidate) { c.Recorded = false }, "rebuilt"},
		"someone created it anew":            {func(c *Candidate) { c.Live.UID = "another" }, "its UID is not the recorded one"},
		"it lost the source's label":         {func(c *Candidate) { c.Live.Labels = nil }, "no longer carries this source's marks"},
		"it is another namespace's":          {func(c *Candidate) { c.Live.Annotations[inventory.OwnerAnnotation] = "other_widgets" }, "no longer carries this source's marks"},
		"it opted out":                       {func(c *Candidate) { c.Live.Annotations[marks.Prune] = "disabled" }, marks.Prune},
		"it opted out in another case":       {func(c *Candidate) { c.Live.Annotations[marks.Prune] = " Disabled\n" }, marks.Prune},
		"the annotation has another value":   {func(c *Candidate) { c.Live.Annotations[marks.Prune] = "enabled" }, ""},
		"one CRD too many left":              {func(c *Candidate) { c.Entry.Departure.Count++ }, "set pruneLimit: 4"},
		"a second of pruneAfter is left":     {func(c *Candidate) { c.Now = c.Now.Add(-time.Second) }, "runs until 2030-01-01T01:00:00Z"},
		"another source has it":              {claim("gadgets", nil), `another source, "gadgets"`},
		"the other inventories are unknown":  {claim("", errors.New("no answer")), "another inventory may have it: no answer"},
		"a filter is named before a setting": {func(c *Candidate) { c.Source.Exclude, c.Source.Prune = []string{"*"}, false }, "a filter never deletes"},
	} {
		t.Run(name, func(t *testing.T) {
			// The objects are listed last, so a CRD that another guard keeps costs no request.
			var answers map[string]answer
			if tc.reason == "" {
				answers = unusedKind()
			}
			c := prunable(t, answers)
			tc.edit(c)
			wantReason(t, Hold(t.Context(), c), tc.reason)
		})
	}
}

func TestOnlyAnEmptyListLetsACRDGo(t *testing.T) {
	const oneObject, firstPage = `{"items": [{"metadata": {"name": "a"}}]}`, `{"metadata": {"continue": "/2"}, "items": []}`
	for name, tc := range map[string]struct {
		answers map[string]answer
		reason  string
	}{
		"the list has an object":         {map[string]answer{listPath: {200, oneObject}}, "it has objects"},
		"only the second page has one":   {map[string]answer{listPath: {200, firstPage}, listPath + "/2": {200, oneObject}}, "it has objects"},
		"both pages are empty":           {map[string]answer{listPath: {200, firstPage}, listPath + "/2": {200, `{"items": []}`}}, ""},
		"the list is forbidden":          {map[string]answer{listPath: failure(403, "the user cannot list widgets")}, `resources: ["widgets"], verbs: ["list"]`},
		"the list fails":                 {map[string]answer{listPath: failure(500, "")}, "cannot be listed"},
		"the list is not found":          {map[string]answer{listPath: failure(404, "")}, "cannot be listed"},
		"the list is cut short":          {map[string]answer{listPath: {200, `{"items": [`}}, "cannot be listed"},
		"discovery fails":                {map[string]answer{groupPath: failure(500, "")}, "cannot be listed"},
		"the group serves no version":    {map[string]answer{groupPath: failure(404, "")}, "it serves no version"},
		"the group serves only its peer": {map[string]answer{groupPath + "/v1": {200, `{"resources": [{"name": "gadgets"}]}`}}, "it serves no version"},
	} {
		t.Run(name, func(t *testing.T) {
			answers := unusedKind()
			maps.Copy(answers, tc.answers)
			wantReason(t, Hold(t.Context(), prunable(t, answers)), tc.reason)
		})
	}
}

func TestARefusedDeleteIsRememberedForAnHour(t *testing.T) {
	for name, tc := range map[string]struct {
		uid    types.UID
		after  time.Duration
		reason string
	}{
		"the same CRD within the hour": {"the-uid", time.Hour - time.Second, "refused"},
		"the same CRD after the hour":  {"the-uid", time.Hour, ""},
		"a CRD that was created anew":  {"another", 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var refusals Refusals
			refusals.add("the-uid", "refused", departed)
			wantReason(t, refusals.recent(tc.uid, departed.Add(tc.after)), tc.reason)
		})
	}
}

func TestGuardLifted(t *testing.T) {
	for name, tc := range map[string]struct {
		value   string
		deleted *metav1.Time
		want    bool
	}{
		"crdsync set the annotation, and the CRD stayed": {marks.Pruning, nil, true},
		"crdsync set it, and the CRD is being deleted":   {marks.Pruning, &metav1.Time{Time: departed}, false},
		"a person set it": {"true", nil, false},
	} {
		crd := &cluster.Metadata{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{marks.AllowDelete: tc.value}, DeletionTimestamp: tc.deleted}}
		if got := GuardLifted(crd); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
