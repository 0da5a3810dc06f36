package kustomize

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// fileSystem is all that kustomize sees: the source and its remote bases,
// read-only, with each kustomization rewritten to name only what is local.
type fileSystem struct {
	// FileSystem is an empty one, for the methods that write or list. A build calls none of them.
	filesys.FileSystem
	Builder
	trees []*tree.Tree
	// links and made are entries that exist only here, by absolute path:
	// folders that stand for remote bases, and files with their content.
	links map[string]string
	made  map[string][]byte
	// origins holds the file of each CRD, by name.
	origins map[string]Resource
	// refusal is the first error of ours. Kustomize drops some, and buries the rest.
	refusal      error
	chartHasCRDs bool
}

func (f *fileSystem) refuse(err error) error {
	if f.refusal == nil && !errors.Is(err, fs.ErrNotExist) {
		f.refusal = err
	}
	return err
}

// locate returns the innermost tree that holds a path, and the name there.
func (f *fileSystem) locate(abs string) (holder *tree.Tree, name string, err error) {
	if target, ok := f.links[abs]; ok {
		abs = target
	}
	for _, t := range f.trees {
		if inner, inside := t.Name(abs); inside && (holder == nil || len(t.Dir) > len(holder.Dir)) {
			holder, name = t, inner
		}
	}
	if holder == nil {
		name, _ = f.trees[0].Name(abs)
		return nil, "", f.refuse(fmt.Errorf("a kustomization names %s, which is outside the source, and a render reads nothing there", name))
	}
	return holder, name, nil
}

func (f *fileSystem) CleanedAbs(abs string) (filesys.ConfirmedDir, string, error) {
	t, name, err := f.locate(abs)
	if err != nil {
		return "", "", err
	}
	resolved, info, err := t.Resolve(name)
	if err != nil {
		return "", "", f.refuse(err)
	}
	if info.IsDir() {
		return filesys.ConfirmedDir(t.Abs(resolved)), "", nil
	}
	return filesys.ConfirmedDir(t.Abs(path.Dir(resolved))), path.Base(resolved), nil
}

func (f *fileSystem) ReadFile(abs string) ([]byte, error) {
	if data, ok := f.made[abs]; ok {
		return data, nil
	}
	if f.IsDir(abs) {
		return nil, errors.New("it is a folder") // Kustomize tries every base as a file first.
	}
	t, name, err := f.locate(abs)
	if err != nil {
		return nil, err
	}
	data, err := t.Read(name)
	switch {
	case err != nil:
	case slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name)):
		if data, err = f.localize(t, path.Dir(name), data); errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%s: %s", t.Show(name), err.Error()) // Not wrapped: the kustomization itself exists.
		} else if err != nil {
			err = fmt.Errorf("%s: %w", t.Show(name), err)
		}
	default:
		data, err = f.normalize(data, Resource{File: t.Show(name)})
	}
	return data, f.refuse(err)
}

// RoundTrip answers kustomize's requests for remote files.
func (f *fileSystem) RoundTrip(request *http.Request) (*http.Response, error) {
	data, err := f.remoteFile(request.URL.String())
	if err != nil {
		return nil, f.refuse(err)
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(data)), Request: request}, nil
}

func (f *fileSystem) IsDir(abs string) bool {
	_, file, err := f.CleanedAbs(abs)
	return err == nil && file == ""
}

func (f *fileSystem) Exists(abs string) bool {
	_, _, err := f.CleanedAbs(abs)
	return err == nil
}
