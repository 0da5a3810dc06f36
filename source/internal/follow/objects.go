package follow

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/config"
)

// Objects is a cluster, or a folder of manifests.
type Objects interface {
	Get(ctx context.Context, resource schema.GroupResource, namespace, name string) (*unstructured.Unstructured, error)
	List(ctx context.Context, resource schema.GroupResource, namespace, selector string) ([]unstructured.Unstructured, error)
}

// Kind is a kind of object that following reads.
type Kind string

// The kinds of release, and those that finding them in a repository reads too.
const (
	HelmRelease       Kind = "HelmRelease"
	Application       Kind = "Application"
	Secret            Kind = "Secret"
	ConfigMap         Kind = "ConfigMap"
	GitRepository     Kind = "GitRepository"
	ExternalArtifact  Kind = "ExternalArtifact"
	ArtifactGenerator Kind = "ArtifactGenerator"
	Kustomization     Kind = "Kustomization"
	ApplicationSet    Kind = "ApplicationSet"
	ResourceSet       Kind = "ResourceSet"
)

const (
	helmChart      Kind = "HelmChart"
	helmRepository Kind = "HelmRepository"
	ociRepository  Kind = "OCIRepository"

	fluxSources = "source.toolkit.fluxcd.io"
)

var resources = map[Kind]schema.GroupResource{
	HelmRelease:       {Group: "helm.toolkit.fluxcd.io", Resource: "helmreleases"},
	Application:       {Group: "argoproj.io", Resource: "applications"},
	helmChart:         {Group: fluxSources, Resource: "helmcharts"},
	helmRepository:    {Group: fluxSources, Resource: "helmrepositories"},
	GitRepository:     {Group: fluxSources, Resource: "gitrepositories"},
	ociRepository:     {Group: fluxSources, Resource: "ocirepositories"},
	ExternalArtifact:  {Group: fluxSources, Resource: "externalartifacts"},
	ConfigMap:         {Resource: "configmaps"},
	Secret:            {Resource: "secrets"},
	ArtifactGenerator: {Group: "source.extensions.fluxcd.io", Resource: "artifactgenerators"},
	Kustomization:     {Group: "kustomize.toolkit.fluxcd.io", Resource: "kustomizations"},
	ApplicationSet:    {Group: "argoproj.io", Resource: "applicationsets"},
	ResourceSet:       {Group: "fluxcd.controlplane.io", Resource: "resourcesets"},
}

// KindOf returns "" for an object of a kind that following does not read.
func KindOf(apiVersion, kind string) Kind {
	version, _ := schema.ParseGroupVersion(apiVersion) // What does not parse is in no group of ours.
	if resource, known := resources[Kind(kind)]; known && resource.Group == version.Group {
		return Kind(kind)
	}
	return ""
}

// MentionsKind reports whether text may hold an object that following reads.
func MentionsKind(text []byte) bool {
	for kind := range resources {
		if bytes.Contains(text, []byte(kind)) {
			return true
		}
	}
	return false
}

// Resource returns the API's name for the kind.
func (k Kind) Resource() schema.GroupResource { return resources[k] }

// Ref names an object or, with globs, several.
type Ref struct {
	Kind            Kind
	Namespace, Name string
}

// RefOf returns what a locator follows.
func RefOf(f *config.Follow) Ref {
	kind, reference := HelmRelease, f.HelmRelease
	if f.Application != "" {
		kind, reference = Application, f.Application
	}
	namespace, name, _ := strings.Cut(reference, "/")
	return Ref{kind, namespace, name}
}

func (r Ref) String() string { return fmt.Sprintf("%s %s/%s", r.Kind, r.Namespace, r.Name) }

// In returns the reference with a namespace, if it has none.
func (r Ref) In(namespace string) Ref {
	r.Namespace = cmp.Or(r.Namespace, namespace)
	return r
}

// IsGlob reports whether the reference can match several objects.
func (r Ref) IsGlob() bool { return isGlob(r.Namespace + r.Name) }

