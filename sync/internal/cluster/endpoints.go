package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// LacksService reports whether the server says that a Service does not exist.
func (c *Client) LacksService(ctx context.Context, namespace, name string) bool {
	_, err := c.GetObject(ctx, corev1.SchemeGroupVersion.WithResource("services"), namespace, name)
	return apierrors.IsNotFound(err)
}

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
