// Package kube finds the cluster as kubectl does, and reads arbitrary objects
// from it.
package kube

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/pager"
)

// LeaseName is the Lease that replicas compete for, in the inventory's namespace.
const LeaseName = "crdsync"

// HoldsName is the ConfigMap, in the same namespace, through which a replica has the leader poll a source.
// An inventory's name has no dot, so none can take this one.
const HoldsName = "crdsync.holds"

// Choice picks a cluster, and who to be there. The zero Choice is kubectl's default.
type Choice struct {
	Kubeconfig string
	Overrides  clientcmd.ConfigOverrides
}

// Connect returns the client config.
func (c Choice) Connect(userAgent string) (*rest.Config, error) {
	config, err := c.load().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("no cluster is configured; set KUBECONFIG or pass --kubeconfig")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w; check KUBECONFIG, --kubeconfig and the context's name", err)
	}
	config.UserAgent = userAgent
	// Concurrency is bounded where the requests are made, and the server's
	// priority and fairness does the rest.
	config.QPS = -1
	// Listing a deprecated version is our job, and a webhook's warning may quote an object.
	config.WarningHandler = rest.NoWarnings{}
	return config, nil
}

// ContextName returns the name of the context that Connect uses. In a pod there is none.
func (c Choice) ContextName() string {
	raw, _ := c.load().RawConfig()
	return cmp.Or(c.Overrides.CurrentContext, raw.CurrentContext)
}

// Namespace returns that of the context.
func (c Choice) Namespace() string {
	namespace, _, _ := c.load().Namespace() // Connect says what is wrong.
	return cmp.Or(namespace, metav1.NamespaceDefault)
}

func (c Choice) load() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.Kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.Overrides)
}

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
