// Package kustomize builds kustomizations inside a confined folder. Whatever
// one names on the network is fetched by the caller, never by kustomize.
package kustomize

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/crdsync/crdsync/internal/charset"
	"github.com/crdsync/crdsync/internal/yamldoc"
	"github.com/crdsync/crdsync/source/internal/render/crd"
	"github.com/crdsync/crdsync/source/internal/render/helm"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// Builder builds kustomizations.
type Builder struct {
	// Helm and KubeVersion are for helmCharts.
	Helm        helm.Renderer
	KubeVersion string
	// RemoteBases are the URL prefixes that FetchGit and FetchFile are called for.
	RemoteBases []string
	FetchGit    func(url, ref string) (*tree.Tree, error)
	FetchFile   func(url string) ([]byte, error)
}

// Resource is one object of the output.
type Resource struct {
	File     string
	Document any
	// Static says that it is a CRD from a chart's crds/ folder.
	Static bool
}

// FileIn returns the name of dir's kustomization file, or "".
func FileIn(t *tree.Tree, dir string) string {
	for _, base := range konfig.RecognizedKustomizationFileNames() {
		if name := path.Join(dir, base); t.Has(name) {
			return name
		}
	}
	return ""
}

const crdKind = "CustomResourceDefinition"

// ErrRemote matches the error of a kustomization that names a URL which RemoteBases does not allow.
var ErrRemote = errors.New("is remote")

func run(files filesys.FileSystem, dir string) (_ resmap.ResMap, err error) {
	// Kustomize panics on some input, such as a name with a comma.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("kustomize cannot build it: %v", cause)
		}
	}()
	return krusty.MakeKustomizer(&krusty.Options{
		Reorder:          krusty.ReorderOptionNone,
		LoadRestrictions: types.LoadRestrictionsNone, // The file system keeps reads inside the source.
		PluginConfig:     types.DisabledPluginConfig(),
	}).Run(files, dir)
}

func (b Builder) newFileSystem(t *tree.Tree) *fileSystem {
	return &fileSystem{
		FileSystem: filesys.MakeFsInMemory(), Builder: b, trees: []*tree.Tree{t},
		links: map[string]string{}, made: map[string][]byte{}, origins: map[string]Resource{},
	}
}

// build replaces http.DefaultTransport, so it needs the process to itself.
func (f *fileSystem) build(dir, file string) (resmap.ResMap, error) {
	// Any field that takes a file takes a URL too, which kustomize gets through this.
	http.DefaultTransport = f
	resources, err := run(f, f.trees[0].Abs(dir))
	switch {
	case f.refusal != nil:
		return nil, f.refusal
	case err != nil:
		return nil, fmt.Errorf("%s: %w", file, f.explain(err))
	}
	return resources, nil
}

// BuildAs builds a folder as if its kustomization file had this name and content.
func (b Builder) BuildAs(t *tree.Tree, name string, content []byte) (resmap.ResMap, error) {
	files := b.newFileSystem(t)
	local, err := files.localize(t, path.Dir(name), content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Show(name), err)
	}
	files.made[t.Abs(name)] = local
	return files.build(path.Dir(name), t.Show(name))
}

// Build passes each object that `kustomize build` would print to emit.
// chartHasCRDs says that one of its helmCharts holds CRDs, be they switched off.
func (b Builder) Build(t *tree.Tree, dir string, emit func(Resource)) (chartHasCRDs bool, err error) {
	files, file := b.newFileSystem(t), t.Show(FileIn(t, dir))
	resources, err := files.build(dir, file)
	if err != nil {
		return false, err
	}
	for _, resource := range resources.Resources() {
		document, err := yamldoc.FromNode(resource.YNode())
		if err != nil && resource.GetKind() == crdKind {
			return false, fmt.Errorf("%s: %s: %w", file, resource.GetName(), err)
		} else if err != nil {
			document = map[string]any{"kind": resource.GetKind()} // It is only counted.
		}
		origin := files.origins[resource.GetName()]
		emit(Resource{File: cmp.Or(origin.File, file), Document: document, Static: origin.Static})
	}
	return files.chartHasCRDs, nil
}

