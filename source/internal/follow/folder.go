package follow

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/charset"
	"github.com/crdsync/crdsync/internal/yamldoc"
	"github.com/crdsync/crdsync/source/internal/render/crd"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// Documents are parsed outside a render's limits. This is over four times what etcd can store.
const maxDocument config.Size = 8 << 20

// Folders reads folders of manifests, and parses each again only when it has
// changed. The zero value is ready, and safe for concurrent use.
type Folders struct {
	mu   sync.Mutex
	last map[string]*Folder
}

// Folder stands in for a cluster.
type Folder struct {
	digest   string
	objects  map[Ref]*manifest
	overlays overlays
}

type manifest struct {
	object         *unstructured.Unstructured
	files          []string
	lacksNamespace bool
}

// Open reads a folder, or one file.
func (f *Folders) Open(location string, limits config.Limits) (*Folder, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	files, err := readManifests(location, limits)
	if err != nil {
		return nil, fmt.Errorf("follow.path: %w", err)
	}
	hash := sha256.New()
	for _, file := range files {
		fmt.Fprintf(hash, "%q %d %s", file.Name, len(file.Data), file.Data)
	}
	digest := string(hash.Sum(nil))
	if last := f.last[location]; last != nil && last.digest == digest {
		return last, nil
	}
	folder := &Folder{digest: digest, objects: map[Ref]*manifest{}, overlays: overlays{patches: map[string]string{}, namespaces: map[string]string{}}}
	if err := folder.parse(files); err != nil {
		return nil, fmt.Errorf("follow.path: %w", err)
	}
	if f.last == nil {
		f.last = map[string]*Folder{}
	}
	f.last[location] = folder
	return folder, nil
}

func readManifests(location string, limits config.Limits) (files []File, err error) {
	current, err := filepath.EvalSymlinks(location) // git-sync swaps a link, so follow it once.
	if err != nil {
		return nil, err
	}
	only := ""
	if info, err := os.Stat(current); err == nil && !info.IsDir() {
		current, only = filepath.Split(current)
	}
	source, err := tree.Open(current, "")
	if err != nil {
		return nil, err
	}
	defer source.Close()
	left := int64(limits.Unpacked)
	err = source.Walk(".", limits.Files, func(entry tree.Entry) error {
		if only != entry.Name && (only != "" || tree.IsHidden(entry.Name)) {
			return fs.SkipDir
		} else if only == "" && (entry.Info.IsDir() || !tree.IsManifest(entry.Name)) {
			return nil
		}
		if left -= entry.Info.Size(); left < 0 {
			return fmt.Errorf("the manifests are larger than %s; narrow the path, or raise limits.unpacked", limits.Unpacked)
		}
		data, err := source.Read(entry.Name)
		if data = charset.ToUTF8(data); isKustomization(entry.Name) || mentionsKind(data) {
			files = append(files, File{entry.Name, data})
		}
		return err
	})
	return files, err
}

func mentionsKind(text []byte) bool {
	for kind := range resources {
		if bytes.Contains(text, []byte(kind)) {
			return true
		}
	}
	return bytes.Contains(text, []byte(fluxKustomizations+"/v"))
}

func (f *Folder) parse(files []File) error {
	for _, file := range files {
		if isKustomization(file.Name) {
			f.overlays.addKustomization(file)
		}
	}
	for _, file := range files {
		for part := range yamldoc.Split(file.Data) {
			if !mentionsKind(part.Text) {
				continue
			}
			if len(part.Text) > int(maxDocument) {
				return fmt.Errorf("%s has a document that is larger than %s; split it, or narrow the path", file.Name, maxDocument)
			}
			documents, err := part.Parse()
			// A release that was skipped for a syntax error would look as if it had been deleted.
			if err != nil && (bytes.Contains(part.Text, []byte("toolkit.fluxcd.io/v")) || bytes.Contains(part.Text, []byte("argoproj.io/v"))) {
				return fmt.Errorf("%s: %w", file.Name, err)
			}
			for object := range crd.Objects(documents) {
				f.add(file.Name, &unstructured.Unstructured{Object: object})
			}
		}
	}
	return nil
}

func (f *Folder) add(file string, object *unstructured.Unstructured) {
	if object.GroupVersionKind().Group == fluxKustomizations {
		f.overlays.addFluxKustomization(file, object)
	}
	kind := Kind(object.GetKind())
	if resource, wanted := resources[kind]; !wanted || resource.Group != object.GroupVersionKind().Group || object.GetName() == "" {
		return
	}
	namespace := cmp.Or(object.GetNamespace(), f.overlays.namespaceAround(file))
	object.SetNamespace(cmp.Or(namespace, "default"))
	ref := Ref{kind, object.GetNamespace(), object.GetName()}
	if f.objects[ref] == nil {
		f.objects[ref] = &manifest{object: object, lacksNamespace: namespace == ""}
	}
	f.objects[ref].files = append(f.objects[ref].files, file)
}

// Get refuses an object that kustomize would change before the cluster gets it.
func (f *Folder) Get(_ context.Context, resource schema.GroupResource, namespace, name string) (*unstructured.Unstructured, error) {
	for kind := range resources {
		ref := Ref{kind, namespace, name}
		found := f.objects[ref]
		if found == nil || kind.Resource() != resource {
			continue
		}
		if len(found.files) > 1 {
			return nil, fmt.Errorf("it is in both %s and %s; narrow follow.path, or %s", found.files[0], found.files[1], useBuild)
		}
		if err := f.overlays.check(found); err != nil {
			return nil, err
		}
		return found.object, nil
	}
	return nil, apierrors.NewNotFound(resource, name)
}

// List returns objects by namespace and name.
func (f *Folder) List(_ context.Context, resource schema.GroupResource, namespace, selector string) ([]unstructured.Unstructured, error) {
	wanted, err := labels.Parse(selector)
	if err != nil {
		return nil, err
	}
	var objects []unstructured.Unstructured
	for _, ref := range slices.SortedFunc(maps.Keys(f.objects), func(a, b Ref) int { return cmp.Compare(a.String(), b.String()) }) {
		object := f.objects[ref].object
		if ref.Kind.Resource() == resource && (namespace == "" || namespace == ref.Namespace) && wanted.Matches(labels.Set(object.GetLabels())) {
			objects = append(objects, *object)
		}
	}
	return objects, nil
}
