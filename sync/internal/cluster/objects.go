package cluster

import (
	"context"
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/kube"
	"github.com/crdsync/crdsync/inventory"
)

// No object can have this name, so a request for it shows what is allowed, and changes nothing.
const impossibleName = "-"

// GetObject reads one object.
func (c *objectClient) GetObject(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*unstructured.Unstructured, error) {
	var object unstructured.Unstructured
	return &object, kube.Fetch(ctx, at(c.objects.Get(), resource, namespace).Name(name), &object.Object)
}

// PatchObject changes an object's metadata. Unlike an apply, it cannot bring
// back an object that was just deleted.
func (c *objectClient) PatchObject(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, patch MetadataPatch) error {
	body, err := patch.body()
	if err != nil {
		return err
	}
	return at(c.objects.Patch(types.MergePatchType), resource, namespace).Name(name).Param("fieldManager", inventory.FieldManager).Body(body).Do(ctx).Error()
}

// Addition is a value for a place in an object, which a JSON pointer names.
type Addition struct {
	Pointer string
	Value   any
}

// AddValues sets values in an object if that is still as given, and returns it as it then is.
func (c *objectClient) AddValues(
	ctx context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured, additions []Addition, manager string, dryRun bool,
) (*unstructured.Unstructured, error) {
	operations := []map[string]any{{"op": "replace", "path": "/metadata/resourceVersion", "value": object.GetResourceVersion()}}
	for _, a := range additions {
		operations = append(operations, map[string]any{"op": "add", "path": a.Pointer, "value": a.Value})
	}
	body, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	request := at(c.objects.Patch(types.JSONPatchType), resource, object.GetNamespace()).Name(object.GetName()).Param("fieldManager", manager).Body(body)
	if dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	var written unstructured.Unstructured
	return &written, kube.Fetch(ctx, request, &written.Object)
}

// DryRunPatchObject patches no object, and so always fails. Its error shows whether crdsync has the right to PatchObject.
func (c *objectClient) DryRunPatchObject(ctx context.Context, resource schema.GroupVersionResource, namespace string) error {
	return at(c.objects.Patch(types.MergePatchType), resource, namespace).Name(impossibleName).
		Param("dryRun", metav1.DryRunAll).Body([]byte("{}")).Do(ctx).Error()
}

// Conflicts returns the fields that an apply of the object would take from
// their managers, each as its manager's own version names it. It stores nothing.
func (c *objectClient) Conflicts(ctx context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured) ([]string, error) {
	body, err := json.Marshal(object.Object)
	if err != nil {
		return nil, err
	}
	err = at(c.objects.Patch(types.ApplyPatchType), resource, object.GetNamespace()).Name(object.GetName()).
		Param("fieldManager", inventory.FieldManager).Param("dryRun", metav1.DryRunAll).Body(body).Do(ctx).Error()
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
		return nil, err
	}
	var fields []string
	for _, cause := range status.ErrStatus.Details.Causes {
		fields = append(fields, cause.Field)
	}
	return fields, nil
}

func at(request *rest.Request, resource schema.GroupVersionResource, namespace string) *rest.Request {
	root := "/apis"
	if resource.Group == "" {
		root = "/api"
	}
	return request.AbsPath(root, resource.Group, resource.Version).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource)
}

// ObjectName returns NAMESPACE/NAME, or NAME for a cluster-scoped object.
func ObjectName(object *unstructured.Unstructured) string {
	if namespace := object.GetNamespace(); namespace != "" {
		return namespace + "/" + object.GetName()
	}
	return object.GetName()
}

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
