package rbac

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/internal/crdspec"
)

var apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

// AddCluster adds what admission reads to judge a change to any CRD that the cluster has now.
// It warns of each CRD that it leaves out.
func (r *Rights) AddCluster(ctx context.Context, cluster *rest.Config, warn func(error)) error {
	client, err := metadata.NewForConfig(cluster)
	if err != nil {
		return err
	}
	live, err := client.Resource(crdspec.Resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing the cluster's CRDs: %w", err)
	}
	aggregated, err := aggregatedGroups(ctx, cluster)
	if err != nil {
		return fmt.Errorf("listing the cluster's APIServices: %w", err)
	}
	r.addChecks()
	for _, crd := range live.Items {
		if resource := crdspec.GroupResource(crd.Name); isCustom(resource) && !aggregated.Has(resource.Group) {
			r.grant(target{GroupResource: resource}, "get", "list", "watch")
			r.clusterGroups.Insert(resource.Group)
		} else {
			warn(fmt.Errorf("the CRD %s is in a group that Kubernetes or another API server serves, so no right is granted on it", crd.Name))
		}
	}
	return nil
}

// aggregatedGroups returns the groups that another API server serves. A CRD can call itself one of their resources.
func aggregatedGroups(ctx context.Context, cluster *rest.Config) (sets.Set[string], error) {
	client, err := dynamic.NewForConfig(cluster)
	if err != nil {
		return nil, err
	}
	services, err := client.Resource(apiServices).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	groups := sets.New[string]()
	for _, service := range services.Items {
		if name, _, _ := unstructured.NestedString(service.Object, "spec", "service", "name"); name != "" {
			group, _, _ := unstructured.NestedString(service.Object, "spec", "group")
			groups.Insert(group)
		}
	}
	return groups, nil
}
