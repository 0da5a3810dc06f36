package helm

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template/parse"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/crdsync/crdsync/source/internal/render/crd"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// Each failure costs a run of the whole chart. After this many, every
// template that cannot emit a CRD is left out at once.
const maxSingleExcuses = 8

var (
	failedTemplate = regexp.MustCompile(`^(?:execution error (?:at|in) \(|template: )([^:)]+)`)
	crdType        = regexp.MustCompile(`kind["']?\s*:?\s*["']?CustomResourceDefinition\b|apiVersion["']?\s*:\s*["']?apiextensions\.k8s\.io/`)
	// All templates share the values, so one can switch on the CRDs of another.
	changesValues = regexp.MustCompile(`\b(?:set|unset|(?:merge|mustMerge)(?:Overwrite)?) (?:\$?\.Values\b|[$.] "Values")`)
	namedInclude  = regexp.MustCompile(`\b(?:include|template)\s+"([^"]+)"`)
)

// executeWithout runs the chart again without the templates that fail, as on
// a `required` password, for as long as those cannot be the ones with CRDs.
func (p *prepared) executeWithout(failure error) (map[string]string, error) {
	reach, err := p.newReach()
	if err != nil {
		return nil, err
	}
	for excused := 0; ; excused++ {
		match, templates := failedTemplate.FindStringSubmatch(failure.Error()), templatesOf(p.chart)
		if match == nil {
			return nil, failure
		}
		failed, ok := templates[match[1]]
		if !ok || failed.isPartial() || reach.mayEmitCRD(match[1]) {
			return nil, failure
		}
		for name, t := range templates {
			if t == failed || excused == maxSingleExcuses && !t.isPartial() && !reach.mayEmitCRD(name) {
				t.makePartial()
			}
		}
		var rendered map[string]string
		if rendered, failure = p.execute(); failure == nil {
			return rendered, nil
		}
	}
}

func (t template) isPartial() bool {
	return strings.HasPrefix(path.Base(t.file.Name), "_")
}

// makePartial keeps the engine from running the template, but keeps what it defines.
func (t template) makePartial() {
	dir, base := path.Split(t.file.Name)
	files := slices.Clone(t.chart.Templates) // Aliases of one chart share the slice.
	files[slices.Index(files, t.file)] = &chart.File{Name: dir + "_" + base, Data: t.file.Data}
	t.chart.Templates = files
}

// reach judges from a template's text whether a CRD could be in its output.
type reach struct {
	// bodies holds the text of each template file and each define, by name.
	bodies map[string][]string
	// carriers are the words through which a template could get at a CRD that
	// is in a file or in the values.
	carriers []string
}

func (p *prepared) newReach() (*reach, error) {
	r := &reach{bodies: map[string][]string{}}
	for name, t := range templatesOf(p.chart) {
		parser, defines := parse.New(name), map[string]*parse.Tree{}
		parser.Mode = parse.SkipFuncCheck
		if _, err := parser.Parse(string(t.file.Data), "", "", defines); err != nil {
			return nil, err
		}
		for name, define := range defines {
			r.bodies[name] = append(r.bodies[name], define.Root.String())
		}
	}
	if len(filesWithCRDs(p.chart)) > 0 {
		r.carriers = append(r.carriers, ".Files")
	}
	values, err := chartutil.CoalesceValues(p.chart, p.release.Values)
	r.findInValues(map[string]any(values))
	return r, err
}

// filesWithCRDs returns the files that hold CRDs which only a template can emit.
func filesWithCRDs(c *chart.Chart) []*chart.File {
	var found []*chart.File
	for _, f := range c.Files {
		isStatic := strings.HasPrefix(f.Name, "crds/") && tree.IsManifest(f.Name)
		if !isStatic && path.Ext(f.Name) != ".md" && crd.InText(f.Data) {
			found = append(found, f)
		}
	}
	for _, sub := range c.Dependencies() {
		found = append(found, filesWithCRDs(sub)...)
	}
	return found
}

// findInValues adds the keys that lead to a CRD, as in a list of extra objects.
func (r *reach) findInValues(value any) (found bool) {
	switch value := value.(type) {
	case string:
		return crdType.MatchString(value)
	case []any:
		for _, item := range value {
			found = r.findInValues(item) || found
		}
	case map[string]any:
		found = crd.Object(value).IsCRD()
		for key, item := range value {
			if r.findInValues(item) {
				r.carriers, found = append(r.carriers, "."+key, `"`+key+`"`), true
			}
		}
	}
	return found
}

func (r *reach) mayEmitCRD(name string) bool {
	seen := map[string]bool{name: true}
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		body := strings.Join(r.bodies[queue[0]], "\n")
		if crdType.MatchString(body) || changesValues.MatchString(body) ||
			slices.ContainsFunc(r.carriers, func(word string) bool { return strings.Contains(body, word) }) {
			return true
		}
		for _, included := range r.includedBy(body) {
			if !seen[included] {
				seen[included], queue = true, append(queue, included)
			}
		}
	}
	return false
}

var computedInclude = regexp.MustCompile(`\binclude\s+[^"\s]`)

func (r *reach) includedBy(body string) []string {
	var names []string
	for _, match := range namedInclude.FindAllStringSubmatch(body, -1) {
		names = append(names, match[1])
	}
	// A computed name can be that of any partial or define. Other files are
	// run by the engine anyway, so a CRD in one is not lost.
	if computedInclude.MatchString(body) {
		for name := range r.bodies {
			if !strings.Contains(name, "/templates/") || strings.HasPrefix(path.Base(name), "_") {
				names = append(names, name)
			}
		}
	}
	return names
}
