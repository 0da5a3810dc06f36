// Package referrers finds what else in a cluster names an API version of a CRD,
// and so breaks when that version goes.
package referrers

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// Found is the referrers of one sort.
type Found struct {
	// Names is all of them, or a sample if Count is greater.
	Names []string
	Count int
	// Unchecked is what could not be read.
	Unchecked []string
}

func (f *Found) add(name string) {
	f.Names, f.Count = append(f.Names, name), f.Count+1
}

// Index reads each sort of referrer once, when it is first asked for it.
type Index struct {
	client         *cluster.Client
	listable       cached[map[schema.GroupResource]string]
	admissionRules cached[*admissionRules]
	releases       cached[*releases]
	dependents     cached[*dependents]
}

// Shared hands the same Index to the sources that are synced together.
type Shared struct {
	mu    sync.Mutex
	index *Index
	made  time.Time
}

// Since returns an Index whose data is no older than a time.
func (s *Shared) Since(client *cluster.Client, since time.Time) *Index {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.index == nil || s.made.Before(since) {
		s.index, s.made = &Index{client: client}, time.Now()
	}
	return s.index
}

// cached is a value that is read once. A read whose context was cancelled is repeated by the next caller.
type cached[T any] struct {
	mu    sync.Mutex
	value T
	done  bool
}

func (o *cached[T]) get(ctx context.Context, read func(context.Context) T) T {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.done {
		o.value = read(ctx)
		o.done = ctx.Err() == nil
	}
	return o.value
}

// versions returns the version to list each resource through, or nil if discovery fails.
func (x *Index) versions(ctx context.Context) map[schema.GroupResource]string {
	return x.listable.get(ctx, func(ctx context.Context) map[schema.GroupResource]string {
		versions, _ := x.client.Listable(ctx) // The callers report what is then not checked.
		return versions
	})
}
