package helm

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/crdsync/crdsync/internal/helmvalues"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// ReadValuesFile reads a values file that is in a source.
func ReadValuesFile(t *tree.Tree, name string) (map[string]any, error) {
	data, err := t.Read(name)
	if err != nil {
		return nil, fmt.Errorf("values file: %w", err)
	}
	values, err := helmvalues.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Show(name), err)
	}
	return values, nil
}

// Shorter text is no credential, and hiding it would garble the message.
const shortestSecret = 6

// conceal takes the user's values out of an error, since `tpl` and `fail` can
// quote them. Words that the chart's templates have too are no secret.
func (p *prepared) conceal(err error) error {
	if p.release.SecretValues {
		return p.placeOf(err)
	}
	message, texts := err.Error(), textsIn(p.release.Values)
	slices.SortFunc(texts, func(a, b string) int { return len(b) - len(a) })
	for _, text := range texts {
		quoted := strconv.Quote(text)
		for _, form := range []string{text, quoted[1 : len(quoted)-1]} {
			if len(text) >= shortestSecret && strings.Contains(message, form) && !p.mentions(text) {
				message = strings.ReplaceAll(message, form, "***")
			}
		}
	}
	return errors.New(message)
}

var failedLine = regexp.MustCompile(`^(?:(?:execution|parse) error at \(|template: )([^:)]+):(\d+)`)

// placeOf keeps only where an error arose. A template can shorten or encode a
// value before it quotes it, so no search of the message would be sure to find it.
func (p *prepared) placeOf(err error) error {
	place := "the chart " + p.chart.Name()
	if match := failedLine.FindStringSubmatch(err.Error()); match != nil && templatesOf(p.chart)[match[1]].file != nil {
		place = match[1] + ":" + match[2]
	}
	return fmt.Errorf("%s fails, and Helm's message is left out because it may quote a value from a Secret; run helm template with the release's values to see it", place)
}

func (p *prepared) mentions(text string) bool {
	for name, t := range templatesOf(p.chart) {
		if strings.Contains(name, text) || bytes.Contains(t.file.Data, []byte(text)) {
			return true
		}
	}
	return false
}

func textsIn(value any) []string {
	var items []any
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		items = value
	case map[string]any:
		items = slices.Collect(maps.Values(value))
	}
	var texts []string
	for _, item := range items {
		texts = append(texts, textsIn(item)...)
	}
	return texts
}
