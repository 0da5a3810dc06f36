package rbac

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/test/manifest"
)

// The chart works rights out in templates, and "crdsync rbac" in Go.
func TestChartGrantsWhatTheRBACCommandDoes(t *testing.T) {
	const local = "local: {path: crds}"
	for name, config := range map[string]string{
		"a plain source":                 "sources: [{name: a, " + local + "}]",
		"migration":                      "sources: [{name: a, migrate: true, " + local + "}]",
		"pruning":                        "sources: [{name: a, prune: true, " + local + "}]",
		"keys and values spelt oddly":    `Sources: [{name: a, Prune: "Yes", MIGRATE: "false", Auth: {Secret: login}, ` + local + "}]",
		"defaults":                       "defaults: {migrate: true, auth: {secret: login}}, sources: [{name: a, " + local + "}]",
		"defaults that a source undoes":  "defaults: {migrate: true, prune: true}, sources: [{name: a, migrate: false, prune: false, " + local + "}]",
		"every source observing":         "defaults: {observe: true, migrate: true, prune: true}, sources: [{name: a, " + local + "}]",
		"one source observing":           "sources: [{name: a, observe: true, prune: true, " + local + "}, {name: b, " + local + "}]",
		"Secrets in several namespaces":  "namespace: state, sources: [{name: a, auth: {secret: x}, " + local + "}, {name: b, auth: {secret: shop/z}, " + local + "}]",
		"credentials in a folder":        "sources: [{name: a, auth: {dir: /login}, " + local + "}]",
		"a source that holds":            "sources: [{name: a, hold: true, " + local + "}]",
		"a hold that is suspended":       "defaults: {hold: true}, sources: [{name: a, suspend: true, " + local + "}]",
		"following Flux":                 `sources: [{name: a, follow: {helmRelease: "*/*"}}]`,
		"following Flux's artifacts":     `sources: [{name: a, follow: {helmRelease: "*/*", artifact: true}}]`,
		"following Argo CD":              `sources: [{name: a, follow: {application: "*/*"}}]`,
		"following a folder":             `sources: [{name: a, follow: {helmRelease: "*/*", path: /git}}]`,
		"following one release":          `sources: [{name: a, follow: {helmRelease: keda/keda}}]`,
		"following one Application only": `sources: [{name: a, follow: {application: keda/keda}}]`,
	} {
		t.Run(name, func(t *testing.T) {
			all := manifest.Render(t, "ops", "{admission: {enabled: true}, rbac: {groups: [example.com]}, config: {"+config+"}}")
			cfg := manifest.LoadConfig(t, all, "ops")
			rights, loader := New(cfg.Namespace), source.NewLoader(source.Options{Namespace: cfg.Namespace})
			rights.AddCertificate(types.NamespacedName{Namespace: "ops", Name: "crdsync-admission"}, "crdsync")
			for _, src := range cfg.Sources {
				reads, _ := loader.Reads(t.Context(), src)
				rights.AddSource(src, reads)
				manifest.Must(t, rights.AddCRD(src, "widgets.example.com"))
			}
			roles, err := rights.Manifest("crdsync", types.NamespacedName{})
			manifest.Must(t, err)

			// The chart goes by group, and lets a followed release be in any namespace.
			widen := strings.NewReplacer("widgets.", "*.", "keda ", "")
			want := sets.New[string]()
			for grant := range manifest.Grants(t, manifest.Parse(t, string(roles))) {
				want.Insert(widen.Replace(grant))
			}
			if diff := cmp.Diff(sets.List(want), sets.List(manifest.Grants(t, all))); diff != "" {
				t.Errorf("-command +chart:\n%s", diff)
			}
		})
	}
}