func isGlob(text string) bool { return strings.ContainsAny(text, `*?[\`) }

// Scope returns the one namespace that the reference can match in, or "".
func (r Ref) Scope() string {
	if isGlob(r.Namespace) {
		return ""
	}
	return r.Namespace
}

// Matches returns the releases that a glob matches, the oldest first. It leaves out
// those that are being deleted. A kind that is not installed has no matches.
func (r Reader) Matches(ctx context.Context, glob Ref, selector string) (matches []Ref, err error) {
	objects, err := r.matching(ctx, glob, selector)
	for _, object := range objects {
		matches = append(matches, Ref{glob.Kind, object.GetNamespace(), object.GetName()})
	}
	return matches, err
}

func (r Reader) matching(ctx context.Context, glob Ref, selector string) ([]unstructured.Unstructured, error) {
	objects, err := r.Objects.List(ctx, glob.Kind.Resource(), glob.Scope(), selector)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case apierrors.IsForbidden(err):
		return nil, forbidden(Ref{glob.Kind, glob.Scope(), ""})
	case err != nil:
		return nil, fmt.Errorf("listing %s: %w", glob, err)
	}
	slices.SortStableFunc(objects, func(a, b unstructured.Unstructured) int {
		return a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time)
	})
	var matches []unstructured.Unstructured
	for _, object := range objects {
		matched, _ := path.Match(glob.Namespace+"/"+glob.Name, object.GetNamespace()+"/"+object.GetName()) // The config refuses malformed globs.
		if matched && object.GetDeletionTimestamp() == nil && !r.Destinations.leaveOut(object.Object) {
			matches = append(matches, object)
		}
	}
	return matches, nil
}

func forbidden(ref Ref) error {
	resource, what, role, rights := ref.Kind.Resource(), "reading "+ref.String(), "a ClusterRole", "verbs: [get, list, watch]"
	if ref.Name == "" {
		what = "listing " + resource.String()
	} else if resource.Group == "" {
		rights = fmt.Sprintf("resourceNames: [%s], verbs: [get]", ref.Name)
	}
	if ref.Namespace != "" {
		role = "a Role in the namespace " + ref.Namespace
	}
	return fmt.Errorf("%s is forbidden; add this rule to %s: {apiGroups: [%q], resources: [%s], %s}",
		what, role, resource.Group, resource.Resource, rights)
}

// ErrMissing matches the error of an object that does not exist.
var ErrMissing = errors.New("does not exist")

func (r Reader) get(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	object, err := r.Objects.Get(ctx, ref.Kind.Resource(), ref.Namespace, ref.Name)
	switch {
	case err == nil:
		return object, nil
	case apierrors.IsNotFound(err) && r.Folder != nil:
		return nil, fmt.Errorf("%s %w under follow.path; add it, or correct its name and namespace", ref, ErrMissing)
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%s %w; create it, or correct the name", ref, ErrMissing)
	case apierrors.IsForbidden(err):
		return nil, forbidden(ref)
	}
	return nil, fmt.Errorf("reading %s: %w", ref, err)
}

func (r Reader) read(ctx context.Context, ref Ref, into any) error {
	object, err := r.get(ctx, ref)
	if err != nil {
		return err
	}
	if err := Decode(object.Object, into); err != nil {
		return fmt.Errorf("%s: %w", ref, err)
	}
	return nil
}

// Decode never quotes a value, which may be a Secret's.
func Decode(object, into any) error {
	data, err := json.Marshal(object)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s has the wrong type; correct it, or put quotes around a version like 1.10", mismatch.Field)
	} else if err != nil {
		return errors.New("it holds something that is not JSON, or data that is not base64")
	}
	return nil
}

// Data returns the content of a ConfigMap or a Secret.
func (r Reader) Data(ctx context.Context, ref Ref) (map[string][]byte, types.UID, error) {
	object, err := r.get(ctx, ref)
	if err != nil {
		return nil, "", err
	}
	data, err := dataOf(ref.Kind, object)
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", ref, err)
	}
	return data, object.GetUID(), nil
}

// ErrEncrypted matches the error of a Secret or a ConfigMap whose content only the cluster can read.
var ErrEncrypted = errors.New("it is encrypted with SOPS")

func dataOf(kind Kind, object *unstructured.Unstructured) (map[string][]byte, error) {
	if object.Object["sops"] != nil {
		return nil, ErrEncrypted
	}
	fields := map[string]any{"text": object.Object["data"]}
	if kind == Secret {
		fields = map[string]any{"encoded": object.Object["data"], "text": object.Object["stringData"]}
	}
	var content struct {
		Encoded map[string][]byte
		Text    map[string]string
	}
	if Decode(fields, &content) != nil {
		return nil, errors.New("its data has to be text, and a Secret's base64")
	}
	data := map[string][]byte{}
	maps.Copy(data, content.Encoded)
	for key, text := range content.Text {
		data[key] = []byte(text)
	}
	// A generator has read a file that is encrypted.
	for _, content := range data {
		if bytes.Contains(content, []byte("ENC[AES256_GCM,")) {
			return nil, ErrEncrypted
		}
	}
	return data, nil
}
