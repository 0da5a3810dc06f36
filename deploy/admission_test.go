package deploy

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/manifest"
)

// The end-to-end tests show what each webhook selects.

func webhooks(t *testing.T, config string) []admissionv1.ValidatingWebhook {
	t.Helper()
	all := manifest.Render(t, "ops", "{admission: {enabled: true}, config: {"+config+"}}")
	return manifest.Decode[admissionv1.ValidatingWebhookConfiguration](t, all, "ValidatingWebhookConfiguration /crdsync").Webhooks
}

func TestOnlyASourceThatHoldsBringsAWebhookForReleases(t *testing.T) {
	for name, c := range map[string]struct{ sources, want string }{
		"no source":               {"", "/crds /reachable"},
		"sources without hold":    {"{name: a, follow: {helmRelease: a/a}}, {name: b, follow: {application: b/b}}", "/crds /reachable"},
		"a source that observes":  {"{name: a, hold: true, observe: true}", "/crds /reachable"},
		"a held release":          {"{name: a, hold: true}", "/crds /helm-releases /reachable"},
		"a held HelmRelease":      {"{name: a, hold: true, follow: {helmRelease: a/a}}", "/crds /helm-releases /reachable"},
		"a held Application only": {"{name: a, hold: true, follow: {application: a/a}}", "/crds /applications /reachable"},
	} {
		t.Run(name, func(t *testing.T) {
			var paths []string
			for _, webhook := range webhooks(t, "sources: ["+c.sources+"]") {
				paths = append(paths, *webhook.ClientConfig.Service.Path)
			}
			if got := strings.Join(paths, " "); got != c.want {
				t.Errorf("want %s, got %s", c.want, got)
			}
		})
	}
}

func TestChartReadsAGlobAsTheDaemonDoes(t *testing.T) {
	names := []string{"a", "b", "d", "-", "1", "ab", "a.b", "a-b", "axb", "a.b.c"}
	for _, glob := range []string{"a", "*", "a*", "?", "a.b", "a?b", "*.b*", "[a-c]", "[^a-c]*", `[a\-c]`, `[\d]`, `\d`, `a\*`, "[[:a]", `[\]a]`, "a|b", "(a)", "a+", `a")||("`, "a'"} {
		conditions := webhooks(t, fmt.Sprintf("admission: {exclude: [%q]}", glob))[0].MatchConditions
		var pattern string
		literal := strings.TrimPrefix(conditions[len(conditions)-1].Expression, "!oldObject.metadata.name.matches(")
		manifest.Must(t, json.Unmarshal([]byte(strings.TrimSuffix(literal, ")")), &pattern))
		for _, name := range names {
			want, err := path.Match(glob, name)
			if manifest.Must(t, err); regexp.MustCompile(pattern).MatchString(name) != want {
				t.Errorf("%s became %s, and should match %s: %t", glob, pattern, name, want)
			}
		}
	}
}

func TestAdmissionRendersTheSameEachTime(t *testing.T) {
	const values = "{admission: {enabled: true}, config: {sources: [{name: a, hold: true}]}}"
	if diff := cmp.Diff(manifest.Render(t, "ops", values), manifest.Render(t, "ops", values)); diff != "" {
		t.Errorf("Argo CD would never be in sync:\n%s", diff)
	}
}

func TestWithAdmissionTheChartRefusesTheKeysThatTheDaemonWould(t *testing.T) {
	const source = "name: a, local: {path: a}"
	for text, want := range map[string]string{
		"{Admission: {Mode: WARN, exclude: a.b}, DEFAULTS: {Hold: yes}, sources: []}":      "",
		"sources: [{" + source + ", values: {any: {key: 1}}, adopt: [a], auth: null}]":     "",
		"sources: [{" + source + ", allow: ['DataLoss:a.b', {code: dataloss, crd: a.b}]}]": "",
		"sources: [&a {" + source + "}, {<<: *a, name: b}]":                                "",
		"sources: [{" + source + ", adpot: true}]":                                         `config.sources[0]: unknown key "adpot"`,
		"sources: [{" + source + "}, {name: b, follow: {helmRelease: a/b, selectr: a}}]":   `config.sources[1].follow: unknown key "selectr"`,
		"sources: [{" + source + ", allow: [{code: DataLos, crd: a.b}]}]":                  `"DataLos" is not one of`,
		"sources:\n- name: a\n  local: {path: a}\n  auth: {'password:hunter2': null}":      `unknown key "password"; the`,
		"{admission: {mode: warning}, sources: []}":                                        `"warning" is not one of deny, warn`,
		"{admission: {enabled: true}, sources: []}":                                        `unknown key "enabled"`,
	} {
		_, err := manifest.TryRender(t, "ops", fmt.Sprintf("{admission: {enabled: true}, config: %q}", text))
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with %s, want an error with %q, got %v", text, want, err)
		}
		if _, daemons := config.Parse([]byte(text), "crdsync.yaml"); (daemons == nil) != (err == nil) {
			t.Errorf("with %s, the chart says %v, and the daemon %v", text, err, daemons)
		}
	}
}

func TestNotesWarnOfAHoldWithoutAdmission(t *testing.T) {
	for values, want := range map[string]bool{
		"config: {sources: [{name: a, hold: true}]}":                               true,
		"config: {sources: [{name: a}]}":                                           false,
		"{admission: {enabled: true}, config: {sources: [{name: a, hold: true}]}}": false,
	} {
		if notes := manifest.Notes(t, "ops", values); strings.Contains(notes, "no release is held") != want {
			t.Errorf("with %s:\n%s", values, notes)
		}
	}
}
