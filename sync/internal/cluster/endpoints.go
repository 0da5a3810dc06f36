package cluster

import (
	"context"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// HasReadyEndpoint reports whether a Service has somewhere to send a request.
func (c *Client) HasReadyEndpoint(ctx context.Context, namespace, service string) (bool, error) {
	selector := labels.Set{discoveryv1.LabelServiceName: service}.String()
	list, err := c.endpoints.EndpointSlices(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return false, err
	}
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				return true, nil
			}
		}
	}
	return false, nil
}
