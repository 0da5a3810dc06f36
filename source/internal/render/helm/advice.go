package helm

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/crdsync/crdsync/internal/helmvalues"
	"github.com/crdsync/crdsync/source/internal/render/crd"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// Each guess costs a render.
const maxGuesses = 8

var (
	valueReference = regexp.MustCompile(`\.Values\.([\w.]+)`)
	packedCRDs     = regexp.MustCompile(`(?i)crd.*\.(tar|tgz|gz|bz2|xz|zst|zip)$`)
)

// Advice says what would make a chart that yields no CRDs yield some.
type Advice struct {
	// Text may be empty. It names a value only after a render has shown that the value works.
	Text string
	// HasCRDs says that the chart or a subchart holds CRDs in some form.
	HasCRDs bool
}

// Advise is for a chart that yields no CRDs.
func (r Renderer) Advise(t *tree.Tree, name string, release Release) Advice {
	l := loader{Renderer: r, origins: map[*chart.File]string{}}
	c, err := l.load(t, name, 0)
	if err != nil {
		return Advice{}
	}
	for guess, flipped := range guesses(c, release.Values) {
		trial := release
		if trial.Values = helmvalues.Merge(release.Values, nest(guess, flipped)); r.countCRDs(t, name, trial) > 0 {
			return Advice{fmt.Sprintf("set the value %s=%t for this source (values, --set)", guess, flipped), true}
		}
	}
	if files := filesWithCRDs(c); len(files) > 0 {
		return Advice{fmt.Sprintf("no template emits those in %s; set path to %s", l.origins[files[0]], path.Dir(l.origins[files[0]])), true}
	}
	for _, origin := range slices.Sorted(maps.Values(l.origins)) {
		if packedCRDs.MatchString(origin) {
			return Advice{fmt.Sprintf("they seem to be packed in %s for a Job to apply; use a source that has them as manifests", origin), true}
		}
	}
	return Advice{HasCRDs: hasCRDs(c)}
}

// SwitchOn returns the release's values with its CRDs switched on. Once it has some, only a
// switch that the values set is tried: the others are for CRDs that it has never had.
func (r Renderer) SwitchOn(t *tree.Tree, name string, release Release) map[string]any {
	l := loader{Renderer: r, origins: map[*chart.File]string{}}
	c, err := l.load(t, name, 0)
	if err != nil || !hasCRDs(c) {
		return release.Values
	}
	given, most := chartutil.Values(release.Values), r.countCRDs(t, name, release)
	for guess, flipped := range guesses(c, given) {
		if _, unset := given.PathValue(guess); most > 0 && (unset != nil || !mentionsCRDs(guess)) {
			continue
		}
		trial := release
		trial.Values = helmvalues.Merge(release.Values, nest(guess, flipped))
		if count := r.countCRDs(t, name, trial); count > most {
			release, most = trial, count
		}
	}
	return release.Values
}

// countCRDs counts files, and returns 0 for a render that fails.
func (r Renderer) countCRDs(t *tree.Tree, name string, release Release) int {
	output, err := r.Render(t, name, release)
	if err != nil {
		return 0
	}
	return len(slices.DeleteFunc(output.Files, func(f File) bool { return !crd.InText(f.Text) }))
}

// guesses yields the likeliest switches, each with the value that it does not have now.
func guesses(c *chart.Chart, given map[string]any) iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		values, err := chartutil.CoalesceValues(c, given)
		if err != nil || !hasCRDs(c) {
			return
		}
		names := likelySwitches(c, values)
		for _, name := range names[:min(len(names), maxGuesses)] {
			// A switch that is not set is off.
			if now, _ := values.PathValue(name); !yield(name, now != true) {
				return
			}
		}
	}
}

// likelySwitches returns the paths of the values that may turn CRDs on, likeliest first.
func likelySwitches(c *chart.Chart, values chartutil.Values) []string {
	guesses := slices.DeleteFunc(booleans(values, ""), func(name string) bool { return !mentionsCRDs(name) })
	guesses = append(guesses, switchesNearCRDs(c, "")...)
	guesses = slices.DeleteFunc(guesses, func(name string) bool {
		_, notTable := values.Table(name)
		value, _ := values.PathValue(name)
		_, isBool := value.(bool)
		return notTable == nil || value != nil && !isBool
	})
	rank := func(name string) int {
		rank := strings.Count(name, ".")
		if value, _ := values.PathValue(name); value != false {
			rank += 100
		}
		if strings.HasPrefix(name, "crds.") {
			rank -= 2 // Where a chart has this and a switch such as installCRDs, that is the old one.
		} else if !mentionsCRDs(name) {
			rank += 10
		}
		return rank
	}
	slices.SortFunc(guesses, func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) })
	return slices.Compact(guesses)
}

func mentionsCRDs(name string) bool {
	name = strings.ToLower(name)
	return strings.Contains(name, "crd") || strings.Contains(name, "customresource")
}

func booleans(values map[string]any, prefix string) []string {
	var names []string
	for key, value := range values {
		switch value := value.(type) {
		case bool:
			names = append(names, prefix+key)
		case map[string]any:
			names = append(names, booleans(value, prefix+key+".")...)
		}
	}
	return names
}

// switchesNearCRDs returns the values that templates with CRDs read, and the
// conditions and tags of the subcharts that have CRDs.
func switchesNearCRDs(c *chart.Chart, prefix string) []string {
	var names []string
	for _, f := range c.Templates {
		if crd.InText(f.Data) {
			for _, match := range valueReference.FindAllSubmatch(f.Data, -1) {
				names = append(names, prefix+string(match[1]))
			}
		}
	}
	for _, wanted := range c.Metadata.Dependencies {
		i := slices.IndexFunc(c.Dependencies(), func(sub *chart.Chart) bool { return sub.Name() == wanted.Name })
		if i < 0 || !hasCRDs(c.Dependencies()[i]) {
			continue
		}
		names = append(names, switchesNearCRDs(c.Dependencies()[i], prefix+cmp.Or(wanted.Alias, wanted.Name)+".")...)
		names = append(names, switchesOf(wanted, prefix)...)
	}
	return names
}

func switchesOf(dependency *chart.Dependency, prefix string) (names []string) {
	for _, condition := range strings.FieldsFunc(dependency.Condition, func(r rune) bool { return r == ',' || r == ' ' }) {
		names = append(names, prefix+condition)
	}
	for _, tag := range dependency.Tags {
		names = append(names, "tags."+tag)
	}
	return names
}

func hasCRDs(c *chart.Chart) bool {
	return slices.ContainsFunc(slices.Concat(c.Templates, c.Files), func(f *chart.File) bool { return path.Ext(f.Name) != ".md" && crd.InText(f.Data) }) ||
		slices.ContainsFunc(c.Dependencies(), hasCRDs)
}

func nest(name string, value any) map[string]any {
	key, rest, deeper := strings.Cut(name, ".")
	if deeper {
		value = nest(rest, value)
	}
	return map[string]any{key: value}
}
