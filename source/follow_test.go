package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/yamldoc"
	"github.com/crdsync/crdsync/source/internal/cache"
	"github.com/crdsync/crdsync/source/internal/follow"
	"github.com/crdsync/crdsync/test/server"
)

// echoChart ships PLURAL.example.com in crds/, and from a template a CRD named
// after the values a, b and c. So a test sees which values won.
func echoChart(version, plural string) files {
	return files{
		"Chart.yaml":          fmt.Sprintf("{apiVersion: v2, name: shop, version: %q}", version),
		"values.yaml":         "{a: a, b: b, c: c, crds: {annotate: true, install: true}}",
		"other.yaml":          "{a: other, crds: {install: true}}",
		"crds/crd.yaml":       crd(plural),
		"templates/echo.yaml": "{{ if .Values.crds.install }}\n" + crd(`x{{ .Values.a }}{{ .Values.b }}{{ .Values.c }}`) + "{{ end }}",
	}
}

func under(dir string, content files) files {
	moved := files{}
	for name, text := range content {
		moved[dir+"/"+name] = text
	}
	return moved
}

// homes publishes the chart shop in every way: at 1.0.0 it ships olds, and at 1.1.0 news.
type homes struct {
	charts   *server.ChartRepo
	registry *server.Registry
	git      *server.Git
	*strings.Replacer
}

func newHomes(t *testing.T) homes {
	t.Helper()
	h := homes{charts: server.NewChartRepo(t), registry: server.NewRegistry(t), git: server.NewGit(t)}
	words := []string{"CHARTS", h.charts.URL, "REGISTRY", h.registry.Host, "GIT", h.git.URL}
	for _, release := range [][2]string{{"1.0.0", "old"}, {"1.1.0", "new"}} {
		version, age := release[0], release[1]
		content := echoChart(version, age+"s")
		packed := server.Chart(t, "shop", version, content)
		h.charts.Add(packed)
		tree := under("charts/shop", content)
		for name, text := range (files{
			"env/a.yaml": "a: " + age, "env/deep/b.yaml": "b: deep", "word.txt": "word",
			"plain/top.yaml": crd("tops"), "plain/sub/below.yaml": crd("belows"), "plain/skip.yaml": "# +argocd:skip-file-rendering\n" + crd("skips"),
			"kustomized/kustomization.yaml": "resources: [../plain/sub/below.yaml]", "jsonnet/main.jsonnet": "{}", "app/map.yaml": "{apiVersion: v1, kind: ConfigMap}",
			"charts/shop/.argocd-source-patched.yaml": "helm: {parameters: [{name: c, value: patched}]}",
		}) {
			tree[name] = text
		}
		upper := strings.ToUpper(age)
		words = append(words, upper+"_COMMIT", h.git.Commit(tree), upper+"_DIGEST", h.registry.PushChart("charts/shop", version, packed),
			upper+"_SUM", cache.Digest(packed))
		h.git.Tag("v" + version)
	}
	h.Replacer = strings.NewReplacer(words...)
	return h
}

// following returns a source and a loader for it. The manifests stand in for the
// cluster, statuses included, or are what path reads if that is set.
func following(t *testing.T, f config.Follow, manifests ...string) (*Loader, config.Source) {
	t.Helper()
	src := config.Default().NewSource()
	src.Name, src.Follow = "followed", &f
	if f.Path != "" {
		f.Path = folder(t, files{"all.yaml": strings.Join(manifests, "\n---\n")})
		return newLoader(t), src
	}
	cluster := &follow.Folder{Manifests: map[follow.Ref]*follow.Manifest{}}
	documents, err := yamldoc.Parse([]byte(strings.Join(manifests, "\n---\n")))
	must(t, err)
	for _, document := range documents {
		var object unstructured.Unstructured
		must(t, follow.Decode(document, &object))
		ref := follow.Ref{Kind: follow.Kind(object.GetKind()), Namespace: object.GetNamespace(), Name: object.GetName()}
		cluster.Manifests[ref] = &follow.Manifest{Object: object.Object}
	}
	return NewLoader(Options{CacheDir: t.TempDir(), Cluster: cluster}), src
}

