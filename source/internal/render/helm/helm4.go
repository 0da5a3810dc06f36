package helm

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/crdsync/crdsync/internal/helmvalues"
)

// Flux and Argo CD render with Helm 4. This file makes Helm 3's library agree with it.

// DefaultVersion is the release of Helm that a render matches, unless a Command names another.
const DefaultVersion = "v4.2.0"

func (c Command) version() string { return cmp.Or(c.HelmVersion, DefaultVersion) }

func (c Command) isHelm3() bool { return strings.HasPrefix(c.version(), "v3.") }

// versionInfo is .Capabilities.HelmVersion.
type versionInfo struct {
	Version, GitCommit, GitTreeState, GoVersion, KubeClientVersion string
}

// helmCapabilities is .Capabilities.
type helmCapabilities struct {
	*chartutil.Capabilities
	HelmVersion versionInfo
}

var (
	action = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	// These fail where toYaml and toToml print nothing or an error, and no value that YAML can hold comes to that.
	mustFunction = regexp.MustCompile(`([\s(|{=])mustTo(Yaml|Toml)\b`)
)

// renameFunctions stands in for adding functions, which Helm 3's engine does not allow.
func renameFunctions(text string) string {
	if !strings.Contains(text, "mustTo") {
		return text
	}
	return action.ReplaceAllStringFunc(text, func(action string) string { return mustFunction.ReplaceAllString(action, "${1}to${2}") })
}

// loadAsHelm4 changes a chart that has just been loaded.
func loadAsHelm4(c *chart.Chart) {
	for _, f := range c.Raw {
		// Helm 3 reads only the first document. What is past our limits for a values file stays as it read it.
		if f.Name == chartutil.ValuesfileName && strings.Contains(string(f.Data), "\n---") {
			if values, err := helmvalues.Parse(f.Data); err == nil {
				c.Values = values
			}
		}
	}
	c.Values = helmvalues.Replace(c.Values, renameFunctions) // tpl may run any text of the values or the files.
	for _, f := range slices.Concat(c.Templates, c.Files) {
		if !strings.HasPrefix(f.Name, "crds/") {
			f.Data = []byte(renameFunctions(string(f.Data)))
		}
	}
	for _, sub := range c.Dependencies() {
		loadAsHelm4(sub)
	}
}

// dropNullDefaults removes the nulls of a chart's own values, unless they are there to remove a subchart's.
func dropNullDefaults(c *chart.Chart, given map[string]any) {
	c.Values = maps.Clone(c.Values) // Aliases of one chart share the map.
	for key, value := range c.Values {
		_, isGiven := given[key]
		isSubchart := slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool { return sub.Name() == key })
		if table, isTable := value.(map[string]any); isTable && (!isGiven || !isSubchart) {
			c.Values[key] = withoutNulls(table)
		} else if value == nil && !isGiven {
			delete(c.Values, key)
		}
	}
	for _, sub := range c.Dependencies() {
		forSubchart, _ := helmvalues.Merge(c.Values, given)[sub.Name()].(map[string]any)
		dropNullDefaults(sub, forSubchart)
	}
}

func withoutNulls(table map[string]any) map[string]any {
	kept := make(map[string]any, len(table))
	for key, value := range table {
		if inner, isTable := value.(map[string]any); isTable {
			kept[key] = withoutNulls(inner)
		} else if value != nil {
			kept[key] = value
		}
	}
	return kept
}
