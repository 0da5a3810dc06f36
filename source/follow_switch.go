package source

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/render/helm"
)

// Each guess at the value that switches CRDs off costs a render.
const maxSwitchGuesses = 4

// toggle is a boolean among a chart's values.
type toggle struct {
	path  []string
	value bool
}

func (t toggle) String() string { return strings.Join(t.path, ".") }

func toggles(values map[string]any, parent []string) (found []toggle) {
	for key, value := range values {
		switch at := append(slices.Clip(parent), key); value := value.(type) {
		case bool:
			found = append(found, toggle{at, value})
		case map[string]any:
			found = append(found, toggles(value, at)...)
		}
	}
	return found
}

var (
	aboutCRDs = regexp.MustCompile(`(?i)crd|customresource`)
	negated   = regexp.MustCompile(`(?i)skip|omit|disable`)
)

func (l *Loader) likelyCRDToggles(ctx context.Context, rev *Revision) []toggle {
	var defaults map[string]any
	// Without the defaults there are fewer guesses, and the advice is still true.
	files, _ := l.readFiles(ctx, rev, func(chart fetch.Tree) string { return path.Join(chart.Path, "values.yaml") }, "the chart's values")
	for _, file := range files {
		defaults, _ = helm.ParseValues(file.Data)
	}
	guesses := slices.DeleteFunc(toggles(helm.MergeValues(defaults, rev.resolved.settings.Values), nil), func(t toggle) bool {
		return !aboutCRDs.MatchString(t.String()) || t.value == negated.MatchString(t.String())
	})
	slices.SortFunc(guesses, func(a, b toggle) int { return cmp.Or(len(a.path)-len(b.path), slices.Compare(a.path, b.path)) })
	return guesses[:min(len(guesses), maxSwitchGuesses)]
}

// flip returns the values with the toggle the other way.
func (t toggle) flip(values map[string]any) map[string]any {
	flipped := map[string]any{}
	_ = unstructured.SetNestedField(flipped, !t.value, t.path...) // It cannot fail on an empty map.
	return helm.MergeValues(values, flipped)
}
