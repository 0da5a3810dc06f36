package cluster

import (
	"context"
	"errors"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/inventory"
)

const (
	pageSize = 500

	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// Listing says how to list the objects of a kind, in all namespaces.
type Listing struct {
	Resource     schema.GroupVersionResource
	MetadataOnly bool
	// OutlastCompaction goes on from a newer state when etcd has dropped the one
	// that the list began at. The list is then no longer consistent.
	OutlastCompaction bool
}

type page struct {
	Metadata metav1.ListMeta  `json:"metadata"`
	Items    []map[string]any `json:"items"`
	err      error
}

// EachObject streams a consistent list. The next page is fetched while visit
// works through this one. An error from visit ends the list, and is returned.
func (c *Client) EachObject(ctx context.Context, listing Listing, visit func(*unstructured.Unstructured) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	fetch := func(token string) <-chan page {
		fetched := make(chan page, 1)
		go func() { fetched <- c.page(ctx, listing, pageSize, token) }()
		return fetched
	}
	for next := fetch(""); next != nil; {
		p := <-next
		if p.err != nil {
			return p.err
		}
		if next = nil; p.Metadata.Continue != "" {
			next = fetch(p.Metadata.Continue)
		}
		for _, item := range p.Items {
			if err := visit(&unstructured.Unstructured{Object: item}); err != nil {
				return err
			}
		}
	}
	return nil
}

// AnyObject reports whether a consistent list shows an object.
func (c *Client) AnyObject(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	p := c.page(ctx, Listing{Resource: resource, MetadataOnly: true}, 1, "")
	return len(p.Items) > 0 || p.Metadata.Continue != "", p.err
}

func (c *Client) page(ctx context.Context, listing Listing, limit int, token string) page {
	request := at(c.objects.Get(), listing.Resource, "").Param("limit", strconv.Itoa(limit))
	if token != "" {
		request.Param("continue", token)
	}
	if listing.MetadataOnly {
		request.SetHeader("Accept", acceptMetadataList)
	}
	var p page
	p.err = decode(request.Do(ctx), &p)

	var status *apierrors.StatusError
	if listing.OutlastCompaction && apierrors.IsResourceExpired(p.err) && errors.As(p.err, &status) && status.ErrStatus.Continue != "" {
		return c.page(ctx, listing, limit, status.ErrStatus.Continue)
	}
	return p
}

// GetObject reads one object.
func (c *Client) GetObject(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*unstructured.Unstructured, error) {
	var object unstructured.Unstructured
	return &object, decode(at(c.objects.Get(), resource, namespace).Name(name).Do(ctx), &object.Object)
}

// PatchObject changes an object's metadata, and returns its resourceVersion.
// Unlike an apply, it cannot bring back an object that was just deleted.
func (c *Client) PatchObject(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, patch MetadataPatch) (string, error) {
	body, err := patch.body()
	if err != nil {
		return "", err
	}
	request := at(c.objects.Patch(types.MergePatchType), resource, namespace).Name(name)
	var patched Metadata
	err = decode(request.Param("fieldManager", inventory.FieldManager).Body(body).Do(ctx), &patched)
	return patched.ResourceVersion, err
}

func at(request *rest.Request, resource schema.GroupVersionResource, namespace string) *rest.Request {
	return request.AbsPath("/apis", resource.Group, resource.Version).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource)
}

func decode(result rest.Result, into any) error {
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, into)
}

// ObjectName returns NAMESPACE/NAME, or NAME for a cluster-scoped object.
func ObjectName(object *unstructured.Unstructured) string {
	if namespace := object.GetNamespace(); namespace != "" {
		return namespace + "/" + object.GetName()
	}
	return object.GetName()
}
