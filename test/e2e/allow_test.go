package e2e

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

func suggested(tb testing.TB, pattern, text string) string {
	tb.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		tb.Fatalf("nothing like %s is suggested in:\n%s", pattern, text)
	}
	return match[1]
}

// suggestedFlags returns the flags in a message as a shell would pass them on.
func suggestedFlags(tb testing.TB, message string) []string {
	tb.Helper()
	words, err := exec.CommandContext(tb.Context(), "sh", "-c", `printf '%s\n' `+suggested(tb, `\((--allow [^ ]+)\)`, message)).Output()
	if err != nil {
		tb.Fatal(err)
	}
	return strings.Fields(string(words))
}

func TestTheSuggestedAllowLetsThroughJustThatUpgrade(t *testing.T) {
	n := newNeighbourhood(harness.New(t))
	widget := func(inParts []string, fields ...string) fixture.CRD {
		return n.Widget().WithFields(append(fields, "parts: {type: array, items: "+fixture.Fields(inParts...)+"}")...)
	}
	first := widget([]string{"name", "tone"}, "size", "colour", "shape")
	n.publish("widgets", "1.9.0", first)
	n.publish("widgets", "1.10.0", widget([]string{"name"}, "size", "shape"))
	n.publish("widgets", "1.11.0", widget([]string{"name"}, "size"))
	configure := func(version, allow string) {
		n.WriteConfig("sources:\n- name: widgets\n  helm: {url: '%s', chart: widgets, version: %s}\n  %s", n.charts.URL, version, allow)
	}
	n.at(done, "sync", "1.9.0")
	n.Create("user", first.Object("v1", "one", "{colour: red, shape: round, parts: [{name: a, tone: dark}]}"))

	configure("1.10.0", "")
	refusal := finding(n.Env, wantBlocked(n.Env, "sync"), report.DataLoss)
	wantEqual(t, "the paths", refusal.Paths, []string{"spec.colour", "spec.parts[*].tone"})
	narrow := suggested(t, `(allow: .*) \(--allow`, refusal.Message)

	t.Log("an entry with fewer paths does not do, and a wider one is pointed out")
	n.at(blocked, "plan", "1.10.0", "--allow", "DataLoss:*::spec.colour")
	n.at(done, "plan", "1.10.0", "--allow", "DataLoss:*::spec.colour", "--allow", "DataLoss:*::spec.parts*")
	finding(n.Env, n.at(done, "plan", "1.10.0", "--allow", "DataLoss:widgets.*"), report.DataLoss, "other CRDs, other paths and other versions", narrow)
	byFlag := finding(n.Env, n.at(done, "plan", "1.10.0", suggestedFlags(t, refusal.Message)...), report.DataLoss)
	wantEqual(t, "whether the suggestion is called too wide", strings.Contains(byFlag.Message, "wider"), false)

	configure("1.10.0", narrow)
	wantEqual(t, "the installed version", n.Source(done, "sync").InstalledVersion, "1.10.0")
	for _, allow := range []string{narrow, regexp.MustCompile(`version: "[^"]+", `).ReplaceAllString(narrow, "")} {
		configure("1.11.0", allow)
		wantEqual(t, "the paths", finding(n.Env, wantBlocked(n.Env, "sync"), report.DataLoss).Paths, []string{"spec.shape"})
	}
	touchAll(n.Env, first, "v1")
	wantSpec(n.Env, first, "v1", "one", "{shape: round, parts: [{name: a}]}")
	wantText(t, strings.Join(strings.Fields(n.Expect(done, "status", "-c", "crdsync.yaml").Stdout), " "), "VERSION INSTALLED", "widgets Blocked 1.11.0 1.10.0")
}

func TestSeveralSuggestionsComeAsOneList(t *testing.T) {
	e := harness.New(t)
	widget, gadget := e.Widget().WithFields("size", "colour"), e.Kind("Gadget").WithFields("size", "colour")
	syncCRDs(e, widget, gadget)
	e.Create("user", widget.Object("v1", "one", "{colour: red, size: huge}")+"\n---\n"+gadget.Object("v1", "one", "{colour: red}"))
	file := ship(e, widget.WithFields("size: {type: string, enum: [small]}"), gadget.WithFields("size"))
	printed := e.Expect(blocked, "plan", file, "--inventory-namespace", e.Namespace).Stdout
	e.Source(done, append([]string{"plan", file}, strings.Fields(suggested(t, `command line:\n(.*)`, printed))...)...)
	e.WriteConfig("sources:\n  - name: crds\n    local: {path: crds.yaml}\n%s", suggested(t, `(    allow:\n(?: +- .*\n)+)`, printed))
	e.Source(done, "sync")
}

func TestAReleaseThatServesBothVersionsIsNamed(t *testing.T) {
	t.Parallel()
	type publisher func(e *harness.Env) (publish func(version string, crd fixture.CRD), locator []string)
	for name, open := range map[string]publisher{
		"in a chart repository": func(e *harness.Env) (func(string, fixture.CRD), []string) {
			n := newNeighbourhood(e)
			return func(version string, crd fixture.CRD) { n.publish("widgets", version, crd) }, []string{"widgets", "--repo", n.charts.URL}
		},
		"in a registry": func(e *harness.Env) (func(string, fixture.CRD), []string) {
			registry := server.NewRegistry(e.TB)
			return func(version string, crd fixture.CRD) { pushWidgets(registry, e, version, crd) }, []string{registry.URL("widgets")}
		},
		"in Git": func(e *harness.Env) (func(string, fixture.CRD), []string) {
			git := server.NewGit(e.TB)
			return func(version string, crd fixture.CRD) {
				git.Commit(map[string]string{"crds.yaml": fixture.YAML(crd), "VERSION": version})
				git.Tag("crds-" + version)
			}, []string{git.URL, "--tag-prefix", "crds-"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			publish, locator := open(e)
			at := func(exit int, command, version string) report.Source {
				t.Helper()
				return e.Source(exit, slices.Concat([]string{command}, locator, []string{"--version", version, "--migrate"})...)
			}
			old, both, next := e.Widget(), e.Widget().With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v2"}), e.Widget().With(fixture.Version{Name: "v2"})
			for version, crd := range map[string]fixture.CRD{"1.0.0": old, "1.1.0": old, "1.4.0-rc1": both, "2.0.0": next, "3.0.0": next} {
				publish(version, crd)
			}
			at(done, "sync", "1.0.0")
			e.Apply("gitops", old.Object("v1", "one", "{size: s}"))
			wantEqual(t, "whether one is named where there is none", strings.Contains(finding(e, at(blocked, "plan", "3.0.0"), report.VersionInUse).Message, "serves both"), false)

			publish("1.2.0", both)
			publish("1.3.0", both)
			finding(e, at(blocked, "plan", "3.0.0"), report.VersionInUse, "the release 1.3.0 serves both", "move to v2")
		})
	}
}
