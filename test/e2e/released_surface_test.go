package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/pinned"
)

// configSchema is the part of JSON Schema that says which keys and values a config may have.
type configSchema struct {
	Type, Enum []string
	Properties map[string]configSchema
	Items      *configSchema
	AnyOf      []configSchema
}

func (s configSchema) keys(path string) (lines []string) {
	for _, accepted := range slices.Concat(s.Type, s.Enum) {
		lines = append(lines, path+" takes "+accepted)
	}
	for key, property := range s.Properties {
		lines = append(lines, property.keys(path+"."+key)...)
	}
	if s.Items != nil {
		lines = append(lines, s.Items.keys(path+"[]")...)
	}
	for _, form := range s.AnyOf {
		lines = append(lines, form.keys(path)...)
	}
	return lines
}

func TestReleasedConfigKeysStay(t *testing.T) {
	e := harness.New(t)
	var schema configSchema
	e.Must(json.Unmarshal([]byte(e.Expect(done, "schema").Stdout), &schema))
	pinned.Check(t, "config", schema.keys("config"))
}

func jsonKeys(path string, value any) []string {
	switch value := value.(type) {
	case map[string]any:
		lines := []string{path + " is an object"}
		for key, child := range value {
			lines = append(lines, jsonKeys(path+"."+key, child)...)
		}
		return lines
	case []any:
		lines := []string{path + " is a list"}
		for _, item := range value {
			lines = append(lines, jsonKeys(path+"[]", item)...)
		}
		return lines
	default:
		return []string{fmt.Sprintf("%s is a %T", path, value)}
	}
}

func TestReleasedJSONKeysStay(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().WithFields("size", "colour")
	syncCRDs(e, widget)
	e.Create("user", widget.Object("v1", "one", "{colour: red}"))
	// A finding that names an object fills every list of a report.
	old, next := e.WriteFile("old.yaml", fixture.YAML(widget)), ship(e, e.Widget())

	var offered []string
	for _, command := range []struct {
		exit int
		args []string
	}{
		{blocked, []string{"plan", next}},
		{blocked, []string{"sync", next}},
		{done, []string{"status"}},
		{blocked, []string{"diff", old, next}},
		{done, []string{"render", next}},
		{done, []string{"version"}},
	} {
		var printed any
		e.Must(json.Unmarshal([]byte(e.Expect(command.exit, append(command.args, "-o", "json", "--inventory-namespace", e.Namespace)...).Stdout), &printed))
		offered = append(offered, jsonKeys(command.args[0], printed)...)
	}
	pinned.Check(t, "json", offered)
}

func TestReleasedMetricsAndRoutesStay(t *testing.T) {
	e := harness.New(t)
	// A Ready source with a finding has every series.
	e.WriteFile("crds.yaml", strings.Replace(fixture.YAML(e.Widget()), "spec:", "stray: true\nspec:", 1))
	e.WriteConfig("sources: [{name: crds, local: {path: crds.yaml}}]")
	d := e.Start("--ui", "127.0.0.1:0", "--webhook-token-file", e.WriteFile("token", "right"))
	awaitEverySeries(e, d)
	e.Eventually("the daemon is ready", func() bool {
		status, _ := d.Request(http.MethodGet, d.URL+"/readyz", "")
		return status == http.StatusOK
	})

	var metrics []string
	_, exposition := d.Request(http.MethodGet, d.URL+"/metrics", "")
	for line := range strings.Lines(exposition) {
		if nameAndType, ok := strings.CutPrefix(line, "# TYPE crdsync_"); ok {
			metrics = append(metrics, "crdsync_"+strings.Replace(strings.TrimSpace(nameAndType), " ", " is a ", 1))
		} else if strings.HasPrefix(line, "crdsync_") {
			labels := map[string]bool{}
			for _, label := range promMatcher.FindAllStringSubmatch(line, -1) {
				labels[label[1]] = true
			}
			metrics = append(metrics, fmt.Sprintf("%s has the labels %v", promName.FindString(line), slices.Sorted(maps.Keys(labels))))
		}
	}
	pinned.Check(t, "metrics", metrics)

	var routes []string
	for _, route := range []struct{ flag, method, path string }{
		{"listen", http.MethodGet, "/healthz"},
		{"listen", http.MethodGet, "/readyz"},
		{"listen", http.MethodGet, "/metrics"},
		{"listen", http.MethodPost, "/sync/crds"},
		{"ui", http.MethodGet, "/"},
		{"ui", http.MethodGet, "/style.css"},
	} {
		status, _ := d.Request(route.method, d.Address(route.flag)+route.path, "right")
		routes = append(routes, fmt.Sprintf("--%s answers %s %s with %d", route.flag, route.method, route.path, status))
	}
	pinned.Check(t, "routes", routes)
}
