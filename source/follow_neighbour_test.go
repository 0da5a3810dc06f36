package source

import (
	"strings"
	"testing"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

func TestNeighbourWritesGivesNoStepThatDeletes(t *testing.T) {
	charts := server.NewChartRepo(t)
	unless := func(value, text string) string { return "{{ if .Values." + value + " }}\n" + text + "{{ end }}" }
	charts.Add(server.Chart(t, "shop", "1.0.0", files{
		"values.yaml":          "{crds: {install: true}, extra: true}",
		"crds/crds.yaml":       crd("statics") + "\n---\n" + crd("spares"),
		"templates/main.yaml":  unless("crds.install", crd("mains")),
		"templates/extra.yaml": unless("crds.install", unless("extra", crd("extras"))),
		"templates/apart.yaml": crd("aparts"),
		"templates/odd.yaml":   unless("crds.install", unless("odd", crd("odd$(id)"))),
		"templates/old.yaml":   unless("old", strings.Replace(crd("olds"), "io/v1", "io/v1beta1", 1)),
	}))
	const (
		toggle   = "set crds.install to false"
		fromHelm = ".example.com helm.sh/resource-policy=keep"
		fromArgo = ".example.com argocd.argoproj.io/sync-options=Prune=false,Delete=false"
	)
	flux, argo := releaseAt("1.0.0", ""), application("shop", "source: {repoURL: 'CHARTS', chart: shop, targetRevision: 1.0.0}", "")
	exclude := func(globs ...string) config.Source { return config.Source{Exclude: globs} }
	cacheDir := t.TempDir()
	for name, c := range map[string]struct {
		object string
		own    config.Source
		want   map[string]string
	}{
		"an excluded CRD goes with the switch": {flux, exclude("extras.*"), map[string]string{"mains": "crd extras" + fromHelm, "statics": "to Skip"}},
		"so does one that is not included":     {flux, config.Source{Include: []string{"mains.*"}}, map[string]string{"mains": "crd extras" + fromHelm}},
		"or that the source's values omit":     {flux, config.Source{Values: config.Values{"extra": false}}, map[string]string{"mains": "crd extras" + fromHelm}},
		"or that a patch deletes": {flux, config.Source{Patches: []config.Patch{{Target: config.PatchTarget{Name: "extras.*"}, Patch: "$patch: delete"}}},
			map[string]string{"mains": "crd extras" + fromHelm}},
		"an unknown switch may take any":                {flux, exclude("extras.*"), map[string]string{"aparts": "crd extras" + fromHelm}},
		"one that the switch leaves is safe":            {flux, exclude("aparts.*"), map[string]string{"mains": toggle}},
		"Flux never deletes one from crds/":             {flux, exclude("spares.*"), map[string]string{"mains": toggle, "statics": "to Skip"}},
		"Argo CD may":                                   {argo, exclude("spares.*"), map[string]string{"mains": toggle, "statics": "crd spares" + fromArgo}},
		"and needs its own mark on templated CRDs":      {argo, exclude("extras.*"), map[string]string{"mains": "crd extras" + fromArgo, "statics": "helm.skipCrds"}},
		"an impossible name stays out of the command":   {releaseAt("1.0.0", "values: {odd: true}"), exclude("extras.*", "odd*"), map[string]string{"mains": "crd extras" + fromHelm}},
		"a CRD that cannot be rendered may be at stake": {releaseAt("1.0.0", "values: {old: true}"), exclude("olds.*"), map[string]string{"mains": "annotate each CRD", "statics": "to Skip"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := byRelease
			if c.object == argo {
				f = byApp
			}
			l, src := following(t, f, strings.ReplaceAll(chartRepo+"\n---\n"+c.object, "CHARTS", charts.URL))
			src.Include, src.Exclude, src.Values, src.Patches = c.own.Include, c.own.Exclude, c.own.Values, c.own.Patches
			bundle, err := load(t.Context(), NewLoader(Options{CacheDir: cacheDir, Cluster: l.opts.Cluster}), src)
			must(t, err)
			notes := map[string]string{}
			for _, crd := range bundle.CRDs {
				notes[crd.Names.Plural] = crd.NeighbourWrites
			}
			for plural, want := range c.want {
				if got := notes[plural]; !strings.Contains(got, want) || strings.Contains(got, "annotate") && strings.Contains(got, "is Ready") {
					t.Errorf("%s: want only %q, got %q", plural, want, got)
				}
			}
		})
	}
}
