package follow

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	gitconfig "github.com/go-git/go-git/v5/config"
	"github.com/gobwas/glob"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/render"
	"github.com/crdsync/crdsync/source/internal/render/helm"
	"github.com/crdsync/crdsync/source/internal/render/kustomize"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// Directory is Argo CD's selection of the manifests in a folder.
type Directory struct {
	Recurse          bool
	Include, Exclude string
}

// ReadFiles returns the files under root that have a name or match a glob, in
// lexical order. Together they may be no larger than limit.
func ReadFiles(root, pattern string, maxFiles int, limit config.Size) ([]File, error) {
	source, err := tree.Open(root, "")
	if err != nil {
		return nil, err
	}
	defer source.Close()
	names, err := matching(source, strings.TrimLeft(pattern, "/"), maxFiles)
	var files []File
	for left := int64(limit); err == nil && len(files) < len(names); {
		file := File{Name: names[len(files)]}
		var info fs.FileInfo
		if _, info, err = source.Resolve(file.Name); err != nil {
			break
		}
		if left -= info.Size(); left < 0 {
			return nil, fmt.Errorf("%s is larger than %s; keep only the values that affect CRDs", pattern, limit)
		}
		file.Data, err = source.Read(file.Name)
		files = append(files, file)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return files, err
}

func matching(source *tree.Tree, pattern string, maxFiles int) (names []string, err error) {
	wild := strings.IndexAny(pattern, "*?[")
	if wild < 0 {
		return []string{pattern}, nil
	}
	nested, errNested := glob.Compile("/"+pattern, '/')
	// In Argo CD, ** also matches zero folders.
	flat, errFlat := glob.Compile(strings.ReplaceAll("/"+pattern, "/**/", "/"), '/')
	if errors.Join(errNested, errFlat) != nil {
		return nil, fmt.Errorf("%q is not a glob; use *, ** and ?", pattern)
	}
	deep := strings.Contains(pattern[wild:], "/")
	err = source.Walk(path.Dir(pattern[:wild]+"x"), maxFiles, func(entry tree.Entry) error {
		switch {
		case entry.Info.IsDir() && !deep:
			return fs.SkipDir
		case !entry.Info.IsDir() && (nested.Match("/"+entry.Name) || flat.Match("/"+entry.Name)):
			names = append(names, entry.Name)
		}
		return nil
	})
	return names, err
}

// Trim removes from a fetched copy of the part what the neighbour would not read.
func (p Part) Trim(fetched fetch.Tree, maxFiles int) error {
	source, err := tree.Open(fetched.Root, "")
	if err != nil {
		return err
	}
	defer source.Close()
	if p.Directory != nil && p.Origin.Git != nil {
		if err := refuseSubmodules(source, fetched.Path); err != nil {
			return err
		}
	}
	var ignored []string
	if slices.ContainsFunc(p.ValuesFiles, func(name string) bool { return source.Has(fetch.Clean(name)) }) {
		defaults := path.Join(fetched.Path, "values.yaml")
		if !slices.ContainsFunc(p.ValuesFiles, func(name string) bool { return fetch.Clean(name) == defaults }) {
			ignored = append(ignored, defaults)
		}
	}
	isPlain := !helm.IsChart(source, fetched.Path) && kustomize.FileIn(source, fetched.Path) == ""
	if p.Directory != nil && (isPlain || p.Form == render.OnlyManifests) {
		if ignored, err = p.Directory.ignored(source, fetched.Path, maxFiles); err != nil {
			return err
		}
	}
	root, err := os.OpenRoot(fetched.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range ignored {
		if err := root.RemoveAll(name); err != nil {
			return err
		}
	}
	return nil
}

// refuseSubmodules fails if dir overlaps a submodule. Argo CD checks submodules out, and crdsync does not.
func refuseSubmodules(source *tree.Tree, dir string) error {
	data, _ := source.Read(".gitmodules") // Most repositories have none.
	modules := gitconfig.NewModules()
	_ = modules.Unmarshal(data) // Git could not check out what does not parse.
	within := func(name, dir string) bool { return dir == "." || strings.HasPrefix(name+"/", dir+"/") }
	for _, name := range slices.Sorted(maps.Keys(modules.Submodules)) {
		if at := fetch.Clean(modules.Submodules[name].Path); within(at, dir) || within(dir, at) {
			return unfollowable("Argo CD also reads the submodule %s; give the source a git locator for that repository in place of follow", at)
		}
	}
	return nil
}

func (d Directory) ignored(source *tree.Tree, dir string, maxFiles int) (names []string, err error) {
	if _, info, err := source.Resolve(dir); err != nil || !info.IsDir() {
		return nil, err
	}
	include, errInclude := glob.Compile(d.Include)
	exclude, errExclude := glob.Compile(d.Exclude)
	if errors.Join(errInclude, errExclude) != nil {
		return nil, errors.New("directory.include or directory.exclude is not a glob")
	}
	kept := map[string]bool{}
	err = source.Walk(dir, maxFiles, func(entry tree.Entry) error {
		inner := strings.TrimPrefix(entry.Name, dir+"/")
		read := (d.Recurse || !strings.Contains(inner, "/")) && (d.Include == "" || include.Match(inner)) && !exclude.Match(inner)
		switch {
		case read && path.Ext(inner) == ".jsonnet":
			return unfollowable("Argo CD renders %s with Jsonnet; %s", entry.Name, ownLocator)
		case entry.Info.IsDir() || entry.Err != nil || !tree.IsManifest(inner):
		case !read || isMarkedToSkip(source, entry.Name):
			names = append(names, entry.Name)
		default:
			target, _, _ := source.Resolve(entry.Name) // The walk has resolved it once.
			kept[target], kept[realPathOf(source, entry.Name)] = true, true
		}
		return nil // The render reports a link that cannot be followed.
	})
	return slices.DeleteFunc(names, func(name string) bool { return kept[realPathOf(source, name)] }), err
}

// realPathOf resolves the links in a name's folder, since a link to a folder gives its files a second name.
func realPathOf(source *tree.Tree, name string) string {
	dir, _, _ := source.Resolve(path.Dir(name)) // The walk has resolved it once.
	return path.Join(dir, path.Base(name))
}

func isMarkedToSkip(source *tree.Tree, name string) bool {
	data, _ := source.Read(name) // The render reports a file that cannot be read.
	return bytes.Contains(data, []byte("+argocd:skip-file-rendering"))
}
