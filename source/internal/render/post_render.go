package render

import (
	"fmt"

	"github.com/crdsync/crdsync/internal/yamldoc"
	"github.com/crdsync/crdsync/source/internal/render/crd"
	"github.com/crdsync/crdsync/source/internal/render/helm"
	"github.com/crdsync/crdsync/source/internal/render/kustomize"
)

// postRender collects a chart's output. Helm passes a post-renderer what the templates emit, and never crds/.
func (j *job) postRender(c *collector, files []helm.File) error {
	var passed []crd.Object
	origins := map[string]origin{}
	for _, file := range files {
		from := origin{file: file.Name, static: file.Static, generated: !file.Static}
		if len(j.PostRenderers.Patches) == 0 || file.Static || !crd.InText(file.Text) {
			c.addFile(from, file.Text)
			continue
		}
		documents, err := yamldoc.Parse(file.Text)
		if err != nil {
			return fmt.Errorf("the output of %s: %w", file.Name, err)
		}
		for object := range crd.Objects(documents) {
			if !object.IsCRD() || j.PostRenderers.SkipHooks && object.Hooks() != nil {
				c.add(&task{origin: from, document: map[string]any(object)})
			} else {
				passed, origins[object.Name()] = append(passed, object), from
			}
		}
	}
	for _, patches := range j.PostRenderers.Patches {
		if len(passed) == 0 {
			break
		}
		var err error
		if passed, err = kustomize.ApplyPatches(passed, patches); err != nil {
			return fmt.Errorf("postRenderers: %w", err)
		}
	}
	for _, object := range passed {
		c.add(&task{origin: origins[object.Name()], document: map[string]any(object)})
	}
	return nil
}
