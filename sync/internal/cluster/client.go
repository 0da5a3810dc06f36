// Package cluster makes the requests that a sync needs, and no others.
package cluster

import (
	"cmp"
	"fmt"

	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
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
