package referrers

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

const (
	listsAtOnce = 8
	// A list is given up after this long without an object, so that another product's dead webhook cannot hold up the check.
	listIdleTimeout = 10 * time.Second
)

type dependents struct {
	mu        sync.Mutex
	byOwner   map[schema.GroupVersionKind]Found
	unchecked []string
}

// Dependents returns the objects that have an ownerReference in this version and kind.
// The garbage collector cannot follow one once that version is gone. An object of any
// kind can have one, so this lists the metadata of the whole cluster.
func (x *Index) Dependents(ctx context.Context, owner schema.GroupVersionKind) Found {
	read := x.dependents.get(ctx, x.readDependents)
	found := read.byOwner[owner]
	found.Unchecked = read.unchecked
	return found
}

func (x *Index) readDependents(ctx context.Context) *dependents {
	read := &dependents{byOwner: map[schema.GroupVersionKind]Found{}}
	versions := x.versions(ctx)
	if versions == nil {
		return &dependents{unchecked: []string{"all kinds"}}
	}
	var lists errgroup.Group
	lists.SetLimit(listsAtOnce)
	for resource, version := range versions {
		// Events are many, and nothing owns them.
		if resource.Resource != "events" {
			lists.Go(func() error {
				read.list(ctx, x.client, resource.WithVersion(version))
				return nil
			})
		}
	}
	_ = lists.Wait() // A list that fails is noted as unchecked.
	slices.Sort(read.unchecked)
	return read
}

func (read *dependents) list(ctx context.Context, client *cluster.Client, resource schema.GroupVersionResource) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	idle := time.AfterFunc(listIdleTimeout, cancel)
	defer idle.Stop()
	err := client.EachObject(ctx, cluster.Listing{Resource: resource, MetadataOnly: true}, func(object *unstructured.Unstructured) error {
		idle.Reset(listIdleTimeout)
		for _, owner := range object.GetOwnerReferences() {
			read.add(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind), resource.GroupResource().String()+" "+cluster.ObjectName(object))
		}
		return nil
	})
	if err != nil && !apierrors.IsNotFound(err) {
		read.mu.Lock()
		defer read.mu.Unlock()
		read.unchecked = append(read.unchecked, resource.GroupResource().String())
	}
}

// add keeps the names that sort first, so that the same objects give the same sample.
func (read *dependents) add(owner schema.GroupVersionKind, name string) {
	read.mu.Lock()
	defer read.mu.Unlock()
	found := read.byOwner[owner]
	found.add(name)
	slices.Sort(found.Names)
	found.Names = found.Names[:min(len(found.Names), report.MaxObjects)]
	read.byOwner[owner] = found
}
