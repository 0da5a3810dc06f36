package scan

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// The server ends a kind's watches a second after the last request under the former
// spec. A proxy in between, or a request that hangs, is not waited for past this.
const longestChangeover = 15 * time.Second

type arrival struct {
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
			if s.isEnding() || ctx.Err() != nil {
				return
			}
			if err == nil {
				watch, err = s.client.Watch(ctx, listing, watch.ResourceVersion)
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.gap = err
	})
}

func (s *Scan) receive(ctx context.Context, stream int, object *unstructured.Unstructured, deleted bool) {
	notes, err := s.inspect(ctx, stream, object)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch key := (arrival{stream, cluster.ObjectName(object)}); {
	case err != nil:
		s.gap = err
	case deleted:
		delete(s.arrived, key)
	case s.ending:
		// A later write that lacks a value may be the very one that erased it.
		s.arrived[key] = sortNotes(append(s.arrived[key], notes...))
	default:
		s.arrived[key] = notes
	}
}

func (s *Scan) isEnding() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ending
}

// Result returns what the list showed, and what has been written since.
func (s *Scan) Result() *Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.withArrivals(s.listed.clone())
}

// Cutover is Result for the moment before the CRD is written. What arrives from here on is left to Finish.
func (s *Scan) Cutover() *Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	result := s.withArrivals(s.listed.clone())
	clear(s.arrived)
	s.ending = true
	return result
}

func (s *Scan) withArrivals(result *Result) *Result {
	for _, key := range slices.SortedFunc(maps.Keys(s.arrived), func(a, b arrival) int { return strings.Compare(a.object, b.object) }) {
		result.add(key.object, s.arrived[key])
	}
	return result
}

// IsCurrent reports whether every write since the list has been seen.
func (s *Scan) IsCurrent() bool {
	return s.listed.Unwatched == nil && !s.HasGap()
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

// Finish is AwaitChangeover, and returns what arrived in the last moment. Until then
// the watches show the objects under the former schema, which hides nothing.
func (s *Scan) Finish(ctx context.Context) *Result {
	s.AwaitChangeover()
	result := s.withArrivals(&Result{recurs: true})
	if crdspec.Version(s.change.Live, crdspec.Storage(s.change.Next)) != nil || s.listed.Of(Lost).Count > 0 {
		return result
	}
	// The watches end early, at the first object in a storage version that they do not know.
	// The values that this version lacks can be read until their object's next write.
	for i, stream := range s.streams {
		if v := stream.view; v != nil && !crdspec.HasWebhook(s.change.Next) && v.next.schemas[v.version] == v.schema && slices.Contains(v.next.served, v.version) {
			_ = s.list(ctx, i, result.add) // It can only add to what the watches saw.
		}
	}
	return result
}

// Close ends the watches.
func (s *Scan) Close() {
	s.stop()
	s.watchers.Wait()
}
