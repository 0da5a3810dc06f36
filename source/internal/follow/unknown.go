package follow

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/internal/helmvalues"
	"github.com/crdsync/crdsync/source/internal/render/helm"
)

// Placeholders are words that stand in for text which the files do not have. Each maps to where that text would come from.
type Placeholders map[string]string

var placeholder = regexp.MustCompile(`(?i)unknown[0-9a-f]{16}`)

// For returns a word that is valid as a name, a host or a YAML scalar.
func (p Placeholders) For(from string) string {
	word := fmt.Sprintf("unknown%.8x", sha256.Sum256([]byte(from)))
	p[word] = from
	return word
}

// In says what the first placeholder in the values stands for, or returns "".
func (p Placeholders) In(values ...any) string {
	if len(p) == 0 {
		return ""
	}
	text, _ := json.Marshal(values) // What is not JSON fails the release elsewhere.
	for _, word := range placeholder.FindAllString(string(text), -1) {
		if from := p[strings.ToLower(word)]; from != "" {
			return from
		}
	}
	return ""
}

// check fails if one of the settings has a placeholder.
func (p Placeholders) check(what string, settings ...any) error {
	if from := p.In(settings...); from != "" {
		return fmt.Errorf("%s on %s; define it in a ConfigMap of the repository, or %s", what, from, ownLocator)
	}
	return nil
}

func (r Reader) placeholders() Placeholders {
	if r.Folder == nil {
		return nil
	}
	return r.Folder.Unknown
}

// Unknown returns the part's values that could not be had, apart from those that own replaces.
func (p Part) Unknown(own map[string]any) []helm.Unknown {
	unknown := p.placeholders.under("", helmvalues.Merge(p.Values, own))
	for _, missing := range p.missingValues {
		missing.BySource = own
		unknown = append(unknown, missing)
	}
	return unknown
}

func (p Placeholders) under(path string, values map[string]any) (unknown []helm.Unknown) {
	if len(p) == 0 {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		at := strings.TrimPrefix(path+"."+key, ".")
		if table, isTable := values[key].(map[string]any); p.In(key) != "" {
			unknown = append(unknown, helm.Unknown{Path: path, From: p.In(key)})
		} else if isTable {
			unknown = append(unknown, p.under(at, table)...)
		} else if from := p.In(values[key]); from != "" {
			unknown = append(unknown, helm.Unknown{Path: at, From: from})
		}
	}
	return unknown
}
