package render

import (
	"fmt"
	"strings"

	"github.com/crdsync/crdsync/source/internal/render/kustomize"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// remote gets things from the network through the parent, each of them once.
type remote struct {
	fetch func(Need) (string, error)
	trees map[Need]*tree.Tree
}

func (r *remote) open(need Need, url string) (*tree.Tree, error) {
	if t, ok := r.trees[need]; ok {
		return t, nil
	}
	dir, err := r.fetch(need)
	if err != nil {
		return nil, err
	}
	t, err := tree.Open(dir, kustomize.Redact(url))
	if err == nil {
		r.trees[need] = t
	}
	return t, err
}

func (r *remote) chart(repo, name, version string) (*tree.Tree, error) {
	return r.open(Need{ChartRepo: repo, Chart: name, Version: version}, strings.TrimSuffix(repo, "/")+"/"+name)
}

func (r *remote) git(url, ref string) (*tree.Tree, error) {
	return r.open(Need{GitURL: url, GitRef: ref}, url)
}

func (r *remote) file(url string) ([]byte, error) {
	t, err := r.open(Need{FileURL: url}, url)
	if err != nil {
		return nil, err
	}
	names, err := t.List(".")
	if err != nil {
		return nil, err
	}
	if len(names) != 1 {
		return nil, fmt.Errorf("%s is not one file", t.Show("."))
	}
	return t.Read(names[0])
}