func fluxObject(kind, name, spec, status string) string {
	return fmt.Sprintf("{apiVersion: source.toolkit.fluxcd.io/v1, kind: %s, metadata: {name: %s, namespace: ns, generation: 2}, spec: {%s}, status: {%s}}", kind, name, spec, status)
}

func helmRelease(spec string) string {
	return "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: shop, namespace: ns}, spec: {" + spec + "}}"
}

func application(name, spec, sync string) string {
	if !strings.Contains(spec, "destination") {
		spec += ", destination: {server: 'https://kubernetes.default.svc', namespace: there}"
	}
	return fmt.Sprintf("{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: %s, namespace: ns}, spec: {%s}, status: {sync: {%s}}}", name, spec, sync)
}

func coreObject(kind, name, rest string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s, namespace: ns}, %s}", kind, name, rest)
}

var (
	byRelease = config.Follow{HelmRelease: "ns/shop"}
	byApp     = config.Follow{Application: "ns/shop"}
	chartRepo = fluxObject("HelmRepository", "repo", "url: 'CHARTS'", "")
)

func chartAt(version string) string {
	return "chart: shop, version: '" + version + "', sourceRef: {kind: HelmRepository, name: repo}"
}

// releaseAt returns a release of the chart in chartRepo, with more of a spec.
func releaseAt(version, more string) string {
	return helmRelease("chart: {spec: {" + chartAt(version) + "}}, " + more)
}

// followCase wants CRDs and a version, or else an error.
type followCase struct {
	objects []string
	// with is laid over the source's follow.
	with    config.Follow
	crds    string
	version string
	err     string
	is      error
}

func (h homes) run(t *testing.T, base config.Follow, cases map[string]followCase) {
	t.Helper()
	cacheDir := t.TempDir()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := c.with
			if f.Application == "" {
				f.HelmRelease, f.Application = base.HelmRelease, base.Application
			}
			l, src := following(t, f, h.Replace(strings.Join(c.objects, "\n---\n")))
			l = NewLoader(Options{CacheDir: cacheDir, Cluster: l.opts.Cluster})
			if c.err == "" {
				equal(t, "the version", wantCRDs(t, l, src, strings.Fields(c.crds)...).Version, c.version)
				return
			}
			_, err := load(t.Context(), l, src)
			wantError(t, err, c.err, "ns/")
			for _, kind := range []error{ErrUnfollowable, ErrUnresolved, ErrNoCRDs} {
				equal(t, "whether the error is "+kind.Error(), errors.Is(err, kind), errors.Is(c.is, kind))
			}
		})
	}
}

func TestFollowPutsTheSourcesSettingsOnTop(t *testing.T) {
	charts := server.NewChartRepo(t)
	content := echoChart("1.0.0", "olds")
	content["templates/release.yaml"] = crd(`{{ .Release.Name | replace "-" "" }}in{{ .Release.Namespace }}`)
	charts.Add(server.Chart(t, "shop", "1.0.0", content))
	l, src := following(t, byRelease, strings.ReplaceAll(chartRepo, "CHARTS", charts.URL),
		releaseAt("1.0.0", "targetNamespace: there, values: {a: theirs, b: theirs, crds: {install: false}}"))
	wantCRDs(t, l, src, "olds", "thereshopinthere")

	src.ReleaseName, src.ReleaseNamespace = "mine", "here"
	src.ValuesFiles, src.Values = []string{file(t, "values.yaml", "{b: file, c: file}")}, config.Values{"c": "inline", "crds": map[string]any{"install": true}}
	wantCRDs(t, l, src, "mineinhere", "olds", "xtheirsfileinline")

	src.Verify = &config.Verify{HelmKeyring: file(t, "keyring", "not a key")}
	wantFailure(t, l, src, "helmKeyring")
}

