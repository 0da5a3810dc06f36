package gitops

import (
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/source/internal/follow"
	"github.com/crdsync/crdsync/source/internal/render/helm"
	"github.com/crdsync/crdsync/source/internal/render/kustomize"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

var isComponent = regexp.MustCompile(`(?m)^kind: *["']?Component\b`)

// readEntry makes an output of each kustomization and each other manifest, under the name of its file.
// Unlike Flux, it lets a folder hold files that are no manifests.
func (f *finder) readEntry() error {
	f.entry = map[string]*output{}
	_, info, err := f.Tree.Resolve(f.Entry)
	switch {
	case err != nil:
		return err
	case !info.IsDir():
		f.addFile(f.Entry)
		return nil
	case f.addKustomization(f.Entry):
		return nil
	case helm.IsChart(f.Tree, f.Entry):
		f.entry[path.Join(f.Entry, "Chart.yaml")] = f.produce("", func() ([]*follow.Manifest, error) {
			release := helm.Release{Name: path.Base(f.Tree.Abs(f.Entry)), Namespace: "default", KubeVersion: f.Builder.KubeVersion}
			return origin{from: f.Entry}.chart(f.Builder.Helm, f.Tree, f.Entry, release)
		})
		return nil
	}
	return f.Tree.Walk(f.Entry, f.Limits.Files, func(entry tree.Entry) error {
		switch {
		case tree.IsHidden(entry.Name):
			return fs.SkipDir
		case entry.Info.IsDir() && (helm.IsChart(f.Tree, entry.Name) || f.addKustomization(entry.Name)):
			return fs.SkipDir
		case !entry.Info.IsDir() && tree.IsManifest(entry.Name):
			f.addFile(entry.Name)
		}
		return nil
	})
}

func (f *finder) addFile(name string) {
	f.entry[name] = f.produce("", func() ([]*follow.Manifest, error) { return origin{from: name}.read(f.Tree, name) })
}

// addKustomization reports whether the folder is one. A file of that name may just as well hold a Kustomization of Flux's.
func (f *finder) addKustomization(dir string) bool {
	name := kustomize.FileIn(f.Tree, dir)
	if name == "" {
		return false
	}
	content, err := f.Tree.Read(name)
	if own, _ := (origin{}).parse(name, content); len(own) > 0 {
		return false
	}
	if !isComponent.Match(content) {
		f.entry[name] = f.produce("", func() ([]*follow.Manifest, error) {
			if err != nil {
				return nil, err
			}
			// Kustomize's time grows with the square of the number of resources.
			if names, isPlain := kustomize.PlainFiles(f.Tree, dir); isPlain {
				return origin{from: name}.read(f.Tree, names...)
			}
			resources, err := f.Builder.BuildAs(f.Tree, name, content)
			if err != nil {
				return nil, err
			}
			return origin{from: name}.built(resources, asItIs)
		})
	}
	return true
}

// unconsumed names the parts of the entry that nothing else is built from. The others reach the cluster only as a base or a patch.
func (f *finder) unconsumed() []string {
	consumed := sets.New[string]()
	note := func(own string, out *output) {
		for name := range out.read {
			if name != own && out.err == nil && f.entry[name] != nil {
				consumed.Insert(name)
			}
		}
	}
	for name, out := range f.entry {
		note(name, out)
	}
	for _, out := range f.outputs {
		note("", out)
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.entry)), consumed.Has)
}
