// Package helm loads and renders charts with Helm's SDK, from confined folders.
package helm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	helmloader "helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/ignore"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/charset"
	"github.com/crdsync/crdsync/source/internal/render/standin"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// Real charts nest three or four deep; an archive can hold itself.
const maxChartDepth = 16

// IsChart reports whether dir is a chart's folder.
func IsChart(t *tree.Tree, dir string) bool {
	return t.Has(path.Join(dir, chartutil.ChartfileName))
}

// IsArchive reports whether a file's name is that of a packaged chart.
func IsArchive(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, ".tgz") || strings.HasSuffix(name, ".tar.gz")
}

// loader loads one chart with its subcharts, under one budget for them all.
// Helm's own would follow any link, and gives each nested archive a new budget.
type loader struct {
	Renderer
	bytes int64
	files int
	// origins holds where each file came from.
	origins map[*chart.File]string
}

type file = helmloader.BufferedFile

// load loads a folder or an archive, and the dependencies that it lacks.
func (l *loader) load(t *tree.Tree, name string, depth int) (*chart.Chart, error) {
	_, info, err := t.Resolve(name)
	if err != nil {
		return nil, err
	}
	var files []*file
	if info.IsDir() {
		files, err = l.readFolder(t, name, l.Unpacked)
	} else {
		files, err = l.readArchive(t, name)
	}
	if err != nil {
		return nil, err
	}
	c, err := l.assemble(files, t.Show(name), depth)
	if err != nil {
		return nil, err
	}
	return c, l.addDependencies(c, t, name, depth)
}

func (l *loader) readFolder(t *tree.Tree, dir string, unpacked bool) ([]*file, error) {
	rules, err := ignoreRules(t, dir, unpacked)
	if err != nil {
		return nil, err
	}
	var files []*file
	err = t.Walk(dir, l.Limits.Files, func(entry tree.Entry) error {
		name, base := strings.TrimPrefix(entry.Name, dir+"/"), path.Base(entry.Name)
		switch {
		case base == ".git" || strings.HasPrefix(base, "..") || rules.Ignore(name, entry.Info):
			return fs.SkipDir
		case entry.Err != nil || entry.Info.IsDir():
			return entry.Err
		}
		if err := l.spend(entry.Info.Size()); err != nil {
			return err
		}
		data, err := t.Read(entry.Name)
		files = append(files, &file{Name: name, Data: data})
		return err
	})
	return files, err
}

func ignoreRules(t *tree.Tree, dir string, unpacked bool) (*ignore.Rules, error) {
	if unpacked {
		return ignore.Empty(), nil
	}
	name := path.Join(dir, ignore.HelmIgnore)
	data, err := t.Read(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	rules, err := ignore.Parse(bytes.NewReader(charset.ToUTF8(data)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Show(name), err)
	}
	rules.AddDefaults()
	return rules, nil
}

func (l *loader) readArchive(t *tree.Tree, name string) ([]*file, error) {
	data, err := t.Read(name)
	if err != nil {
		return nil, err
	}
	return l.unpack(data, t.Show(name))
}

func (l *loader) unpack(archive []byte, origin string) ([]*file, error) {
	// These are process-wide, and a render has its process to itself.
	left := int64(l.Limits.Unpacked) - l.bytes + 1
	helmloader.MaxDecompressedChartSize, helmloader.MaxDecompressedFileSize = left, left
	files, err := helmloader.LoadArchiveFiles(bytes.NewReader(archive))
	if err != nil && strings.Contains(err.Error(), "larger than the maximum") {
		return nil, fmt.Errorf("%s: %w", origin, tooLarge(l.Limits.Unpacked))
	} else if err != nil {
		return nil, fmt.Errorf("%s is not a packaged chart: %w", origin, err)
	}
	for _, f := range files {
		if err := l.spend(int64(len(f.Data))); err != nil {
			return nil, fmt.Errorf("%s: %w", origin, err)
		}
	}
	if slices.ContainsFunc(files, func(f *file) bool { return len(f.Data) == 0 }) {
		return files, standin.CheckPackedChart(origin, archive)
	}
	return files, nil
}

func (l *loader) spend(size int64) error {
	l.files++
	l.bytes += size
	switch {
	case l.files > l.Limits.Files:
		return tree.TooManyFiles(l.Limits.Files)
	case l.bytes > int64(l.Limits.Unpacked):
		return tooLarge(l.Limits.Unpacked)
	}
	return nil
}

func tooLarge(limit config.Size) error {
	return fmt.Errorf("the chart and its subcharts unpack to more than %s; raise limits.unpacked if that is intended", limit)
}

// assemble makes a chart of its files, with the subcharts that are among them.
func (l *loader) assemble(files []*file, origin string, depth int) (*chart.Chart, error) {
	if depth > maxChartDepth {
		return nil, fmt.Errorf("%s: charts are nested deeper than the limit of %d; does one depend on itself?", origin, maxChartDepth)
	}
	own, subcharts := separate(files)
	c, err := helmloader.LoadFiles(own)
	if err != nil {
		return nil, fmt.Errorf("the chart in %s: %w", cmp.Or(strings.TrimSuffix(origin, "."), "the source"), err)
	}
	for _, f := range slices.Concat(c.Templates, c.Files) {
		l.origins[f] = show(origin, f.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(subcharts)) {
		files, origin := subcharts[name], show(origin, "charts/"+name)
		if files[0].Name == "" {
			if files, err = l.unpack(files[0].Data, origin); err != nil {
				return nil, err
			}
		}
		subchart, err := l.assemble(files, origin, depth+1)
		if err != nil {
			return nil, err
		}
		c.AddDependency(subchart)
	}
	return c, nil
}

// show is path.Join for an origin that may be a URL.
func show(origin, name string) string {
	return strings.TrimPrefix(origin+"/"+name, "./")
}

// separate sorts out the files of each subchart. An archive is one file with no name.
func separate(files []*file) (own []*file, subcharts map[string][]*file) {
	subcharts = map[string][]*file{}
	for _, f := range files {
		below, isBelow := strings.CutPrefix(f.Name, "charts/")
		subchart, name, _ := strings.Cut(below, "/")
		switch {
		case !isBelow:
			if tree.IsManifest(f.Name) || strings.HasPrefix(f.Name, "templates/") || path.Ext(f.Name) == ".lock" {
				f.Data = charset.ToUTF8(f.Data)
			}
			own = append(own, f)
		case strings.IndexAny(subchart, "._") == 0: // Helm's way to set a subchart aside.
		case name != "" || path.Ext(subchart) == ".tgz":
			subcharts[subchart] = append(subcharts[subchart], &file{Name: name, Data: f.Data})
		}
	}
	return own, subcharts
}
