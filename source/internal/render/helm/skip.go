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
// template that cannot emit a CRD is skipped at once.
const maxSingleSkips = 8

var (
	failedTemplate = regexp.MustCompile(`^(?:execution error (?:at|in) \(|template: )([^:)]+)`)
	crdType        = regexp.MustCompile(`kind["']?\s*:?\s*["']?CustomResourceDefinition\b|apiVersion["']?\s*:\s*["']?apiextensions\.k8s\.io/`)
	// All templates share the values, so one can switch on the CRDs of another.
	changesValues = regexp.MustCompile(`\b(?:set|unset|(?:merge|mustMerge)(?:Overwrite)?) (?:\$?\.Values\b|[$.] "Values")`)
	namedInclude  = regexp.MustCompile(`\b(?:include|template)\s+"([^"]+)"`)
)

// executeSkippingFailures runs the chart again, and skips each template that fails,
// such as one that requires a password. It never skips one that may emit a CRD.
func (p *prepared) executeSkippingFailures(failure error) (map[string]string, error) {
	finder, err := p.newCRDFinder()
	if err != nil {
		return nil, err
	}
	for skipped := 0; ; skipped++ {
		match, templates := failedTemplate.FindStringSubmatch(failure.Error()), templatesOf(p.chart)
		if match == nil {
			return nil, failure
		}
		failed, ok := templates[match[1]]
		if !ok || failed.isPartial() || finder.mayEmitCRD(match[1]) {
			return nil, failure
		}
		for name, t := range templates {
			if t == failed || skipped == maxSingleSkips && !t.isPartial() && !finder.mayEmitCRD(name) {
				p.skipped = append(p.skipped, File{Name: p.origins[t.file], Text: t.file.Data})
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

// crdFinder judges from a template's text whether a CRD could be in its output.
type crdFinder struct {
	// bodies holds the text of each template file and each define, by name.
	bodies map[string][]string
	// references are expressions, such as .Files, by which a template could read a CRD
	// from a file or from the values.
	references []string
}

func (p *prepared) newCRDFinder() (*crdFinder, error) {
	c := &crdFinder{bodies: map[string][]string{}}
	for name, t := range templatesOf(p.chart) {
		parser, defines := parse.New(name), map[string]*parse.Tree{}
		parser.Mode = parse.SkipFuncCheck
		if _, err := parser.Parse(string(t.file.Data), "", "", defines); err != nil {
			return nil, err
		}
		for name, define := range defines {
			c.bodies[name] = append(c.bodies[name], define.Root.String())
		}
	}
	if len(filesWithCRDs(p.chart)) > 0 {
		c.references = append(c.references, ".Files")
	}
	values, err := chartutil.CoalesceValues(p.chart, p.release.Values)
	c.findInValues(map[string]any(values))
	return c, err
}

// filesWithCRDs returns the files that hold CRDs which only a template can emit.
func filesWithCRDs(c *chart.Chart) []*chart.File {
	return slices.DeleteFunc(filesOf(c), func(f *chart.File) bool {
		isStatic := strings.HasPrefix(f.Name, "crds/") && tree.IsManifest(f.Name)
		return isStatic || path.Ext(f.Name) == ".md" || !crd.InText(f.Data)
	})
}

// findInValues adds the keys that lead to a CRD, as in a list of extra objects.
func (c *crdFinder) findInValues(value any) (found bool) {
	switch value := value.(type) {
	case string:
		return crdType.MatchString(value)
	case []any:
		for _, item := range value {
			found = c.findInValues(item) || found
		}
	case map[string]any:
		found = crd.Object(value).IsCRD()
		for key, item := range value {
			if c.findInValues(item) {
				c.references, found = append(c.references, "."+key, `"`+key+`"`), true
			}
		}
	}
	return found
}

func (c *crdFinder) mayEmitCRD(name string) bool {
	text := c.textOf(name)
	return crdType.MatchString(text) || changesValues.MatchString(text) ||
		slices.ContainsFunc(c.references, func(word string) bool { return strings.Contains(text, word) })
}

// textOf returns a template with all that it may include.
func (c *crdFinder) textOf(name string) string {
	var text strings.Builder
	seen := map[string]bool{name: true}
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		body := strings.Join(c.bodies[queue[0]], "\n")
		text.WriteString(body + "\n")
		for _, included := range c.includedBy(body) {
			if !seen[included] {
				seen[included], queue = true, append(queue, included)
			}
		}
	}
	return text.String()
}

var computedInclude = regexp.MustCompile(`\binclude\s+[^"\s]`)

func (c *crdFinder) includedBy(body string) []string {
	var names []string
	for _, match := range namedInclude.FindAllStringSubmatch(body, -1) {
		names = append(names, match[1])
	}
	// A computed name can be that of any partial or define. Other files are
	// run by the engine anyway, so a CRD in one is not lost.
	if computedInclude.MatchString(body) {
		for name := range c.bodies {
			if !strings.Contains(name, "/templates/") || strings.HasPrefix(path.Base(name), "_") {
				names = append(names, name)
			}
		}
	}
	return names
}
