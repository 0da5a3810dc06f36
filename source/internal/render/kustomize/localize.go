package kustomize

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/crdsync/crdsync/internal/charset"
	"github.com/crdsync/crdsync/internal/yamldoc"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// localize rewrites the kustomization of dir so that kustomize has no reason to
// run git or helm: remote bases and charts become entries of the file system.
func (f *fileSystem) localize(t *tree.Tree, dir string, data []byte) ([]byte, error) {
	if _, err := yamldoc.Parse(data); err != nil {
		return nil, err
	}
	var k types.Kustomization
	if err := k.Unmarshal(charset.ToUTF8(data)); err != nil {
		return nil, err
	}
	k.FixKustomization()
	for _, entries := range [][]string{k.Resources, k.Components, k.Generators, k.Transformers, k.Validators} {
		for i, entry := range entries {
			var err error
			if entries[i], err = f.localizeEntry(t, dir, entry); err != nil {
				return nil, err
			}
		}
	}
	for _, chart := range k.HelmCharts {
		manifests, err := f.inflate(t, dir, &k, chart)
		if err != nil {
			return nil, fmt.Errorf("helmCharts: %s: %w", chart.Name, err)
		}
		k.Resources = append(k.Resources, f.addFile(t, dir, manifests))
	}
	k.HelmCharts, k.HelmGlobals = nil, nil
	return json.Marshal(k)
}

func (f *fileSystem) localizeEntry(t *tree.Tree, dir, entry string) (string, error) {
	if strings.Contains(entry, "\n") || strings.HasPrefix(entry, "{") {
		return entry, nil // The config of a built-in plugin, written in place.
	}
	if !isRemote(entry) {
		_, _, err := t.Resolve(join(dir, entry))
		return entry, err
	}
	if err := f.checkAllowed(entry); err != nil {
		return "", err
	}
	var gitErr error
	base, form := parseRemote(entry)
	if form != fileForm {
		var link string
		if link, gitErr = f.addBase(t, dir, base); gitErr == nil || form == gitForm {
			return link, gitErr
		}
	}
	data, err := f.remoteFile(entry)
	if err != nil {
		return "", errors.Join(gitErr, err)
	}
	return f.addFile(t, dir, data), nil
}

// join leaves an absolute name as it is, for the tree to refuse.
func join(dir, name string) string {
	if path.IsAbs(name) || filepath.IsAbs(name) {
		return name
	}
	return path.Join(dir, filepath.ToSlash(name))
}

func (f *fileSystem) addBase(t *tree.Tree, dir string, base gitBase) (string, error) {
	repository, err := f.FetchGit(base.url, base.ref)
	if err != nil {
		return "", err
	}
	name, _, err := repository.Resolve(path.Join(".", base.path))
	if err != nil {
		return "", err
	}
	if !slices.Contains(f.trees, repository) {
		f.trees = append(f.trees, repository)
	}
	link := fmt.Sprintf("(remote base %d)", len(f.links)+1)
	f.links[t.Abs(path.Join(dir, link))] = repository.Abs(name)
	return link, nil
}

func (f *fileSystem) addFile(t *tree.Tree, dir string, data []byte) string {
	name := fmt.Sprintf("(remote file or chart %d)", len(f.made)+1)
	f.made[t.Abs(path.Join(dir, name))] = data
	return name
}

func (f *fileSystem) remoteFile(url string) ([]byte, error) {
	if err := f.checkAllowed(url); err != nil {
		return nil, err
	}
	data, err := f.FetchFile(url)
	if err != nil {
		return nil, err
	}
	return f.normalize(data, Resource{File: Redact(url)})
}
