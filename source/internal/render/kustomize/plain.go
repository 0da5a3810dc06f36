package kustomize

import (
	"path"
	"strings"

	"github.com/crdsync/crdsync/internal/yamldoc"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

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
