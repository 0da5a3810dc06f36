package gitops

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/gobwas/glob"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/helmvalues"
	"github.com/crdsync/crdsync/internal/yamldoc"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/follow"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// generator has one of its first three fields set, unless it is of a kind that needs a cluster or a server.
type generator struct {
	List *struct {
		Elements     []parameters
		ElementsYaml string
	}
	Git      *gitGenerator
	Matrix   *struct{ Generators []map[string]any }
	Selector *metav1.LabelSelector
}

type gitGenerator struct {
	RepoURL, Revision, PathParamPrefix string
	Directories, Files                 []gitPattern
	Values                             map[string]any
}

type gitPattern struct {
	Path    string
	Exclude bool
}

type expansion struct {
	*finder
	templating
}

// generate returns the parameters of each Application. outer are those of a matrix's first generator.
func (e expansion) generate(written map[string]any, outer parameters) (all []parameters, err error) {
	g, err := e.decode(written, outer)
	switch {
	case err != nil:
		return nil, err
	case g.List != nil:
		all, err = parseParameters("elementsYaml", []byte(g.List.ElementsYaml))
		all = append(g.List.Elements, all...)
	case g.Git != nil:
		all, err = e.git(*g.Git, outer)
	case g.Matrix != nil:
		all, err = e.matrix(g.Matrix.Generators)
	default:
		kinds := slices.DeleteFunc(slices.Sorted(maps.Keys(written)), func(key string) bool { return key == "selector" })
		return nil, fmt.Errorf("crdsync does not expand its %s generator; follow the Applications in the cluster", strings.Join(kinds, " and "))
	}
	if g.Selector == nil || err != nil {
		return all, err
	}
	selector, err := metav1.LabelSelectorAsSelector(g.Selector)
	if err != nil {
		return nil, fmt.Errorf("selector: %w", err)
	}
	return slices.DeleteFunc(all, func(p parameters) bool { return !selector.Matches(labels.Set(flatten(p))) }), nil
}

// decode fills the outer parameters in, apart from a Git generator's values, which may use its own too.
func (e expansion) decode(written map[string]any, outer parameters) (g generator, err error) {
	if err := follow.Decode(written, &g); err != nil || outer == nil || g.Matrix != nil {
		return g, err
	}
	var values map[string]any
	if g.Git != nil {
		values, written = g.Git.Values, helmvalues.Merge(written, map[string]any{"git": map[string]any{"values": nil}})
	}
	filled, err := e.fill(written, outer)
	if g = (generator{}); err == nil {
		err = follow.Decode(filled, &g)
	}
	if g.Git != nil {
		g.Git.Values = values
	}
	return g, err
}

func (e expansion) matrix(generators []map[string]any) (all []parameters, err error) {
	if len(generators) != 2 {
		return nil, errors.New("a matrix has to have two generators")
	}
	firsts, err := e.generate(generators[0], nil)
	if err != nil {
		return nil, err
	}
	for _, first := range firsts {
		seconds, err := e.generate(generators[1], first)
		if err != nil {
			return nil, err
		}
		if len(all)+len(seconds) > maxParents {
			return nil, fmt.Errorf("its matrix makes more than %d Applications; narrow it", maxParents)
		}
		for _, second := range seconds {
			all = append(all, helmvalues.Merge(second, first))
		}
	}
	return all, nil
}

// parseParameters reads one object, or a list of them.
func parseParameters(name string, data []byte) (all []parameters, err error) {
	documents, err := yamldoc.Parse(data)
	if err == nil && len(documents) > 0 {
		if _, isList := documents[0].([]any); isList {
			err = follow.Decode(documents[0], &all)
		} else {
			err = follow.Decode(documents[:1], &all)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return all, nil
}

func (e expansion) git(g gitGenerator, outer parameters) (all []parameters, err error) {
	t, err := e.checkout(&config.Git{URL: g.RepoURL, Ref: g.Revision})
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, AddRemote)
	}
	names, err := e.matching(t, g)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		dir, file, contents := name, "", []parameters{{}}
		if len(g.Directories) == 0 {
			data, err := t.Read(name)
			if err != nil {
				return nil, err
			}
			if contents, err = parseParameters(t.Show(name), data); err != nil {
				return nil, err
			}
			if dir, file = path.Dir(name), path.Base(name); contents == nil {
				contents = []parameters{{}}
			}
		}
		for _, content := range contents {
			p := helmvalues.Merge(content, e.pathParameters(g.PathParamPrefix, dir, file))
			if len(g.Values) > 0 {
				if p["values"], err = e.fill(g.Values, helmvalues.Merge(outer, p)); err != nil {
					return nil, fmt.Errorf("values: %w", err)
				}
			}
			all = append(all, p)
		}
	}
	return all, nil
}

// matching returns a generator's folders or files. An exclusion wins wherever it stands.
func (e expansion) matching(t *tree.Tree, g gitGenerator) ([]string, error) {
	wantsFolders, isExcluded := len(g.Directories) > 0, map[string]bool{}
	for _, pattern := range append(g.Directories, g.Files...) {
		search, matches, err := pattern.compile(t, wantsFolders)
		if err != nil {
			return nil, err
		}
		entries, err := t.Glob(search, e.Limits.Files)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.Info.IsDir() == wantsFolders && matches(entry.Name) {
				isExcluded[entry.Name] = isExcluded[entry.Name] || pattern.Exclude
			}
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(isExcluded)), func(name string) bool { return isExcluded[name] }), nil
}

// compile returns a glob to search with, and what narrows its results.
func (p gitPattern) compile(t *tree.Tree, forFolders bool) (search string, matches func(name string) bool, err error) {
	if forFolders {
		return strings.ReplaceAll(p.Path, "**", "*"), func(name string) bool { return !strings.Contains("/"+name, "/.") }, nil
	}
	// Argo CD asks git ls-files for files. There a * matches slashes too, and a folder stands for all in it.
	pattern := fetch.Clean(p.Path)
	if _, err := t.List(pattern); err == nil {
		pattern = path.Join(pattern, "*")
	}
	compiled, err := glob.Compile(pattern)
	if err != nil {
		return "", nil, fmt.Errorf("%q is not a glob", p.Path)
	}
	if wild := strings.IndexAny(pattern, "*?["); wild >= 0 {
		pattern = pattern[:wild] + "**"
	}
	return pattern, compiled.Match, nil
}

func (t templating) pathParameters(prefix, dir, file string) parameters {
	about := parameters{"basename": path.Base(dir), "basenameNormalized": normalize(path.Base(dir))}
	if file != "" {
		about["filename"], about["filenameNormalized"] = file, normalize(file)
	}
	p, segments := parameters{"path": about}, strings.Split(dir, "/")
	if t.GoTemplate {
		about["path"], about["segments"] = dir, segments
	} else {
		p = parameters{"path": dir}
		for name, value := range about {
			p["path."+name] = value
		}
		for i, segment := range segments {
			p[fmt.Sprintf("path[%d]", i)] = segment
		}
	}
	if prefix != "" {
		return parameters{prefix: p}
	}
	return p
}
