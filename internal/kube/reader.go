package kube

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
)

// Reader reads objects of any resource. It connects at the first read, so that
// commands which end up reading nothing need no cluster.
//
// A resource that the cluster does not serve gives a NotFound error.
type Reader struct {
	// connect sets the two clients, once.
	connect   func() error
	dynamic   dynamic.Interface
	discovery *Discovery
}

// NewReader returns a Reader for the cluster that connect finds.
func NewReader(connect func() (*rest.Config, error)) *Reader {
	r := &Reader{}
	r.connect = sync.OnceValue(func() error {
		config, err := connect()
		if err != nil {
			return err
		}
		if r.dynamic, err = dynamic.NewForConfig(config); err != nil {
			return err
		}
		r.discovery, err = NewDiscovery(config)
		return err
	})
	return r
}

// Resource returns a client for a served version of the resource.
func (r *Reader) Resource(ctx context.Context, resource schema.GroupResource) (dynamic.NamespaceableResourceInterface, error) {
	err := r.connect()
	if err != nil {
		return nil, err
	}
	version := "v1"
	if resource.Group != "" {
		if version, err = r.discovery.ServedVersion(ctx, resource); err != nil {
			return nil, err
		}
	}
	return r.dynamic.Resource(resource.WithVersion(version)), nil
}

// Get reads one object.
func (r *Reader) Get(ctx context.Context, resource schema.GroupResource, namespace, name string) (*unstructured.Unstructured, error) {
	client, err := r.Resource(ctx, resource)
	if err != nil {
		return nil, err
	}
	return client.Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
}

// List reads the objects that match a label selector, in one namespace or, if
// that is empty, in all.
func (r *Reader) List(ctx context.Context, resource schema.GroupResource, namespace, selector string) ([]unstructured.Unstructured, error) {
	client, err := r.Resource(ctx, resource)
	if err != nil {
		return nil, err
	}
	var items []unstructured.Unstructured
	err = pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return client.Namespace(namespace).List(ctx, opts)
	}).EachListItem(ctx, metav1.ListOptions{LabelSelector: selector}, func(item runtime.Object) error {
		items = append(items, *item.(*unstructured.Unstructured))
		return nil
	})
	return items, err
}
