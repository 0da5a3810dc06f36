package helm

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/internal/prose"
)

// Unknown is a value that a release takes from something that could not be had.
type Unknown struct {
	// Path is dotted. If it is empty, the value may be any that neither the release nor the source sets.
	Path                string
	ByRelease, BySource map[string]any
	// From names what is missing, and says why.
	From string
}

// affects reports whether the value may be, hold or lie within the one at a path.
func (u Unknown) affects(read string) bool {
	if u.Path == "" {
		value, isSet, _ := unstructured.NestedFieldNoCopy(u.ByRelease, strings.Split(read, ".")...)
		_, isTable := value.(map[string]any) // Helm would merge more into it.
		_, isVouchedFor, _ := unstructured.NestedFieldNoCopy(u.BySource, strings.Split(read, ".")...)
		return (!isSet || isTable) && !isVouchedFor
	}
	return read == "" || strings.HasPrefix(u.Path+".", read+".") || strings.HasPrefix(read, u.Path+".")
}

// checkUnknown goes by the templates' text, since no trial render could try every value.
func (p *prepared) checkUnknown() error {
	if len(p.release.Unknown) == 0 {
		return nil
	}
	finder, err := p.newCRDFinder()
	if err != nil || !p.hasCRDs && len(finder.references) == 0 {
		return err
	}
	read := finder.valuesRead(p.chart, "")
	slices.Sort(read)
	for _, unknown := range p.release.Unknown {
		affected := slices.DeleteFunc(slices.Compact(slices.Clone(read)), func(name string) bool { return !unknown.affects(name) })
		if unknown.Path != "" && len(affected) > 0 {
			affected = []string{unknown.Path}
		}
		if slices.Contains(affected, "") {
			return fmt.Errorf("the CRDs may depend on any value, and some come from %s; give the release a source with a locator of its own", unknown.From)
		} else if len(affected) > 0 {
			return fmt.Errorf("the CRDs may depend on %s, which may come from %s; add a copy of this source that names the release, and set each in its values",
				prose.List(affected, 12), unknown.From)
		}
	}
	return nil
}

var anyValue = regexp.MustCompile(`\.Values\b((?:\.\w+)*)`)

// valuesRead returns the paths of the values that decide a chart's CRDs. An empty one stands for all.
func (c *crdFinder) valuesRead(ch *chart.Chart, prefix string) (names []string) {
	for _, f := range ch.Templates {
		if name := path.Join(ch.ChartFullPath(), f.Name); !(template{ch, f}).isPartial() && c.mayEmitCRD(name) {
			for _, match := range anyValue.FindAllStringSubmatch(c.textOf(name), -1) {
				if names = append(names, strings.Trim(prefix+match[1], ".")); strings.HasPrefix(match[1]+".", ".global.") {
					names = append(names, match[1][1:])
				}
			}
		}
	}
	for _, sub := range ch.Dependencies() {
		if !hasCRDs(sub) {
			continue
		}
		listed := slices.DeleteFunc(slices.Clone(ch.Metadata.Dependencies), func(d *chart.Dependency) bool { return d.Name != sub.Name() })
		if len(listed) == 0 {
			listed = []*chart.Dependency{{Name: sub.Name()}}
		}
		for _, wanted := range listed {
			names = slices.Concat(names, c.valuesRead(sub, prefix+"."+cmp.Or(wanted.Alias, wanted.Name)), switchesOf(wanted, strings.TrimPrefix(prefix+".", ".")))
		}
	}
	return names
}