func TestFollowedLocatorIsTheChartsOwn(t *testing.T) {
	h := newHomes(t)
	artifact := func(revision string) string {
		return "observedGeneration: 2, artifact: {url: 'CHARTS/shop-1.0.0.tgz', digest: 'OLD_SUM', revision: '" + revision + "'}"
	}
	const inGit = "chart: charts/shop, sourceRef: {kind: GitRepository, name: repo}"
	built := fluxObject("HelmChart", "ns-shop", chartAt("1.0.0"), artifact("1.0.0"))
	for name, c := range map[string]struct {
		direct  config.Source
		objects []string
	}{
		"a chart repository": {config.Source{Helm: &config.Helm{URL: h.charts.URL, Chart: "shop"}}, []string{chartRepo, releaseAt("1.0.0", ""), built}},
		"a registry of charts": {config.Source{OCI: &config.OCI{URL: h.registry.URL("charts/shop")}},
			[]string{fluxObject("HelmRepository", "repo", "type: oci, url: 'oci://REGISTRY/charts'", ""), releaseAt("1.0.0", ""), built}},
		"an OCIRepository": {config.Source{OCI: &config.OCI{URL: h.registry.URL("charts/shop")}}, []string{
			fluxObject("OCIRepository", "repo", "url: 'oci://REGISTRY/charts/shop'", artifact("1.0.0@OLD_DIGEST")), helmRelease("chartRef: {kind: OCIRepository, name: repo}")}},
		"Git": {config.Source{Git: &config.Git{URL: h.git.URL}}, []string{
			fluxObject("GitRepository", "repo", "url: 'GIT', ref: {tag: v1.0.0}", ""), helmRelease("chart: {spec: {" + inGit + "}}"), fluxObject("HelmChart", "ns-shop", inGit, artifact("1.0.0"))}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, fromFlux := range []bool{false, true} {
				l, src := following(t, config.Follow{HelmRelease: "ns/shop", Artifact: fromFlux}, h.Replace(strings.Join(c.objects, "\n---\n")))
				equal(t, fmt.Sprintf("the locator with artifact %t", fromFlux), resolve(t, l, src).Locator, resolve(t, l, c.direct).Locator)
			}
		})
	}
}

func TestNeighbourWrites(t *testing.T) {
	h := newHomes(t)
	const (
		skip     = "install: {crds: Skip}, upgrade: {crds: Skip}, "
		off      = "{crds: {install: false}}"
		toggle   = "set crds.install to false in its values, and to true in this source's values"
		chartApp = "source: {repoURL: 'CHARTS', chart: shop, targetRevision: 1.0.0, helm: {%s}}"
	)
	cacheDir, inputs := t.TempDir(), map[string]string{}
	for name, c := range map[string]struct {
		object string
		want   map[string]string
	}{
		"Flux writes both kinds by default":     {releaseAt("1.0.0", ""), map[string]string{"olds": "install.crds and upgrade.crds to Skip", "xabc": toggle}},
		"Skip on install alone is not enough":   {releaseAt("1.0.0", "install: {crds: Skip}, values: "+off), map[string]string{"olds": "Skip"}},
		"Skip does not stop templates":          {releaseAt("1.0.0", skip), map[string]string{"xabc": toggle}},
		"Flux writes none once both are off":    {releaseAt("1.0.0", skip+"values: "+off), nil},
		"Argo CD writes crds/ without skipCrds": {application("shop", fmt.Sprintf(chartApp, "valuesObject: "+off), ""), map[string]string{"olds": "helm.skipCrds: true"}},
		"Argo CD writes none once both are off": {application("shop", fmt.Sprintf(chartApp, "skipCrds: true, valuesObject: "+off), ""), nil},
		"skipCrds does not stop manifests": {application("shop", "source: {repoURL: 'GIT', path: plain, targetRevision: v1.0.0, helm: {skipCrds: true}}", ""),
			map[string]string{"tops": "take the CRD out"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := byRelease
			if strings.Contains(c.object, "Application") {
				f = byApp
			}
			l, src := following(t, f, h.Replace(chartRepo), h.Replace(c.object))
			l = NewLoader(Options{CacheDir: cacheDir, Cluster: l.opts.Cluster})
			src.Values = config.Values{"crds": map[string]any{"install": true}}
			rev := resolve(t, l, src)
			if other := inputs[rev.Inputs]; other != "" {
				t.Errorf("the inputs are those of %q, so a skipped render would keep its notes", other)
			}
			inputs[rev.Inputs] = name
			bundle, err := l.Render(t.Context(), rev, "")
			must(t, err)
			for _, crd := range bundle.CRDs {
				if want := c.want[crd.Names.Plural]; (want == "") != (crd.NeighbourWrites == "") || !strings.Contains(crd.NeighbourWrites, want) {
					t.Errorf("%s: want %q, got %q", crd.Name, want, crd.NeighbourWrites)
				}
			}
		})
	}
}

