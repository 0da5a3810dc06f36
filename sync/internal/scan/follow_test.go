package scan

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crdsync/crdsync/sync/internal/crschema"
)

const (
	endOfStream = ""
	expired     = `{"type": "ERROR", "object": {"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}}`
)

func follow(t *testing.T, f *feed, c Change) *Scan {
	s := Run(t.Context(), f.client, c, Follow)
	t.Cleanup(s.Close)
	return s
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	if err := wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil }); err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

// deliver returns once the scan has taken in the events, which it does in order.
func deliver(t *testing.T, f *feed, s *Scan, events ...string) {
	t.Helper()
	f.send(append(events, event("ADDED", plain("last")))...)
	waitUntil(t, "the events arrive", func() bool { return slices.Contains(s.Result().Of(Exists).Sample, "last") })
}

func wantLost(t *testing.T, r *Result, want ...string) {
	t.Helper()
	if got := r.Of(Lost); !slices.Equal(got.Sample, want) || got.Count != len(want) {
		t.Errorf("got %d objects that lose a value, %q, want %q", got.Count, got.Sample, want)
	}
}

func TestWritesAfterTheList(t *testing.T) {
	for name, tc := range map[string]struct {
		listed crschema.Object
		events []string
		lost   []string
	}{
		"a harmless write":                        {plain("a"), []string{event("MODIFIED", plain("a"))}, nil},
		"a listed object gains the value":         {plain("a"), []string{event("MODIFIED", red("a"))}, []string{"a"}},
		"a new object has the value":              {plain("a"), []string{event("ADDED", red("b"))}, []string{"b"}},
		"a new object has it, and gives it up":    {plain("a"), []string{event("ADDED", red("b")), event("MODIFIED", plain("b"))}, nil},
		"a new object has it, and is deleted":     {plain("a"), []string{event("ADDED", red("b")), event("DELETED", red("b"))}, nil},
		"an object in both list and watch is one": {red("b"), []string{event("ADDED", red("a")), event("MODIFIED", red("b"))}, []string{"b", "a"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFeed(t, tc.listed)
			s := follow(t, f, removesColour())
			deliver(t, f, s, tc.events...)
			wantLost(t, s.Result(), tc.lost...)
			wantLost(t, s.Cutover(), tc.lost...)
			f.wantRequests(t, "watch v1 from 7", "list v1")
			if !s.IsCurrent() {
				t.Error("the scan is not current")
			}
		})
	}
}

func TestAWatchThatEndsGoesOnFromItsLastEvent(t *testing.T) {
	f := newFeed(t)
	s := follow(t, f, removesColour())
	f.send(event("BOOKMARK", withMetadata(red("bookmark"), "resourceVersion", "9")), endOfStream)
	deliver(t, f, s, event("ADDED", red("a")))
	wantLost(t, s.Result(), "a")
	f.wantRequests(t, "watch v1 from 7", "list v1", "watch v1 from 9")
	if !s.IsCurrent() {
		t.Error("the scan is not current")
	}
}

func TestAScanKnowsWhenItMayHaveMissedAWrite(t *testing.T) {
	t.Run("the watch is forbidden", func(t *testing.T) {
		f := newFeed(t, red("a"))
		f.forbidden = "watch"
		s := follow(t, f, removesColour())
		wantLost(t, s.Result(), "a")
		if s.IsCurrent() || s.HasGap() || s.Result().Unwatched == nil {
			t.Errorf("got current %t, gap %t and the reason %v", s.IsCurrent(), s.HasGap(), s.Result().Unwatched)
		}
	})
	t.Run("the server says that events are missing", func(t *testing.T) {
		f := newFeed(t)
		s := follow(t, f, removesColour())
		f.send(expired)
		if waitUntil(t, "the gap is known", s.HasGap); s.IsCurrent() {
			t.Error("the scan is current")
		}
	})
	t.Run("a client begins to write through a version that was not listed", func(t *testing.T) {
		f := newFeed(t)
		s := follow(t, f, change(withWebhook(crd(v1("size"), beta("colour"))), crd(v1("size"), beta("colour"))))
		if deliver(t, f, s, event("ADDED", object("a", "spec: {}", applies("flux", "v1", 0, "")))); s.HasGap() {
			t.Fatal("a write through the listed version left a gap")
		}
		f.send(event("ADDED", object("b", "spec: {}", applies("flux", "v1beta1", 0, ""))))
		waitUntil(t, "the gap is known", s.HasGap)
	})
}

func TestWritesInTheLastMoment(t *testing.T) {
	for name, tc := range map[string]struct {
		events []string
		// endsAfter is the time from the cutover to the end of the watch.
		endsAfter time.Duration
		lost      []string
		unwatched error
	}{
		"nothing arrives":                           {endsAfter: time.Second},
		"a value arrives":                           {events: []string{event("ADDED", red("b"))}, endsAfter: time.Second, lost: []string{"b"}},
		"a later write may have erased it":          {events: []string{event("ADDED", red("b")), event("MODIFIED", plain("b"))}, endsAfter: time.Second, lost: []string{"b"}},
		"the watch ends too early to have seen all": {endsAfter: -time.Hour, unwatched: errBrokeOff},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFeed(t)
			s := follow(t, f, removesColour())
			deliver(t, f, s, event("ADDED", red("a")))
			wantLost(t, s.Cutover(), "a")
			s.mu.Lock()
			s.cutover = s.cutover.Add(-tc.endsAfter) // Moving the clock spares the wait.
			s.mu.Unlock()
			f.send(append(tc.events, endOfStream)...)
			result := s.Finish(t.Context())
			if wantLost(t, result, tc.lost...); !errors.Is(result.Unwatched, tc.unwatched) {
				t.Errorf("got the reason %v, want %v", result.Unwatched, tc.unwatched)
			}
			f.wantRequests(t, "watch v1 from 7", "list v1")
		})
	}
}

// A watch ends at the first object in a storage version that it does not know.
func TestANewStorageVersionIsListedOnceMore(t *testing.T) {
	f := newFeed(t, plain("a"))
	s := follow(t, f, change(crd(v1("size", "colour")), crd(v2("size"), v1("size", "colour"))))
	wantLost(t, s.Cutover())
	f.setObjects(red("a"))
	f.send(endOfStream)
	result := s.Finish(t.Context())
	if wantLost(t, result, "a"); result.Unwatched != nil {
		t.Errorf("the early end of the watch counted as a gap: %v", result.Unwatched)
	}
}
