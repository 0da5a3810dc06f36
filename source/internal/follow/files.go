package follow

import (
	"bytes"
	"cmp"
	"context"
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
	"github.com/crdsync/crdsync/source/internal/render/form"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// MaxValues bounds values files, which are parsed outside the render's limits. Those of the largest charts are under 1 MiB.
const MaxValues config.Size = 8 << 20

// Directory is Argo CD's selection of the manifests in a folder.
type Directory struct {
	Recurse          bool
	Include, Exclude string
}

// ReadFiles is FilesIn for a folder.
func ReadFiles(root, pattern string, maxFiles int) ([]File, error) {
	source, err := tree.Open(root, "")
	if err != nil {
		return nil, err
	}
	defer source.Close()
	return FilesIn(source, pattern, maxFiles)
}

// FilesIn returns the files that have a name or match a glob, in lexical order.
func FilesIn(source *tree.Tree, pattern string, maxFiles int) (files []File, err error) {
	entries, err := source.Glob(strings.TrimLeft(pattern, "/"), maxFiles)
	if err != nil {
		return nil, err
	}
	left := int64(MaxValues)
	for _, entry := range entries {
		if entry.Info.IsDir() {
			continue
		}
		if left -= entry.Info.Size(); left < 0 {
			return nil, fmt.Errorf("%s is larger than %s; keep only the values that affect CRDs", pattern, MaxValues)
		}
		data, err := source.Read(entry.Name)
		if err != nil {
			return nil, err
		}
		files = append(files, File{entry.Name, data})
	}
	return files, nil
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
	if p.Directory != nil && p.Form.Of(source, fetched.Path) == form.Manifests {
		if _, ignored, err = p.Directory.Select(source, fetched.Path, maxFiles); err != nil {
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

func overlap(a, b string) bool {
	within := func(name, dir string) bool { return dir == "." || strings.HasPrefix(name+"/", dir+"/") }
	return within(a, b) || within(b, a)
}

func submodulesOf(source *tree.Tree) (dirs []string) {
	data, _ := source.Read(".gitmodules") // Most repositories have none.
	modules := gitconfig.NewModules()
	_ = modules.Unmarshal(data) // Git could not check out what does not parse.
	for _, name := range slices.Sorted(maps.Keys(modules.Submodules)) {
		dirs = append(dirs, fetch.Clean(modules.Submodules[name].Path))
	}
	return dirs
}

// refuseSubmodules fails if dir overlaps a submodule. Argo CD checks submodules out, and crdsync does not.
func refuseSubmodules(source *tree.Tree, dir string) error {
	for _, at := range submodulesOf(source) {
		if overlap(at, dir) {
			return unfollowable("Argo CD also reads the submodule %s; give the source a git locator for that repository in place of follow", at)
		}
	}
	return nil
}

// Inserted returns a folder that overlaps dir, is empty in the work tree, and is filled by a GitRepository's submodules or includes.
func (r Reader) Inserted(ctx context.Context, ref Ref, workTree *tree.Tree, dir string) string {
	repository, _ := r.source(ctx, ref) // One that cannot be read inserts nothing.
	var dirs []string
	if repository.Spec.RecurseSubmodules {
		dirs = submodulesOf(workTree)
	}
	for _, included := range repository.Spec.Include {
		dirs = append(dirs, fetch.Clean(cmp.Or(included.ToPath, included.Repository.Name)))
	}
	for _, at := range dirs {
		if names, _ := workTree.List(at); len(names) == 0 && overlap(at, dir) {
			return at
		}
	}
	return ""
}

// Select sorts the manifests under a folder into those that Argo CD reads, and the others.
func (d Directory) Select(source *tree.Tree, dir string, maxFiles int) (selected, ignored []string, err error) {
	if _, info, err := source.Resolve(dir); err != nil || !info.IsDir() {
		return nil, nil, err
	}
	include, errInclude := glob.Compile(d.Include)
	exclude, errExclude := glob.Compile(d.Exclude)
	if errors.Join(errInclude, errExclude) != nil {
		return nil, nil, errors.New("directory.include or directory.exclude is not a glob")
	}
	kept := map[string]bool{}
	err = source.Walk(dir, maxFiles, func(entry tree.Entry) error {
		inner := strings.TrimPrefix(entry.Name, dir+"/")
		read := (d.Recurse || !strings.Contains(inner, "/")) && (d.Include == "" || include.Match(inner)) && !exclude.Match(inner)
		switch {
		case path.Base(inner) == ".git":
			return fs.SkipDir
		case read && path.Ext(inner) == ".jsonnet":
			return unfollowable("Argo CD renders %s with Jsonnet; %s", entry.Name, ownLocator)
		case entry.Info.IsDir() || entry.Err != nil || !tree.IsManifest(inner):
		case !read || isMarkedToSkip(source, entry.Name):
			ignored = append(ignored, entry.Name)
		default:
			selected = append(selected, entry.Name)
			target, _, _ := source.Resolve(entry.Name) // The walk has resolved it once.
			kept[target], kept[realPathOf(source, entry.Name)] = true, true
		}
		return nil // The render reports a link that cannot be followed.
	})
	return selected, slices.DeleteFunc(ignored, func(name string) bool { return kept[realPathOf(source, name)] }), err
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
