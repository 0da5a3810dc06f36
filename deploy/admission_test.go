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
