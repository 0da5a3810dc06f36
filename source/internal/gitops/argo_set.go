package gitops

import (
	"errors"
	"fmt"
	"maps"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/helmvalues"
	"github.com/crdsync/crdsync/source/internal/follow"
)

// applicationSet is what matters here of https://argo-cd.readthedocs.io/en/stable/operator-manual/applicationset/applicationset-specification/.
type applicationSet struct {
	Spec struct {
		templating
		Generators    []map[string]any
		Template      map[string]any
		TemplatePatch string
	}
}

// usesOfSet returns the globs of an ApplicationSet's Git generators.
func usesOfSet(object map[string]any) (uses []*config.Git) {
	var set applicationSet
	_ = follow.Decode(object, &set) // Expanding it reports what is wrong.
	for queue := set.Spec.Generators; len(queue) > 0; queue = queue[1:] {
		var g generator
		switch _ = follow.Decode(queue[0], &g); {
		case g.Matrix != nil:
			queue = append(queue, g.Matrix.Generators...)
		case g.Git != nil:
			for _, p := range append(g.Git.Directories, g.Git.Files...) {
				uses = append(uses, &config.Git{URL: g.Git.RepoURL, Ref: g.Git.Revision, Path: p.Path})
			}
		}
	}
	return uses
}

// applicationSet gives the Applications of each generator that can be expanded, and reports the others.
func (f *finder) applicationSet(m *follow.Manifest) work {
	return work{[]any{m.Object["spec"], f.folder.WorkTree}, func() (found []*follow.Manifest, err error) {
		var set applicationSet
		if err := follow.Decode(m.Object, &set); err != nil {
			return nil, skip("%w", err)
		}
		for _, written := range set.Spec.Generators {
			all, errGenerator := expansion{f, set.Spec.templating}.generate(written, nil)
			for _, p := range all {
				app, errTemplate := set.application(origin{m.Ref.String(), m.Ref.Namespace}, written, p)
				if errTemplate != nil {
					errGenerator = errTemplate
					break
				}
				found = append(found, app...)
			}
			err = errors.Join(err, errGenerator)
		}
		if err != nil {
			return found, skip("%w", err)
		} else if len(found) == 0 {
			return nil, skip("it generates no Application; check its generators and their paths")
		}
		return found, nil
	}}
}

func (s applicationSet) application(from origin, generator map[string]any, p parameters) ([]*follow.Manifest, error) {
	template := s.Spec.Template
	for _, settings := range generator {
		fields, _ := settings.(map[string]any)
		own, _ := fields["template"].(map[string]any)
		template = helmvalues.Merge(template, withoutEmpty(own))
	}
	filled, err := s.Spec.fill(template, p)
	if err != nil {
		return nil, fmt.Errorf("template: %w", err)
	}
	text, err := s.Spec.fillText(s.Spec.TemplatePatch, p)
	var patch map[string]any
	if err == nil {
		patch, err = helmvalues.Parse([]byte(text))
	}
	if err != nil {
		return nil, fmt.Errorf("templatePatch: %w", err)
	}
	app, _ := filled.(map[string]any)
	app = helmvalues.Merge(app, patch)
	app["apiVersion"], app["kind"] = "argoproj.io/v1alpha1", string(follow.Application)
	// The controller keeps its Applications in its own namespace.
	metadata, _ := app["metadata"].(map[string]any)
	delete(metadata, "namespace")
	return from.manifests(app)
}

// withoutEmpty drops the fields that a generator's template has only because the schema requires them.
func withoutEmpty(fields map[string]any) map[string]any {
	fields = maps.Clone(fields)
	for key, value := range fields {
		if inner, isTable := value.(map[string]any); isTable {
			fields[key] = withoutEmpty(inner)
		} else if value == nil || value == "" {
			delete(fields, key)
		}
	}
	return fields
}
