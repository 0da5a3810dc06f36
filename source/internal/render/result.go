package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/internal/suggest"
)

// result merges what the tasks found, in the order of the source.
func (c *collector) result() (*Result, error) {
	result := &Result{ChartName: c.chartName, ChartVersion: c.chartVersion}
	contents, templated := map[string][]CRD{}, map[string]bool{}
	var filtered []string
	for _, t := range c.tasks {
		result.Skipped += t.skipped
		filtered = append(filtered, t.filtered...)
		for _, f := range t.found {
			templated[f.Name] = templated[f.Name] || !t.static
			if !slices.ContainsFunc(contents[f.Name], func(known CRD) bool { return known.Digest == f.Digest }) {
				contents[f.Name] = append(contents[f.Name], f.CRD)
			}
		}
	}
	names := slices.Sorted(maps.Keys(contents))
	if len(names) == 0 {
		return nil, c.none(filtered)
	}
	for _, name := range names {
		result.CRDs = append(result.CRDs, contents[name][0])
		if !templated[name] {
			result.Static = append(result.Static, name)
		}
		if len(contents[name]) > 1 {
			duplicate := Duplicate{Name: name}
			for _, content := range contents[name] {
				duplicate.Files = append(duplicate.Files, content.File)
			}
			result.Duplicates = append(result.Duplicates, duplicate)
		}
	}
	return result, c.checkPatches(names)
}

func (c *collector) none(filtered []string) error {
	const sample = 5
	if len(filtered) == 0 {
		return c.explainNone()
	}
	slices.Sort(filtered)
	filtered = slices.Compact(filtered)
	return noCRDs(0, "no CRDs are left of the source's %d, such as %s; widen include, or narrow exclude or patches",
		len(filtered), strings.Join(filtered[:min(len(filtered), sample)], ", "))
}

// checkPatches follows kustomize: a target may match nothing, but a patch that
// names its own CRD has to find it.
func (c *collector) checkPatches(names []string) error {
	for i, patch := range c.job.patches {
		if patch.NamesItsTarget && !slices.ContainsFunc(c.tasks, func(t *task) bool { return slices.Contains(t.patched, i) }) {
			return fmt.Errorf("%s is for %s, which is not in the source%s", patch.Setting, patch.Target, suggest.DidYouMean(patch.Target, names))
		}
	}
	return nil
}
