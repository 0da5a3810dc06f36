package helm

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/helmvalues"
	"github.com/crdsync/crdsync/source/internal/render/standin"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// Renderer renders charts.
type Renderer struct {
	Limits config.Limits
	// Unpacked says that the chart's folder is the content of a packaged chart.
	// Its .helmignore has had its turn, and must not reach the subcharts, which
	// were archives then and are folders now.
	Unpacked bool
	// FetchChart returns the folder of a chart from a repository.
	FetchChart func(repo, name, version string) (*tree.Tree, error)
}

// Release is what a chart is rendered for.
type Release struct {
	Name, Namespace string
	KubeVersion     string
	Command
	Values map[string]any
	// SecretValues says that some of Values came from a Secret.
	SecretValues bool
	// Unknown are the values that could not be had. The render fails if one of them could change a CRD.
	Unknown []Unknown
}

// Command is what sets a real install or upgrade apart from `helm template`.
type Command struct {
	// HelmVersion is like v3.19.0. The default is DefaultVersion.
	HelmVersion string `json:",omitempty"`
	IsUpgrade   bool
	// APIVersions are added to the built-in ones.
	APIVersions []string
	// Defaults, if not nil, take the place of the chart's own values.
	Defaults map[string]any
}

// Output is what `helm template --include-crds` would print.
type Output struct {
	Name, Version string
	Files         []File
	// SkippedFailure is the error of the first template that was skipped because it failed and holds no CRD.
	SkippedFailure error
	// HasCRDs says that the chart holds some, be they switched off.
	HasCRDs bool
	// Skipped has the text of each template that was skipped.
	Skipped []File
}

// File is the content of a file in crds/, or the output of a template.
type File struct {
	Name   string
	Text   []byte
	Static bool
}

// prepared is a chart without its disabled subcharts, ready for the engine.
type prepared struct {
	chart        *chart.Chart
	origins      map[*chart.File]string
	release      Release
	capabilities *chartutil.Capabilities
	skipped      []File
	hasCRDs      bool
}

// Render renders the chart folder or archive of the given name.
func (r Renderer) Render(t *tree.Tree, name string, release Release) (*Output, error) {
	p, err := r.prepare(t, name, release)
	if err != nil {
		return nil, err
	}
	// Helm passes over a path that stands in place of a folder of CRDs.
	for _, f := range filesOf(p.chart) {
		if top, _, _ := strings.Cut(f.Name, "/"); top == "crds" || top == "templates" {
			if err := standin.CheckFolder(p.origins[f], f.Data); err != nil {
				return nil, err
			}
		}
	}
	output := &Output{Name: p.chart.Name(), Version: p.chart.Metadata.Version, HasCRDs: p.hasCRDs}
	for _, object := range p.chart.CRDObjects() {
		output.Files = append(output.Files, File{Name: p.origins[object.File], Text: object.File.Data, Static: true})
	}
	rendered, err := p.execute()
	if err != nil {
		output.SkippedFailure = p.conceal(err)
		if rendered, err = p.executeSkippingFailures(err); err != nil {
			return nil, p.conceal(err)
		}
	}
	output.Skipped = p.skipped
	templates := templatesOf(p.chart)
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		if !strings.HasSuffix(name, "NOTES.txt") {
			output.Files = append(output.Files, File{Name: p.origins[templates[name].file], Text: separateMarkers(rendered[name])})
		}
	}
	return output, nil
}

// filesOf returns the files of a chart and its subcharts, other than templates.
func filesOf(c *chart.Chart) []*chart.File {
	files := slices.Clone(c.Files)
	for _, sub := range c.Dependencies() {
		files = append(files, filesOf(sub)...)
	}
	return files
}

var joinedMarker = regexp.MustCompile(`\n---([^-\s])`)

// separateMarkers restores the line break that {{- takes from after a ---.
// Helm cuts a template's output there all the same.
func separateMarkers(output string) []byte {
	text := append([]byte{'\n'}, output...)
	if joinedMarker.Match(text) {
		text = joinedMarker.ReplaceAll(text, []byte("\n---\n$1"))
	}
	return text[1:]
}

func (r Renderer) prepare(t *tree.Tree, name string, release Release) (*prepared, error) {
	l := loader{Renderer: r, origins: map[*chart.File]string{}}
	c, err := l.load(t, name, 0)
	if err != nil {
		return nil, err
	}
	if c.Metadata.Type == "library" {
		return nil, fmt.Errorf("%s is a library chart, which renders nothing; use a chart that depends on it", c.Name())
	}
	caps, err := capabilities(release.KubeVersion, release.APIVersions)
	if err != nil {
		return nil, err
	}
	if wanted := c.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, caps.KubeVersion.Version) {
		return nil, fmt.Errorf("the chart %s requires Kubernetes %s, not %s; use another version of it", c.Name(), wanted, caps.KubeVersion.Version)
	}
	if release.Defaults != nil {
		c.Values, c.Raw = runtime.DeepCopyJSON(release.Defaults), nil
	}
	if !release.isHelm3() {
		loadAsHelm4(c)
		release.Values = helmvalues.Replace(release.Values, renameFunctions)
	}
	p := &prepared{chart: c, origins: l.origins, release: release, capabilities: caps, hasCRDs: hasCRDs(c)}
	if err := p.checkUnknown(); err != nil {
		return nil, err
	}
	if err := chartutil.ProcessDependenciesWithMerge(c, release.Values); err != nil {
		return nil, fmt.Errorf("the values of %s: %w", c.Name(), p.conceal(err))
	}
	if !release.isHelm3() {
		dropNullDefaults(c, release.Values)
	}
	return p, nil
}

// execute runs the templates on a new copy of the values, which they can change.
func (p *prepared) execute() (map[string]string, error) {
	const skipSchema = true // The validator follows file: and http: references.
	options := chartutil.ReleaseOptions{Name: p.release.Name, Namespace: p.release.Namespace, Revision: 1, IsInstall: true}
	if p.release.IsUpgrade {
		options.Revision, options.IsInstall, options.IsUpgrade = 2, false, true
	}
	values, err := chartutil.ToRenderValuesWithSchemaValidation(p.chart, p.release.Values, options, p.capabilities, skipSchema)
	if err != nil {
		return nil, err
	}
	values["Capabilities"] = helmCapabilities{p.capabilities, versionInfo{Version: p.release.version()}}
	return engine.Render(p.chart, values)
}

type template struct {
	chart *chart.Chart
	file  *chart.File
}

// templatesOf returns every template by the name that the engine gives it.
func templatesOf(c *chart.Chart) map[string]template {
	templates := map[string]template{}
	for _, sub := range c.Dependencies() {
		maps.Copy(templates, templatesOf(sub))
	}
	for _, f := range c.Templates {
		templates[path.Join(c.ChartFullPath(), f.Name)] = template{chart: c, file: f}
	}
	return templates
}
