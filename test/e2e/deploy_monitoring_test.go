package e2e

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/harness"
)

var (
	promName    = regexp.MustCompile(`[a-zA-Z_]\w*`)
	promMatcher = regexp.MustCompile(`(\w+)=~?"([^"]*)"`)
	// promLiteral matches strings, durations and numbers.
	promLiteral = regexp.MustCompile(`"[^"]*"|\b\d\w*`)

	promQL = sets.New("absent", "and", "by", "group_left", "histogram_quantile", "increase", "label_values",
		"max", "max_over_time", "min", "on", "rate", "sum", "time")
	targetLabels = sets.New("namespace", "job", "instance")
)

// scrape returns the labels of each metric, both as NAME and as NAME=VALUE.
func scrape(daemon *harness.Daemon) map[string]sets.Set[string] {
	_, body := daemon.Request(http.MethodGet, daemon.URL+"/metrics", "")
	metrics := map[string]sets.Set[string]{}
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		labels := sets.New[string]()
		for _, label := range promMatcher.FindAllStringSubmatch(line, -1) {
			labels.Insert(label[1], label[1]+"="+label[2])
		}
		name := promName.FindString(line)
		metrics[name] = labels.Union(metrics[name])
	}
	return metrics
}

// unknownIn returns the metrics, labels and label values of a query that the daemon does not have.
func unknownIn(query string, metrics map[string]sets.Set[string]) []string {
	names, known := promName.FindAllString(promLiteral.ReplaceAllString(query, ""), -1), promQL.Union(targetLabels)
	for _, name := range names {
		if labels, exists := metrics[name]; exists {
			known = known.Union(labels).Insert(name)
		}
	}
	for _, matcher := range promMatcher.FindAllStringSubmatch(query, -1) {
		for value := range strings.SplitSeq(matcher[2], "|") {
			if !strings.HasPrefix(value, "$") {
				names = append(names, matcher[1]+"="+value)
			}
		}
	}
	return slices.DeleteFunc(names, known.Has)
}

func dashboardQueries(e *harness.Env) (queries []string) {
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	e.Must(json.Unmarshal([]byte(readFromRepository(e, "deploy/chart/monitoring/dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, variable.Query)
		}
	}
	return queries
}

// awaitEverySeries waits for the counters and the gauges of the source "crds", which do not appear in one step.
func awaitEverySeries(e *harness.Env, daemon *harness.Daemon) {
	e.Helper()
	for _, series := range []string{
		`crdsync_syncs_total{source="crds",state="Ready"}`,
		`crdsync_source_state{source="crds",state="Ready"}`,
		`crdsync_source_last_success_timestamp_seconds{source="crds"}`,
	} {
		e.Eventually(series, func() bool { return daemon.Metric(series) > 0 })
	}
}

// wantMonitoringToMatch checks the dashboard, the alerts and the docs against a daemon that has every series.
func wantMonitoringToMatch(e *harness.Env, daemon *harness.Daemon) {
	awaitEverySeries(e, daemon)
	metrics, docs := scrape(daemon), readFromRepository(e, "docs/monitoring.md")

	wantEqual(e, "what is unknown in a wrong query", unknownIn(`max by (wave) (crdsync_source_state{state="Stuck"}) > crdsync_none`, metrics),
		[]string{"wave", "crdsync_none", "state=Stuck"})

	var alerts struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	e.Must(yaml.Unmarshal([]byte(readFromRepository(e, "deploy/chart/monitoring/alerts.yaml")), &alerts))
	queries := dashboardQueries(e)
	if len(queries) == 0 || len(alerts.Groups) != 1 {
		e.Fatalf("found %d queries and %d groups of alerts", len(queries), len(alerts.Groups))
	}
	for _, rule := range alerts.Groups[0].Rules {
		queries = append(queries, rule.Expr)
		wantText(e, docs, "`"+rule.Alert+"`")
	}
	for _, query := range queries {
		// A code has a series only while a source has that finding.
		unknown := slices.DeleteFunc(unknownIn(query, metrics), func(name string) bool {
			return slices.Contains(report.Codes(), report.Code(strings.TrimPrefix(name, "code=")))
		})
		if len(unknown) > 0 {
			e.Errorf("the daemon has no %q: %s", unknown, query)
		}
	}
	for name := range metrics {
		if family := regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, ""); strings.HasPrefix(name, "crdsync_") && !strings.Contains(docs, "`"+family+"`") {
			e.Errorf("docs/monitoring.md does not list %s", family)
		}
	}
}
