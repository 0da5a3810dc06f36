package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/kube"
)

// LacksService reports whether the server says that a Service does not exist.
func (c *Client) LacksService(ctx context.Context, namespace, name string) bool {
	_, err := c.GetObject(ctx, corev1.SchemeGroupVersion.WithResource("services"), namespace, name)
	return apierrors.IsNotFound(err)
}

// HasReadyEndpoint reports whether a Service has somewhere to send a request.
func (c *Client) HasReadyEndpoint(ctx context.Context, namespace, service string) (bool, error) {
	request := at(c.objects.Get(), discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), namespace)
	var list discoveryv1.EndpointSliceList
	if err := kube.Fetch(ctx, request.Param("labelSelector", discoveryv1.LabelServiceName+"="+service), &list); err != nil {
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
