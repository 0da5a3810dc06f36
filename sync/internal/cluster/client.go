// Package cluster makes the requests that a sync needs, and no others.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/kube"
)

// Client talks to one API server. Each of its parts makes one sort of request.
type Client struct {
	*kube.Discovery
	*crdClient
	*objectClient

	aggregated aggregatedCache
}

// crdClient reads and writes the CRDs themselves.
type crdClient struct {
	crds    apiextensionsclient.CustomResourceDefinitionInterface
	crdREST rest.Interface
	// crdMetadata gets only metadata back, also from a write. A schema can be a megabyte.
	crdMetadata metadata.ResourceInterface
}

// objectClient lists, watches and patches the objects of any kind.
type objectClient struct {
	objects rest.Interface
}

// New returns a Client. It makes no request.
func New(config *rest.Config) (*Client, error) {
	protobuf := rest.CopyConfig(config)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	discovery, discoveryErr := kube.NewDiscovery(config)
	crds, crdsErr := apiextensionsclient.NewForConfig(protobuf)
	meta, metaErr := metadata.NewForConfig(config)
	objects, objectsErr := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	if err := cmp.Or(discoveryErr, crdsErr, metaErr, objectsErr); err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	return &Client{
		Discovery:    discovery,
		crdClient:    &crdClient{crds: crds.CustomResourceDefinitions(), crdREST: crds.RESTClient(), crdMetadata: meta.Resource(crdspec.Resource)},
		objectClient: &objectClient{objects: objects},
		aggregated:   aggregatedCache{turn: make(chan struct{}, 1)},
	}, nil
}

// The aggregated discovery document grows with the cluster. Fetching it for each
// source would cost the square of their number, so it gets at most this share of the time.
const aggregatedShare = 4

type aggregatedCache struct {
	// turn is a lock that a context can give up on.
	turn          chan struct{}
	asked, notYet time.Time
	served        sets.Set[schema.GroupVersionResource]
	ok            bool
}

// AggregatedSince is Aggregated as of since or later. Callers share an answer.
func (c *Client) AggregatedSince(ctx context.Context, since time.Time) (sets.Set[schema.GroupVersionResource], bool, error) {
	cache := &c.aggregated
	select {
	case cache.turn <- struct{}{}:
		defer func() { <-cache.turn }()
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	}
	if cache.asked.Before(since) {
		time.Sleep(min(time.Until(cache.notYet), time.Second))
		asked := time.Now()
		served, ok, err := c.Aggregated(ctx)
		if err != nil {
			return nil, false, err
		}
		cache.asked, cache.notYet = asked, asked.Add(aggregatedShare*time.Since(asked))
		cache.served, cache.ok = served, ok
	}
	return cache.served, cache.ok, nil
}
