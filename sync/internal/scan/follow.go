package scan

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// The server ends a kind's watches about a second after its CRD changes, once the requests under
// the former spec are done. That end shows that the new spec is in effect. A proxy or a hanging
// request can delay it, so the wait has a limit.
const (
	shortestChangeover = time.Second
	longestChangeover  = 15 * time.Second
)

var (
	errBrokeOff    = errors.New("the watch broke off")
	errNoneToWatch = errors.New("the kind had no objects")
	errNewWriter   = errors.New("a client began to write through another version")
)

type watchedObject struct {
	stream int
	object string
}

// watch returns once the watch is open, so that the list which follows leaves no gap.
func (s *Scan) watch(ctx context.Context, stream int) {
	listing := s.streams[stream].listing
	watch, err := s.client.Watch(ctx, listing, "")
	if err != nil {
		s.listed.Unwatched = err
		return
	}
	s.watchers.Go(func() {
		for err == nil {
			err = watch.Each(func(object *unstructured.Unstructured, deleted bool) { s.receive(ctx, stream, object, deleted) })
			switch cutover := s.cutoverTime(); {
			case ctx.Err() != nil:
				return
			case cutover.IsZero() && err == nil:
				watch, err = s.client.Watch(ctx, listing, watch.ResourceVersion)
			case cutover.IsZero(): // The error ends the loop.
			case time.Since(cutover) >= shortestChangeover || s.storesInNewVersion():
				return
			default:
				// A new watch might be served under the new schema, which would prune the very values to look for.
				err = errBrokeOff
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.gap = err
	})
}

func (s *Scan) receive(ctx context.Context, stream int, object *unstructured.Unstructured, deleted bool) {
	notes, err := s.inspect(ctx, stream, Sighting{Object: object, Watched: true, Deleted: deleted})
	s.mu.Lock()
	defer s.mu.Unlock()
	switch key := (watchedObject{stream, cluster.ObjectName(object)}); {
	case err != nil:
		s.gap = err
	case deleted:
		s.watched[key] = nil
	case slices.ContainsFunc(notes, func(n note) bool { return n.effect == Written && slices.Contains(s.skipped, n.endpoint) }):
		s.gap = errNewWriter
	case !s.cutover.IsZero():
		// A later write that lacks a value may be the very one that erased it.
		s.watched[key] = sortNotes(append(s.watched[key], notes...))
	default:
		s.watched[key] = notes
	}
}

func (s *Scan) cutoverTime() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cutover
}

// storesInNewVersion reports whether the live CRD lacks the next storage version.
// The watches then end early, at the first object that is stored in it.
func (s *Scan) storesInNewVersion() bool {
	return crdspec.Version(s.change.Live, crdspec.Storage(s.change.Next)) == nil
}

// skipIfUnused skips, and records, a view that concerns only a version's writers if that version has none.
// Listing it would need the conversion webhook, which may be down already.
func (s *Scan) skipIfUnused(v *view) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v == nil || !v.onlyWriters || s.withWatched(s.listed.clone()).WrittenThrough(v.version).Count > 0 {
		return false
	}
	s.skipped = append(s.skipped, v.version)
	return true
}

// Result returns what the list showed, and what has been written since.
func (s *Scan) Result() *Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.withWatched(s.listed.clone())
}

// Cutover returns the Result just before the CRD is written. Finish reports the writes that come later.
func (s *Scan) Cutover() *Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	result := s.withWatched(s.listed.clone())
	clear(s.watched)
	s.cutover = time.Now()
	return result
}

func (s *Scan) withWatched(result *Result) *Result {
	for _, key := range slices.SortedFunc(maps.Keys(s.watched), func(a, b watchedObject) int { return strings.Compare(a.object, b.object) }) {
		result.add(key.object, s.watched[key])
	}
	return result
}

// IsCurrent reports whether every write since the list has been seen.
func (s *Scan) IsCurrent() bool {
	return s.listed.Unwatched == nil && !s.HasGap()
}

// StillHarms reports whether a harm that the list found in an object has outlasted the writes since.
// A Result keeps what the list found either way.
func (s *Scan) StillHarms(object string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	isHarm := func(n note) bool {
		return n.effect <= Invalid || n.effect == NamesRemoved || n.effect == Written && slices.Contains(s.withdrawn, n.endpoint)
	}
	written := false
	for stream := range s.streams {
		notes, seen := s.watched[watchedObject{stream, object}]
		if slices.ContainsFunc(notes, isHarm) {
			return true
		}
		written = written || seen
	}
	return !written
}

// HasGap reports whether a watch broke off, and could not go on from there.
func (s *Scan) HasGap() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gap != nil
}

// AwaitChangeover returns when the CRD that was written after Cutover is in effect, and closes the Scan.
func (s *Scan) AwaitChangeover() {
	defer time.AfterFunc(longestChangeover, s.stop).Stop()
	s.watchers.Wait()
	s.Close()
}

// Finish calls AwaitChangeover, and returns the effects on the objects that were written since Cutover.
// Until they end, the watches show the objects under the former schema, which hides nothing.
func (s *Scan) Finish(ctx context.Context) *Result {
	s.AwaitChangeover()
	result := s.withWatched(&Result{mayRepeat: true, allObjects: s.change.AllObjects, Unwatched: s.gap})
	if !s.storesInNewVersion() || s.listed.Of(Lost).Count > 0 {
		return result
	}
	// The values that the new storage version lacks can be read until their object's next write.
	for i, stream := range s.streams {
		if v := stream.view; v != nil && !crdspec.HasWebhook(s.change.Next) && v.next.schemas[v.version] == v.schema && slices.Contains(v.next.served, v.version) {
			_ = s.list(ctx, i, result.add) // If the list fails, what the watches saw still stands.
		}
	}
	return result
}

// Close ends the watches.
func (s *Scan) Close() {
	s.stop()
	s.watchers.Wait()
}
