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

// The server ends a kind's watches a second after its CRD changes, once the requests under
// the former spec are done. A proxy in between, or a request that hangs, is not waited for long.
const (
	shortestChangeover = time.Second
	longestChangeover  = 15 * time.Second
)

var (
	errBrokeOff  = errors.New("the watch broke off")
	errNewWriter = errors.New("a client began to write through another version")
)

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
			switch cutover := s.cutoverTime(); {
			case ctx.Err() != nil:
				return
			case cutover.IsZero() && err == nil:
				watch, err = s.client.Watch(ctx, listing, watch.ResourceVersion)
			case cutover.IsZero():
			case time.Since(cutover) >= shortestChangeover || s.storesInNewVersion():
				return
			default:
				// Another watch might be under the new schema, which hides what it is to find.
				err = errBrokeOff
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
	case slices.ContainsFunc(notes, func(n note) bool { return n.effect == Written && slices.Contains(s.skipped, n.endpoint) }):
		s.gap = errNewWriter
	case !s.cutover.IsZero():
		// A later write that lacks a value may be the very one that erased it.
		s.arrived[key] = sortNotes(append(s.arrived[key], notes...))
	default:
		s.arrived[key] = notes
	}
}

func (s *Scan) cutoverTime() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cutover
}

// storesInNewVersion reports whether the watches end early, at the first object in a storage version that they do not know.
func (s *Scan) storesInNewVersion() bool {
	return crdspec.Version(s.change.Live, crdspec.Storage(s.change.Next)) == nil
}

// skips leaves out a view that is only for a version's writers, while it has none. Its webhook may be down already.
func (s *Scan) skips(v *view) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v == nil || !v.onlyWriters || s.withArrivals(s.listed.clone()).WrittenThrough(v.version).Count > 0 {
		return false
	}
	s.skipped = append(s.skipped, v.version)
	return true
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
	s.cutover = time.Now()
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
	result := s.withArrivals(&Result{recurs: true, Unwatched: s.gap})
	if !s.storesInNewVersion() || s.listed.Of(Lost).Count > 0 {
		return result
	}
	// The values that the new storage version lacks can be read until their object's next write.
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
