package follow

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Manifest is an object as the cluster would get it.
type Manifest struct {
	Ref    Ref
	Object map[string]any
	// From is the file or the object that it comes from.
	From string
	// Problem, if set, says why it cannot be used.
	Problem string
	// HoldsSecrets says that a variable from a Secret has been put into it.
	HoldsSecrets bool
}

// OptOut is the annotation by which a file keeps an object from being followed, and from being reported for that.
const OptOut = "crdsync.dev/follow"

// HasOptedOut reports whether an object has OptOut.
func HasOptedOut(object map[string]any) bool {
	value, _, _ := unstructured.NestedString(object, "metadata", "annotations", OptOut)
	return value == "disabled"
}

// Folder stands in for a cluster. It does not change once it is read from.
type Folder struct {
	Manifests map[Ref]*Manifest
	WorkTree  WorkTree
	// Unknown says what each placeholder stands for.
	Unknown Placeholders
}

// Get implements Objects.
func (f *Folder) Get(_ context.Context, resource schema.GroupResource, namespace, name string) (*unstructured.Unstructured, error) {
	for kind := range resources {
		switch found := f.Manifests[Ref{kind, namespace, name}]; {
		case found == nil || kind.Resource() != resource:
		case found.Problem != "":
			return nil, errors.New(found.Problem)
		default:
			return &unstructured.Unstructured{Object: found.Object}, nil
		}
	}
	return nil, apierrors.NewNotFound(resource, name)
}

// List implements Objects.
func (f *Folder) List(_ context.Context, resource schema.GroupResource, namespace, selector string) ([]unstructured.Unstructured, error) {
	wanted, err := labels.Parse(selector)
	if err != nil {
		return nil, err
	}
	var objects []unstructured.Unstructured
	for _, ref := range f.Refs() {
		object := unstructured.Unstructured{Object: f.Manifests[ref].Object}
		if ref.Kind.Resource() == resource && (namespace == "" || namespace == ref.Namespace) && wanted.Matches(labels.Set(object.GetLabels())) && !HasOptedOut(object.Object) {
			objects = append(objects, object)
		}
	}
	return objects, nil
}

// Refs returns those of all the objects, sorted.
func (f *Folder) Refs() []Ref {
	return slices.SortedFunc(maps.Keys(f.Manifests), func(a, b Ref) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

func (r Reader) holdsSecrets(ref Ref) bool {
	return r.Folder != nil && r.Folder.Manifests[ref] != nil && r.Folder.Manifests[ref].HoldsSecrets
}
