package deploy

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/internal/daemon"
	"github.com/crdsync/crdsync/internal/rbac"
	"github.com/crdsync/crdsync/source"
)

// grants returns each thing that the roles allow, as "NAMESPACE VERB RESOURCE.GROUP NAME".
func grants(t *testing.T, all objects) sets.Set[string] {
	t.Helper()
	granted := sets.New[string]()
	for key, object := range all {
		if !strings.HasSuffix(object.GetKind(), "Role") {
			continue
		}
		for _, rule := range decode[rbacv1.Role](t, all, key).Rules {
			if len(rule.ResourceNames) == 0 {
				rule.ResourceNames = []string{""}
			}
			for _, verb := range rule.Verbs {
				for _, resource := range rule.Resources {
					for _, group := range rule.APIGroups {
						for _, name := range rule.ResourceNames {
							granted.Insert(strings.Join(strings.Fields(object.GetNamespace()+" "+verb+" "+strings.TrimSuffix(resource+"."+group, ".")+" "+name), " "))
						}
					}
				}
			}
		}
	}
	return granted
}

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
		"following Flux":                 `sources: [{name: a, follow: {helmRelease: "*/*"}}]`,
		"following Flux's artifacts":     `sources: [{name: a, follow: {helmRelease: "*/*", artifact: true}}]`,
		"following Argo CD":              `sources: [{name: a, follow: {application: "*/*"}}]`,
		"following a folder":             `sources: [{name: a, follow: {helmRelease: "*/*", path: /git}}]`,
		"following one release":          `sources: [{name: a, follow: {helmRelease: keda/keda}}]`,
		"following one Application only": `sources: [{name: a, follow: {application: keda/keda}}]`,
	} {
		t.Run(name, func(t *testing.T) {
			all := render(t, "ops", "{rbac: {groups: [example.com]}, config: {"+config+"}}")
			cfg := loadConfig(t, all, "ops")
			rights, loader := rbac.New(cfg.Namespace, daemon.LeaseName), source.NewLoader(source.Options{Namespace: cfg.Namespace})
			for _, src := range cfg.Sources {
				reads, _ := loader.Reads(t.Context(), src)
				rights.AddSource(src, reads)
				must(t, rights.AddCRD(src, "widgets.example.com"))
			}
			manifest, err := rights.Manifest("crdsync", types.NamespacedName{})
			must(t, err)

			// The chart goes by group, and lets a followed release be in any namespace.
			widen := strings.NewReplacer("widgets.", "*.", "keda ", "")
			want := sets.New[string]()
			for grant := range grants(t, parse(t, string(manifest))) {
				want.Insert(widen.Replace(grant))
			}
			if diff := cmp.Diff(sets.List(want), sets.List(grants(t, all))); diff != "" {
				t.Errorf("-command +chart:\n%s", diff)
			}
		})
	}
}

func TestChartGrantsListedSecretsAndConfigMapsByName(t *testing.T) {
	added := grants(t, render(t, "ops", "rbac: {secrets: [shop/login, shop/values, login], configMaps: [keda/values]}")).Difference(grants(t, render(t, "ops", "")))
	want := []string{"keda get configmaps values", "ops get secrets login", "shop get secrets login", "shop get secrets values"}
	if diff := cmp.Diff(want, sets.List(added)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestChartCanLeaveRightsToTheUser(t *testing.T) {
	for key := range render(t, "ops", "rbac: {create: false}") {
		if strings.Contains(key, "Role") {
			t.Errorf("rendered %s", key)
		}
	}
}