// Kustomize quotes the whole of a patch that it cannot read, and that may be for a Secret. In a component, it escapes that once more.
var quotedPatch = regexp.MustCompile(`(?s) with config: \x60.*(\n|\\n)\x60| from \[patch: \\*".*"\]`)

var quotedLiterals = regexp.MustCompile(`(?s)literal sources \[.*`)

// explain rewrites kustomize's error in the source's terms.
func (f *fileSystem) explain(err error) error {
	message := quotedLiterals.ReplaceAllString(quotedPatch.ReplaceAllString(err.Error(), ""), "a generator's literals have to be written KEY=VALUE")
	if strings.Contains(message, "external plugins disabled") || strings.Contains(message, "--enable-helm") {
		return errors.New("it uses a plugin, and a render runs none; commit the plugin's output, or use helmCharts for a chart")
	}
	for _, t := range f.trees {
		message = strings.ReplaceAll(message, t.Dir+string(filepath.Separator), strings.TrimPrefix(t.Show(".")+"/", "./"))
		message = strings.ReplaceAll(message, t.Dir, t.Show("."))
	}
	return errors.New(message)
}

// normalize checks a file as a manifest is checked, and hands its CRDs on as
// JSON: kustomize reads scalars by YAML 1.2, unlike kubectl and Helm.
func (f *fileSystem) normalize(data []byte, origin Resource) ([]byte, error) {
	text := charset.ToUTF8(data)
	documents, err := yamldoc.Parse(text)
	holdsCRD := crd.InText(text)
	if err != nil && (holdsCRD || yamldoc.IsOverLimit(err)) {
		return nil, fmt.Errorf("%s: %w", origin.File, err)
	}
	if !holdsCRD {
		return text, nil
	}
	var out []byte
	for _, document := range documents {
		for object := range crd.Objects(document) {
			if _, known := f.origins[object.Name()]; !known && object.IsCRD() && object.IsWhole() {
				f.origins[object.Name()] = origin
			}
		}
		out = append(yamldoc.AppendJSON(append(out, "---\n"...), document), '\n')
	}
	return out, nil
}

// PlainFiles returns the files of a kustomization that, with its bases, only
// lists local resources, as most for CRDs do. Those can be streamed, whereas
// kustomize holds every node of every file and takes ten times as long.
// It returns false for anything else, faults included: Build reports those.
func PlainFiles(t *tree.Tree, dir string) ([]string, bool) {
	l := lister{tree: t, seen: map[string]bool{}}
	ok := l.add(dir)
	return l.files, ok
}

type lister struct {
	tree  *tree.Tree
	seen  map[string]bool
	files []string
}

func (l *lister) add(name string) bool {
	resolved, info, err := l.tree.Resolve(name)
	switch {
	case err != nil:
		return false
	case !info.IsDir():
		l.files = append(l.files, path.Clean(name))
		return true
	case l.seen[resolved]:
		return false
	}
	l.seen[resolved] = true
	resources := l.onlyResources(resolved)
	for _, resource := range resources {
		// A wrong indent joins two entries with a space, and cleaning that path can drop the first.
		if entry, _ := resource.(string); entry == "" || strings.Contains(entry, " ..") || isRemote(entry) || !l.add(join(resolved, entry)) {
			return false
		}
	}
	return len(resources) > 0
}

// onlyResources returns the resources of dir's kustomization, or nil if it does more than list them.
func (l *lister) onlyResources(dir string) []any {
	data, err := l.tree.Read(FileIn(l.tree, dir))
	if err != nil {
		return nil
	}
	documents, err := yamldoc.Parse(data)
	if err != nil || len(documents) != 1 {
		return nil
	}
	fields, _ := documents[0].(map[string]any)
	for key := range fields {
		if key != "apiVersion" && key != "kind" && key != "resources" {
			return nil
		}
	}
	resources, _ := fields["resources"].([]any)
	return resources
}
