// Package tree reads the files under one folder, and nothing outside it.
// Links are followed for as long as they stay inside.
package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/internal/suggest"
)

// Tree is a folder. Names in it are relative and use slashes; "." is its top.
type Tree struct {
	// Dir is the folder's absolute path, without links.
	Dir string
	// OnResolve, if set, is told of each name that is looked up, whether it exists or not.
	OnResolve func(name string)

	label string
	root  *os.Root
}

// Open returns the tree at dir. Messages put the label, if any, before its names.
func Open(dir, label string) (*Tree, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &Tree{Dir: dir, label: label, root: root}, nil
}

// Close frees the folder's handle, for a process that goes on.
func (t *Tree) Close() error { return t.root.Close() }

// Show returns a name as users should see it.
func (t *Tree) Show(name string) string {
	if name = path.Clean(name); t.label == "" {
		return name
	} else if name == "." {
		return t.label
	}
	return t.label + "/" + name
}

// Name returns the name of an absolute path, and whether that is in the tree.
func (t *Tree) Name(abs string) (string, bool) {
	name, err := filepath.Rel(t.Dir, abs)
	return filepath.ToSlash(name), err == nil && filepath.IsLocal(name)
}

// Abs is the inverse of Name.
func (t *Tree) Abs(name string) string {
	return filepath.Join(t.Dir, filepath.FromSlash(name))
}

// Resolve returns the name, without links, of what name refers to.
// The error is fs.ErrNotExist only if nothing has that name, not even a link.
func (t *Tree) Resolve(name string) (string, fs.FileInfo, error) {
	if !filepath.IsLocal(filepath.FromSlash(name)) {
		return "", nil, fmt.Errorf("%s is outside the source, and a render reads nothing there", t.Show(name))
	}
	if t.OnResolve != nil {
		t.OnResolve(path.Clean(name))
	}
	abs, err := filepath.EvalSymlinks(t.Abs(name))
	if err != nil {
		return "", nil, t.explain(path.Clean(name), err)
	}
	resolved, inside := t.Name(abs)
	if !inside {
		return "", nil, fmt.Errorf("%s is a link that leaves the source, and a render reads nothing there", t.Show(name))
	}
	info, err := t.root.Stat(resolved)
	return resolved, info, err
}

func (t *Tree) explain(name string, cause error) error {
	if name == "." {
		return cause
	}
	parent, _, err := t.Resolve(path.Dir(name))
	if err != nil {
		return err
	}
	if errors.Is(cause, fs.ErrPermission) {
		return fmt.Errorf("%s: %w", t.Show(name), fs.ErrPermission)
	}
	if _, err := t.root.Lstat(path.Join(parent, path.Base(name))); err == nil {
		return fmt.Errorf("%s is a link that leads nowhere; repair or remove it", t.Show(name))
	}
	siblings, _ := t.List(parent) // Without them there is only no suggestion.
	for i, sibling := range siblings {
		siblings[i] = path.Join(path.Dir(name), sibling)
	}
	return missingError(t.Show(name) + " is not in the source" + suggest.DidYouMean(name, siblings))
}

type missingError string

func (e missingError) Error() string { return string(e) }
func (missingError) Unwrap() error   { return fs.ErrNotExist }

// Has reports whether anything has the name, be it a link that cannot be followed.
func (t *Tree) Has(name string) bool {
	dir, _, err := t.Resolve(path.Dir(name))
	if err == nil {
		_, err = t.root.Lstat(path.Join(dir, path.Base(name)))
	}
	return err == nil
}

// Read returns the content of a regular file.
func (t *Tree) Read(name string) ([]byte, error) {
	resolved, info, err := t.Resolve(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", t.Show(name))
	}
	return t.root.ReadFile(resolved)
}

// List returns the sorted names in a folder, without the folder's own.
func (t *Tree) List(dir string) ([]string, error) {
	resolved, info, err := t.Resolve(dir)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder", t.Show(dir))
	}
	folder, err := t.root.Open(resolved)
	if err != nil {
		return nil, err
	}
	names, err := folder.Readdirnames(0)
	slices.Sort(names)
	return names, errors.Join(err, folder.Close())
}

// IsHidden reports whether the last element of a name starts with a dot.
func IsHidden(name string) bool {
	return strings.HasPrefix(path.Base(name), ".")
}

// IsManifest reports whether a file's name says that it is YAML or JSON.
func IsManifest(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
}
