package harness

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/test/fixture"
)

// Widget returns a small CRD in the test's own group.
func (e *Env) Widget() fixture.CRD {
	return e.Kind("Widget")
}

// Kind returns a small CRD of any kind in the test's own group.
func (e *Env) Kind(kind string) fixture.CRD {
	return fixture.CRD{Kind: kind, Group: e.Group}
}

// CRD returns a live CRD, or nil.
func (e *Env) CRD(name string) *crdspec.CRD {
	e.Helper()
	crd, err := apiextensionsclient.NewForConfigOrDie(e.Config).ApiextensionsV1().CustomResourceDefinitions().Get(e.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	e.Must(err)
	return crd
}

// PatchCRD sends a merge patch, written in YAML, as a field manager.
func (e *Env) PatchCRD(manager, name, patch string) {
	e.Helper()
	e.Patch(manager, crdspec.Resource, "", name, patch)
	e.AwaitCache(name)
}

// DeleteCRD returns when the CRD is gone, or has been created anew.
func (e *Env) DeleteCRD(name string) {
	e.Helper()
	uid := e.CRD(name).UID
	e.Must(e.Dynamic.Resource(crdspec.Resource).Delete(e.Context(), name, metav1.DeleteOptions{}))
	e.Eventually(name+" is gone", func() bool { crd := e.CRD(name); return crd == nil || crd.UID != uid })
	e.AwaitCache(name)
}

// AwaitEstablished waits until a new CRD's status is final.
func (e *Env) AwaitEstablished(name string) {
	e.Helper()
	e.Eventually(name+" is established", func() bool { return apihelpers.IsCRDConditionTrue(e.CRD(name), apiextensionsv1.Established) })
	e.AwaitCache(name)
}

// AwaitCache waits until the server's cache, which crdsync lists from, has a CRD as it is.
func (e *Env) AwaitCache(name string) {
	e.Helper()
	crds := metadata.NewForConfigOrDie(e.Config).Resource(crdspec.Resource)
	version := func(from string) string {
		crd, err := crds.Get(e.Context(), name, metav1.GetOptions{ResourceVersion: from})
		if apierrors.IsNotFound(err) {
			return ""
		}
		e.Must(err)
		return crd.ResourceVersion
	}
	e.Eventually("the server's cache has "+name, func() bool { return version("") == version("0") })
}

// Patch sends a merge patch, written in YAML, as a field manager.
func (e *Env) Patch(manager string, resource schema.GroupVersionResource, namespace, name, patch string, subresource ...string) *unstructured.Unstructured {
	e.Helper()
	body, err := yaml.YAMLToJSON([]byte(patch))
	e.Must(err)
	patched, err := e.Dynamic.Resource(resource).Namespace(namespace).Patch(e.Context(), name, types.MergePatchType, body,
		metav1.PatchOptions{FieldManager: manager}, subresource...)
	e.Must(err)
	return patched
}

// Get reads an object in the Env's namespace.
func (e *Env) Get(resource schema.GroupVersionResource, name string) *unstructured.Unstructured {
	e.Helper()
	object, err := e.Dynamic.Resource(resource).Namespace(e.Namespace).Get(e.Context(), name, metav1.GetOptions{})
	e.Must(err)
	return object
}

// Create creates every object of a manifest as a field manager, as Helm 3 does,
// and returns the last. One that needs a namespace and has none gets the Env's.
func (e *Env) Create(manager, manifest string) *unstructured.Unstructured {
	e.Helper()
	object, err := e.send(manifest, func(client dynamic.ResourceInterface, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		return client.Create(e.Context(), object, metav1.CreateOptions{FieldManager: manager})
	})
	e.Must(err)
	return object
}

// Apply is Create with a forced server-side apply.
func (e *Env) Apply(manager, manifest string) *unstructured.Unstructured {
	e.Helper()
	object, err := e.TryApply(manifest, metav1.ApplyOptions{FieldManager: manager, Force: true})
	e.Must(err)
	return object
}

// TryApply is Apply for a test that wants the error, or a dry run.
func (e *Env) TryApply(manifest string, options metav1.ApplyOptions) (*unstructured.Unstructured, error) {
	e.Helper()
	return e.send(manifest, func(client dynamic.ResourceInterface, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		return client.Apply(e.Context(), object.GetName(), object, options)
	})
}

func (e *Env) send(manifest string, write func(dynamic.ResourceInterface, *unstructured.Unstructured) (*unstructured.Unstructured, error)) (last *unstructured.Unstructured, err error) {
	e.Helper()
	for _, object := range e.Parse(manifest) {
		if last, err = write(e.clientFor(object), object); err != nil {
			return nil, fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
		}
		if last.GetKind() == "CustomResourceDefinition" {
			e.AwaitCache(last.GetName())
		}
	}
	return last, nil
}

// Parse returns the objects of a manifest.
func (e *Env) Parse(manifest string) []*unstructured.Unstructured {
	e.Helper()
	var objects []*unstructured.Unstructured
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifest))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects
		}
		e.Must(err)
		var object map[string]any
		if e.Must(utilyaml.Unmarshal(document, &object)); len(object) > 0 {
			objects = append(objects, &unstructured.Unstructured{Object: object})
		}
	}
}

// clientFor waits for a kind whose CRD the test has just created.
func (e *Env) clientFor(object *unstructured.Unstructured) (client dynamic.ResourceInterface) {
	e.Helper()
	kind := object.GroupVersionKind()
	e.Eventually(kind.String()+" is served", func() bool {
		list, err := e.Core.Discovery().ServerResourcesForGroupVersion(object.GetAPIVersion())
		if err != nil {
			return false
		}
		at := slices.IndexFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Kind == kind.Kind && !strings.Contains(r.Name, "/") })
		if at < 0 {
			return false
		}
		namespace := ""
		if list.APIResources[at].Namespaced {
			namespace = cmp.Or(object.GetNamespace(), e.Namespace)
		}
		client = e.Dynamic.Resource(kind.GroupVersion().WithResource(list.APIResources[at].Name)).Namespace(namespace)
		return true
	})
	return client
}