func TestFollowedSecretValuesStayHidden(t *testing.T) {
	for _, private := range []string{"correct-horse", "zq!", "90817263"} {
		t.Run(private, func(t *testing.T) { wantHidden(t, private) })
	}
}

func wantHidden(t *testing.T, private string) {
	t.Helper()
	charts := server.NewChartRepo(t)
	content := echoChart("1.0.0", "olds")
	content["templates/fail.yaml"] = "{{ if .Values.fail }}{{ fail (toJson .Values.password) }}{{ end }}\n" + crd("others")
	content["charts/sub/Chart.yaml"] = "{apiVersion: v2, name: sub, version: 1.0.0}"
	charts.Add(server.Chart(t, "shop", "1.0.0", content))
	for name, c := range map[string]struct{ from, text, err string }{
		"after a success":            {"", "password: " + private, ""},
		"when a template quotes one": {"", "{fail: true, password: " + private + "}", "shop/templates/fail.yaml:1"},
		"when one is a key":          {"", "{fail: true, password: {" + private + ": x}}", "shop/templates/fail.yaml:1"},
		"when Helm quotes one":       {"", "sub: '" + private + "'", "from a Secret"},
		"when they do not parse":     {"", "password: *" + private, "Secret ns/values"},
		"when --set refuses one":     {"targetPath: password", "a," + private, "Secret ns/values"},
	} {
		t.Run(name, func(t *testing.T) {
			l, src := following(t, byRelease, strings.ReplaceAll(chartRepo, "CHARTS", charts.URL),
				coreObject("Secret", "values", fmt.Sprintf("stringData: {values.yaml: %q}", c.text)),
				releaseAt("1.0.0", "valuesFrom: [{kind: Secret, name: values, "+c.from+"}]"))
			var seen string
			if c.err == "" {
				seen = fmt.Sprintf("%+v %+v", resolve(t, l, src), wantCRDs(t, l, src, "olds", "others", "xabc"))
			} else {
				seen = wantFailure(t, l, src, c.err)
			}
			must(t, filepath.WalkDir(l.opts.CacheDir, func(path string, _ fs.DirEntry, err error) error {
				data, _ := os.ReadFile(path) // A folder has none.
				seen += string(data)
				return err
			}))
			if strings.Contains(seen, private) {
				t.Error("the value is in the result, the error or the cache")
			}
		})
	}
}

func TestValuesFromAConfigMapKeepHelmsMessage(t *testing.T) {
	charts := server.NewChartRepo(t)
	charts.Add(server.Chart(t, "shop", "1.0.0", files{"templates/a.yaml": `{{ fail "set a size" }}` + crd("others")}))
	l, src := following(t, byRelease, strings.ReplaceAll(chartRepo, "CHARTS", charts.URL), coreObject("ConfigMap", "values", "data: {values.yaml: 'a: b'}"),
		releaseAt("1.0.0", "valuesFrom: [{kind: ConfigMap, name: values}, {kind: Secret, name: none, optional: true}]"))
	wantFailure(t, l, src, "set a size")
}
