package gitops

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/source/internal/follow"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// artifactGenerator is what matters here of https://fluxcd.io/flux/components/source/artifactgenerators/.
type artifactGenerator struct {
	Spec struct {
		Sources []struct {
			Alias string
			follow.Ref
		}
		Artifacts []struct {
			Name string
			Copy []copyStep
		}
	}
}

type copyStep struct {
	From, To, Strategy string
	Exclude            []string
}

// artifact is a copy of parts of the repository.
type artifact struct {
	tree *tree.Tree
	read sets.Set[string]
}

// copiesOf returns the steps that make an ExternalArtifact, with paths in this repository.
func (f *finder) copiesOf(ctx context.Context, wanted follow.Ref) ([]copyStep, error) {
	for ref, m := range f.folder.Manifests {
		var generator artifactGenerator
		if ref.Kind != follow.ArtifactGenerator || ref.Namespace != wanted.Namespace || follow.Decode(m.Object, &generator) != nil {
			continue
		}
		for _, made := range generator.Spec.Artifacts {
			if made.Name != wanted.Name {
				continue
			} else if m.Problem != "" {
				return nil, fmt.Errorf("%s: %s", ref, m.Problem)
			}
			for i, step := range made.Copy {
				alias, pattern, _ := strings.Cut(strings.TrimPrefix(step.From, "@"), "/")
				var source follow.Ref
				for _, listed := range generator.Spec.Sources {
					if listed.Alias == alias {
						source = listed.In(ref.Namespace)
					}
				}
				if err := f.checkOwn(ctx, source, "."); err != nil {
					return nil, err
				} else if step.Strategy != "" && step.Strategy != "Overwrite" {
					return nil, skip("the %s makes its source with the strategy %s, which crdsync does not apply", ref, step.Strategy)
				}
				made.Copy[i].From = pattern
			}
			return made.Copy, nil
		}
	}
	return nil, skip("no ArtifactGenerator in the files makes its source, the %s", wanted)
}

// treeOf returns the repository, or else the artifact that the steps make of it.
func (f *finder) treeOf(source follow.Ref, steps []copyStep) (*tree.Tree, error) {
	if source.Kind != follow.ExternalArtifact {
		return f.Tree, nil
	}
	key := fmt.Sprintf("%q", steps)
	if known := f.flux.artifacts[key]; known != nil {
		f.reading.Insert(known.read.UnsortedList()...)
		return known.tree, nil
	}
	dir, err := os.MkdirTemp(f.Scratch, "artifact")
	if err != nil {
		return nil, err
	}
	for _, step := range steps {
		if err := f.copy(step, dir); err != nil {
			return nil, fmt.Errorf("making the %s: %w", source, err)
		}
	}
	t, err := tree.Open(dir, "@"+source.Name)
	if err == nil {
		f.flux.artifacts[key] = &artifact{t, f.reading.Clone()}
	}
	return t, err
}

// copy works like cp, except that DIR/** stands for what is in DIR, and that any other glob keeps a match's whole path.
func (f *finder) copy(step copyStep, into string) error {
	to := strings.TrimPrefix(step.To, "@artifact/")
	matches, err := f.Tree.Glob(step.From, f.Limits.Files)
	if err != nil {
		return err
	} else if len(matches) == 0 {
		return fmt.Errorf("nothing matches %s; correct its from", step.From)
	}
	base := "."
	switch wild := strings.IndexAny(step.From, "*?["); {
	case wild < 0:
		base = path.Dir(matches[0].Name)
		if info, err := os.Stat(filepath.Join(into, to)); !matches[0].Info.IsDir() && !strings.HasSuffix(step.To, "/") && (err != nil || !info.IsDir()) {
			base = matches[0].Name
		}
	case step.From[wild:] == "**":
		base = path.Clean(step.From[:wild])
	}
	files := sets.New[string]()
	add := func(entry tree.Entry) error {
		if !entry.Info.IsDir() && !step.excludes(entry.Name) {
			files.Insert(entry.Name)
		}
		return nil
	}
	for _, match := range matches {
		if err = add(match); match.Info.IsDir() && !strings.HasSuffix(step.From, "**") {
			err = f.Tree.Walk(match.Name, f.Limits.Files, add)
		}
		if err != nil {
			return err
		}
	}
	for _, name := range sets.List(files) {
		inner, _ := filepath.Rel(base, name) // Both start at the tree's top.
		if err := f.copyFile(name, into, filepath.Join(to, inner)); err != nil {
			return err
		}
	}
	return nil
}

func (f *finder) copyFile(name, into, to string) error {
	data, err := f.Tree.Read(name)
	switch f.flux.copied += int64(len(data)); {
	case err != nil:
		return err
	case !filepath.IsLocal(to):
		return fmt.Errorf("%s is outside the artifact; correct its to", to)
	case f.flux.copied > int64(f.Limits.Unpacked):
		return fmt.Errorf("the artifacts are larger than %s; raise limits.unpacked", f.Limits.Unpacked)
	}
	to = filepath.Join(into, to)
	return errors.Join(os.MkdirAll(filepath.Dir(to), 0o700), os.WriteFile(to, data, 0o600))
}

// excludes tries each pattern on the whole path, on the path below the part of From that is no glob, and on the file's name.
func (s copyStep) excludes(name string) bool {
	fixed := s.From + "/"
	if wild := strings.IndexAny(s.From, "*?["); wild >= 0 {
		fixed = s.From[:wild]
	}
	below := strings.TrimPrefix(name, path.Dir(fixed+"x")+"/")
	return slices.ContainsFunc(s.Exclude, func(pattern string) bool {
		matches, err := tree.Matcher(pattern)
		return err == nil && (matches(name) || matches(below) || !strings.Contains(pattern, "/") && matches(path.Base(name)))
	})
}
