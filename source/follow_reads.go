package source

import (
	"context"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/follow"
)

// Read is something that a source reads from the cluster.
type Read struct {
	Resource schema.GroupResource
	// Namespace and Name are "" for any.
	Namespace, Name string
	Verbs           []string
}

// Reads says what a source reads from the cluster, for RBAC and for watches.
// If the Cluster is nil or fails, the Secrets and ConfigMaps that only a followed
// object names are missing, and complete is false. Those are only ever read
// by name, with get.
func (l *Loader) Reads(ctx context.Context, src config.Source) (reads []Read, complete bool) {
	byName := func(ref follow.Ref) {
		read := Read{ref.Kind.Resource(), ref.Namespace, ref.Name, []string{"get"}}
		if !slices.ContainsFunc(reads, func(r Read) bool { return reflect.DeepEqual(r, read) }) {
			reads = append(reads, read)
		}
	}
	watched := func(kind follow.Kind, namespace string) {
		reads = append(reads, Read{Resource: kind.Resource(), Namespace: namespace, Verbs: []string{"get", "list", "watch"}})
	}
	if src.Auth != nil && src.Auth.Secret != "" {
		byName(l.secretOf(src.Auth))
	}
	if src.Follow == nil || src.Follow.Path != "" {
		return reads, true
	}
	release := follow.RefOf(src.Follow)
	if watched(release.Kind, release.Scope()); release.Kind == follow.Application {
		return reads, true
	}
	// A release can be pointed at a source of any kind, in any namespace, at any time.
	for _, kind := range follow.Sources(src.Follow.Artifact) {
		watched(kind, "")
	}
	reader, _, err := l.followReader(ctx, src)
	if err != nil {
		return reads, false
	}
	releases := []follow.Ref{release}
	if release.IsGlob() {
		releases, _, err = l.matches(ctx, src)
	}
	complete = err == nil
	for _, release := range releases {
		named, err := reader.Named(ctx, release, src.Auth == nil)
		for _, ref := range named {
			byName(ref)
		}
		complete = complete && err == nil
	}
	return reads, complete
}

type traceKey struct{}

// WithReadTrace returns a context under which Resolve calls before just ahead of
// each read of an object that it follows, whether that exists or not.
func WithReadTrace(ctx context.Context, before func(Read)) context.Context {
	return context.WithValue(ctx, traceKey{}, before)
}

type tracedCluster struct{ Cluster }

func (c tracedCluster) Get(ctx context.Context, resource schema.GroupResource, namespace, name string) (*unstructured.Unstructured, error) {
	if before, ok := ctx.Value(traceKey{}).(func(Read)); ok {
		before(Read{resource, namespace, name, []string{"get"}})
	}
	return c.Cluster.Get(ctx, resource, namespace, name)
}
