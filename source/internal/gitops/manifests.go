package gitops

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"

	"github.com/crdsync/crdsync/internal/charset"
	"github.com/crdsync/crdsync/internal/yamldoc"
	"github.com/crdsync/crdsync/source/internal/follow"
	"github.com/crdsync/crdsync/source/internal/render/crd"
	"github.com/crdsync/crdsync/source/internal/render/helm"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

func kindOf(object map[string]any) follow.Kind {
	u := unstructured.Unstructured{Object: object}
	return follow.KindOf(u.GetAPIVersion(), u.GetKind())
}

// DeploysMore reports whether an object is a release, or can lead to one.
func DeploysMore(object map[string]any) bool {
	return slices.Contains([]follow.Kind{follow.HelmRelease, follow.Kustomization, follow.ResourceSet, follow.Application, follow.ApplicationSet}, kindOf(object))
}

// origin is where objects come from, and the namespace of those that have none.
type origin struct{ from, namespace string }

// manifests returns those of a document's objects that following reads. One that the API server
// would refuse for its kind or its name is an error, since passing it over would leave a release unchecked.
func (o origin) manifests(document any) (found []*follow.Manifest, err error) {
	for object := range crd.Objects(document) {
		u := unstructured.Unstructured{Object: object}
		switch meant := meantAs(u.GetAPIVersion(), u.GetKind()); {
		case meant != "" && meant != kindOf(object):
			return nil, fmt.Errorf("%s: %s has the kind %q; write %s", o.from, u.GetName(), u.GetKind(), meant)
		case meant != "" && u.GetName() == "":
			return nil, fmt.Errorf("%s: a %s has no metadata.name; give it one", o.from, meant)
		case kindOf(object) != "":
			u.SetNamespace(cmp.Or(u.GetNamespace(), o.namespace, "default"))
			found = append(found, &follow.Manifest{Ref: follow.Ref{Kind: kindOf(object), Namespace: u.GetNamespace(), Name: u.GetName()}, Object: object, From: o.from})
		}
	}
	return found, nil
}

// meantAs returns the kind of release or parent that an object is, be it mistyped. Flux's two are alone in their groups.
func meantAs(apiVersion, kind string) follow.Kind {
	for _, meant := range []follow.Kind{follow.HelmRelease, follow.Kustomization, follow.Application, follow.ApplicationSet} {
		if follow.KindOf(apiVersion, string(meant)) != "" && (strings.Contains(apiVersion, "fluxcd") || strings.EqualFold(kind, string(meant))) {
			return meant
		}
	}
	return ""
}

func mentionsNeighbour(text []byte) bool {
	return bytes.Contains(text, []byte("fluxcd.io/v")) || bytes.Contains(text, []byte("argoproj.io/v"))
}

// parse passes over what is not YAML, unless it may be a release: that would look as if it had been deleted.
func (o origin) parse(file string, data []byte) (found []*follow.Manifest, err error) {
	for part := range yamldoc.Split(charset.ToUTF8(data)) {
		if !follow.MentionsKind(part.Text) && !mentionsNeighbour(part.Text) {
			continue
		}
		documents, err := part.Parse()
		if err != nil && mentionsNeighbour(part.Text) {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		more, err := o.manifests(documents)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

func (o origin) read(t *tree.Tree, names ...string) (found []*follow.Manifest, err error) {
	for _, name := range names {
		data, err := t.Read(name)
		if err != nil {
			return nil, err
		}
		more, err := o.parse(t.Show(name), data)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

func (o origin) chart(renderer helm.Renderer, t *tree.Tree, dir string, release helm.Release) (found []*follow.Manifest, err error) {
	output, err := renderer.Render(t, dir, release)
	if err != nil {
		return nil, err
	}
	for _, file := range output.Files {
		more, err := o.parse("the output of "+file.Name, file.Text)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	if slices.ContainsFunc(output.Skipped, func(template helm.File) bool { return mentionsNeighbour(template.Text) }) {
		return found, skip("a template that may make releases fails: %w", output.SkippedFailure)
	}
	return found, nil
}

// built returns the output of kustomize, after each resource has been through finish.
func (o origin) built(resources resmap.ResMap, finish func(*resource.Resource) follow.Manifest) (found []*follow.Manifest, err error) {
	for _, r := range resources.Resources() {
		if follow.KindOf(r.GetApiVersion(), r.GetKind()) == "" && meantAs(r.GetApiVersion(), r.GetKind()) == "" {
			continue
		}
		notes := finish(r)
		document, err := yamldoc.FromNode(r.YNode())
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", r.GetKind(), r.GetName(), err)
		}
		more, err := o.manifests(document)
		if err != nil {
			return nil, err
		}
		for _, m := range more {
			m.Problem, m.HoldsSecrets = notes.Problem, notes.HoldsSecrets
			found = append(found, m)
		}
	}
	return found, nil
}

func asItIs(*resource.Resource) follow.Manifest { return follow.Manifest{} }
