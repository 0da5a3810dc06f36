package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// Before Kubernetes 1.30 the same document is v2beta1.
const acceptAggregated = discovery.AcceptV2 + ",application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList," + discovery.AcceptV1

// Discovery asks about one group at a time. A full discovery fails as soon as
// any aggregated API is down.
type Discovery struct {
	rest    rest.Interface
	version atomic.Pointer[version.Info]
}

// NewDiscovery returns a Discovery for the cluster.
func NewDiscovery(config *rest.Config) (*Discovery, error) {
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	return &Discovery{rest: client}, err
}

// ServerVersion returns a version like v1.34.3.
func (d *Discovery) ServerVersion(ctx context.Context) (string, error) {
	var info version.Info
	err := Fetch(ctx, d.rest.Get().AbsPath("/version"), &info)
	if err == nil {
		d.version.Store(&info)
	}
	return info.GitVersion, err
}

// ServerInfo returns what the server last said of its version, and asks only if it never did.
func (d *Discovery) ServerInfo(ctx context.Context) (*version.Info, error) {
	if d.version.Load() == nil {
		if _, err := d.ServerVersion(ctx); err != nil {
			return nil, fmt.Errorf("asking for the API server's version: %w", err)
		}
	}
	return d.version.Load(), nil
}

// Versions returns a group's served versions, the preferred one first.
func (d *Discovery) Versions(ctx context.Context, group string) ([]string, error) {
	var found metav1.APIGroup
	if err := Fetch(ctx, d.rest.Get().AbsPath("/apis", group), &found); err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	var versions []string
	for _, v := range found.Versions {
		versions = append(versions, v.Version)
	}
	return versions, nil
}

// Resources returns what a group version serves, subresources included.
func (d *Discovery) Resources(ctx context.Context, gv schema.GroupVersion) ([]metav1.APIResource, error) {
	var found metav1.APIResourceList
	if err := Fetch(ctx, d.rest.Get().AbsPath("/apis", gv.Group, gv.Version), &found); err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	return found.APIResources, nil
}

// ServedVersion returns the most preferred version that serves a resource, or
// a NotFound error.
func (d *Discovery) ServedVersion(ctx context.Context, resource schema.GroupResource) (string, error) {
	versions, err := d.Versions(ctx, resource.Group)
	if err != nil {
		return "", err
	}
	for _, v := range versions {
		resources, err := d.Resources(ctx, schema.GroupVersion{Group: resource.Group, Version: v})
		if err != nil {
			return "", err
		}
		if slices.ContainsFunc(resources, func(r metav1.APIResource) bool { return r.Name == resource.Resource }) {
			return v, nil
		}
	}
	return "", &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound,
		Message: fmt.Sprintf("the cluster serves no version of %s", resource),
	}}
}

// Aggregated returns the resources in the one document that kubectl and Helm
// discover from. An API that is down is only marked stale in it. ok is false if
// the server has no such document.
func (d *Discovery) Aggregated(ctx context.Context) (served sets.Set[schema.GroupVersionResource], ok bool, err error) {
	list, err := d.aggregated(ctx, "/apis")
	if err != nil {
		return nil, false, err
	}
	served = sets.New[schema.GroupVersionResource]()
	for _, group := range list.Items {
		for _, v := range group.Versions {
			for _, resource := range v.Resources {
				served.Insert(schema.GroupVersionResource{Group: group.Name, Version: v.Version, Resource: resource.Resource})
			}
		}
	}
	return served, list.Kind == "APIGroupDiscoveryList", nil
}

// Served is a resource in one version.
type Served struct {
	schema.GroupVersion
	apidiscoveryv2.APIResourceDiscovery
}

// All returns every resource in the order in which kubectl prefers them.
func (d *Discovery) All(ctx context.Context) (all []Served, err error) {
	for _, root := range []string{"/api", "/apis"} {
		list, err := d.aggregated(ctx, root)
		if err != nil {
			return nil, err
		}
		for _, group := range list.Items {
			for _, v := range group.Versions {
				for _, resource := range v.Resources {
					all = append(all, Served{schema.GroupVersion{Group: group.Name, Version: v.Version}, resource})
				}
			}
		}
	}
	return all, nil
}

// Listable returns each resource that can be listed, in its most preferred version.
func (d *Discovery) Listable(ctx context.Context) (map[schema.GroupResource]string, error) {
	all, err := d.All(ctx)
	versions := map[schema.GroupResource]string{}
	for _, served := range slices.Backward(all) {
		if slices.Contains(served.Verbs, "list") {
			versions[schema.GroupResource{Group: served.Group, Resource: served.Resource}] = served.Version
		}
	}
	return versions, err
}

func (d *Discovery) aggregated(ctx context.Context, root string) (*apidiscoveryv2.APIGroupDiscoveryList, error) {
	var list apidiscoveryv2.APIGroupDiscoveryList
	return &list, Fetch(ctx, d.rest.Get().AbsPath(root).SetHeader("Accept", acceptAggregated), &list)
}

// OpenAPI returns the undecoded OpenAPI v3 schemas of a group version, by name.
func (d *Discovery) OpenAPI(ctx context.Context, gv schema.GroupVersion) (map[string]json.RawMessage, error) {
	var document struct {
		Components struct {
			Schemas map[string]json.RawMessage `json:"schemas"`
		} `json:"components"`
	}
	err := Fetch(ctx, d.rest.Get().AbsPath("/openapi/v3/apis", gv.Group, gv.Version), &document)
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return document.Components.Schemas, err
}

// Fetch makes a request, and decodes the JSON of its answer. Whole numbers stay integers.
func Fetch(ctx context.Context, request *rest.Request, into any) error {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return utiljson.Unmarshal(body, into)
}
