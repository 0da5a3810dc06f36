package render

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/internal/charset"
	"github.com/crdsync/crdsync/source/internal/render/crd"
	"github.com/crdsync/crdsync/source/internal/render/helm"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// Advice is not worth a long search, or a large file's memory.
const (
	maxAdvisedPaths = 3
	maxAdviceBytes  = 64 << 20
)

// advisePath names other paths of the source that have CRDs.
func (j *job) advisePath() string {
	var paths []string
	left := int64(maxAdviceBytes)
	_ = j.source.Walk(".", j.Limits.Files, func(entry tree.Entry) error { // What was found before an error is still advice.
		switch {
		case len(paths) == maxAdvisedPaths:
			return fs.SkipAll
		case tree.IsHidden(entry.Name):
			return fs.SkipDir
		case !tree.IsManifest(entry.Name) || entry.Info.Size() > left:
			return nil
		}
		left -= entry.Info.Size()
		if data, err := j.source.Read(entry.Name); err == nil && crd.InText(charset.ToUTF8(data)) {
			dir, inChart := j.chartAround(entry.Name)
			if !inChart {
				dir = path.Dir(entry.Name)
			}
			if dir != j.name && !slices.Contains(paths, dir) {
				paths = append(paths, dir)
			}
		}
		return nil
	})
	if len(paths) == 0 {
		return "check the path and version, or whether the project publishes its CRDs separately"
	}
	return "set path to " + strings.Join(paths, " or ")
}

// chartAround returns the outermost chart that holds a file.
func (j *job) chartAround(name string) (chart string, found bool) {
	for name != "." {
		if name = path.Dir(name); helm.IsChart(j.source, name) {
			chart, found = name, true
		}
	}
	return chart, found
}

// adviseOnTemplate explains a manifest that does not parse because it is a template.
func (j *job) adviseOnTemplate(name string) string {
	if chart, ok := j.chartAround(name); ok && strings.Contains("/"+name, "/templates/") {
		return fmt.Sprintf("; it is a template, so set path to its chart, %q", chart)
	}
	return ""
}
