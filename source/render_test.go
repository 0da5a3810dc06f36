package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

// templated returns a chart whose CRD is named by a template.
func templated(t *testing.T, plural string) string {
	t.Helper()
	return folder(t, files{"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", "templates/crd.yaml": "{{ $p := " + plural + " }}\n" + crd(`{{ $p }}`)})
}

func TestValues(t *testing.T) {
	l, src := newLoader(t), onDisk(templated(t, "print .Values.a.x .Values.a.y .Values.a.z .Release.Name .Release.Namespace"))
	src.Name, src.ReleaseNamespace = "name", "space"
	src.ValuesFiles = []string{file(t, "1.yaml", "a: {x: one, 'y': one, z: one}"), file(t, "2.yaml", "\ufeffa:\r\n  'y': two\r\n  z: two\r\n")}
	src.Values = config.Values{"a": map[string]any{"z": "inline"}}
	wantCRDs(t, l, src, "onetwoinlinenamespace")

	src.ValuesFiles = []string{file(t, "bad.yaml", "a: [")}
	wantFailure(t, l, src, "bad.yaml")
}

func TestInputs(t *testing.T) {
	l, dir, values := newLoader(t), folder(t, files{"a/crd.yaml": crd("apples")}), file(t, "values.yaml", "a: 1")
	inputs := func(change func(*config.Source)) string {
		src := onDisk(dir)
		src.ValuesFiles = []string{values}
		change(&src)
		return resolve(t, l, src).Inputs
	}
	base := inputs(func(*config.Source) {})
	equal(t, "inputs after settings that decide no render", inputs(func(s *config.Source) { s.Wave, s.Adopt, s.Prune = 1, config.Adopt{"*"}, true }), base)
	for name, change := range map[string]func(*config.Source){
		"path":             func(s *config.Source) { s.Local.Inner = "a" },
		"values":           func(s *config.Source) { s.Values = config.Values{"b": 1} },
		"a values file":    func(s *config.Source) { s.ValuesFiles[0] = file(t, "values.yaml", "a: 2") },
		"releaseName":      func(s *config.Source) { s.ReleaseName = "other" },
		"releaseNamespace": func(s *config.Source) { s.ReleaseNamespace = "other" },
		"include":          func(s *config.Source) { s.Include = []string{"a*"} },
		"exclude":          func(s *config.Source) { s.Exclude = []string{"a*"} },
		"patches":          func(s *config.Source) { s.Patches = []config.Patch{{Patch: "[]"}} },
		"remoteBases":      func(s *config.Source) { s.RemoteBases = []string{"https://example.com/"} },
	} {
		if inputs(change) == base {
			t.Errorf("%s does not change the inputs", name)
		}
	}
}

func TestRenderIsCached(t *testing.T) {
	dir, src := t.TempDir(), onDisk(templated(t, "randAlpha 16 | lower"))
	name := func(toolVersion, kubeVersion string) string {
		l := NewLoader(Options{CacheDir: dir, ToolVersion: toolVersion})
		bundle, err := l.Render(t.Context(), resolve(t, l, src), kubeVersion)
		must(t, err)
		return bundle.CRDs[0].Name
	}
	first := name("1", "v1.34.0")
	equal(t, "a second render", name("1", "v1.34.0"), first)
	if name("2", "v1.34.0") == first || name("1", "v1.35.0") == first {
		t.Error("a render for another version was reused")
	}
}

func TestNoCRDsIsCached(t *testing.T) {
	l, dir := newLoader(t), folder(t, files{"README": ""})
	rev := resolve(t, l, onDisk(dir))
	_, first := l.Render(t.Context(), rev, "")
	must(t, os.RemoveAll(dir))
	_, second := l.Render(t.Context(), rev, "")
	if !errors.Is(first, ErrNoCRDs) || !errors.Is(second, ErrNoCRDs) || first.Error() != second.Error() {
		t.Errorf("got %v and then %v; want ErrNoCRDs twice", first, second)
	}
}

func TestDamagedCacheIsRestored(t *testing.T) {
	for name, s := range everyTransport(t) {
		for _, damaged := range []string{"blobs", "*"} {
			t.Run(name+" "+damaged, func(t *testing.T) {
				l := newLoader(t)
				digest := wantCRDs(t, l, s.src, "apples").CRDs[0].Digest
				entries, err := filepath.Glob(filepath.Join(l.opts.CacheDir, damaged, "*"))
				must(t, err)
				damage := func() {
					for _, entry := range entries {
						data, _ := os.ReadFile(entry)
						must(t, os.WriteFile(entry, append([]byte("x"), data...), 0o600))
					}
				}
				damage()
				_, err = l.Open(digest)
				equal(t, "Open reports it missing", errors.Is(err, fs.ErrNotExist), true)
				equal(t, "Has", l.Has(digest), false)
				damage()

				wantCRDs(t, l, s.src, "apples")
				data, err := l.Open(digest)
				must(t, err)
				equal(t, "restored", strings.Contains(string(data), "apples.example.com"), true)
			})
		}
	}
}

func TestLoadersShareACache(t *testing.T) {
	dir, servers := t.TempDir(), everyTransport(t)
	var group errgroup.Group
	for _, s := range servers {
		for range 3 {
			group.Go(func() error {
				l := NewLoader(Options{CacheDir: dir})
				bundle, err := load(t.Context(), l, s.src)
				if err == nil {
					_, err = l.Open(bundle.CRDs[0].Digest)
				}
				return err
			})
		}
	}
	must(t, group.Wait())
	equal(t, "packs", servers["git"].Count(packRequests), 1)
	left, err := os.ReadDir(filepath.Join(dir, "tmp"))
	must(t, err)
	equal(t, "scratch files left", len(left), 0)
}

func TestUnwritableCache(t *testing.T) {
	l := NewLoader(Options{CacheDir: filepath.Join(file(t, "not-a-folder", ""), "cache")})
	for _, s := range everyTransport(t) {
		wantFailure(t, l, s.src, "cannot write to the cache folder", "--cache-dir")
	}
	wantError(t, l.Keep("owner", []string{"sha256:0"}), "--cache-dir")
}

func TestDependenciesAreFetched(t *testing.T) {
	charts, registry, repo := server.NewChartRepo(t), server.NewRegistry(t), server.NewGit(t)
	charts.Add(chart(t, "1.0.0", "locked"))
	charts.Add(chart(t, "1.1.0", "newest"))
	registry.PushChart("charts/store", "2.0.0", server.Chart(t, "store", "2.0.0", files{"crds/crd.yaml": crd("registered")}))
	demandLogin(repo.Server)
	demandLogin(registry.Server)
	forbidLogin(t, charts.Server)
	dependencies := func(shop string) string {
		return fmt.Sprintf("dependencies: [{name: shop, version: %s, repository: %q}, {name: store, version: 2.0.0, repository: %q}]\n", shop, charts.URL, registry.URL("charts"))
	}
	tree := files{"app/Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n" + dependencies("1.x")}
	l, src := newLoader(t), config.Source{Git: &config.Git{URL: repo.URL, Path: "app"}, Auth: authDir(t, basicLogin)}

	repo.Commit(tree)
	wantFailure(t, l, src, registry.URL("charts/store"), "has no login for that host")
	server.WriteFiles(t, src.Auth.Dir, files{".dockerconfigjson": dockerConfig(registry.Host, encodedLogin)})
	wantCRDs(t, l, src, "newest", "registered")

	tree["app/Chart.lock"] = dependencies("1.0.0")
	repo.Commit(tree)
	wantCRDs(t, l, src, "locked", "registered")
}

func TestKustomizationFetches(t *testing.T) {
	charts, repo := server.NewChartRepo(t), server.NewGit(t)
	charts.Add(chart(t, "1.0.0", "charted"))
	repo.Commit(files{"base/kustomization.yaml": "resources: [crd.yaml]", "base/crd.yaml": crd("based")})
	repo.Tag("v1")
	src := onDisk(folder(t, files{"kustomization.yaml": fmt.Sprintf(
		"resources: [%q, %q]\nhelmCharts: [{name: shop, repo: %q, version: 1.0.0, includeCRDs: true}]",
		repo.URL+"//base?ref=v1", charts.Put("crd.yaml", []byte(crd("filed"))), charts.URL)}))
	wantFailure(t, newLoader(t), src, "remoteBases")
	equal(t, "requests to a base that is not allowed", repo.Count(""), 0)
	src.RemoteBases = []string{repo.URL, charts.URL}
	wantCRDs(t, newLoader(t), src, "based", "charted", "filed")
}

// A Go program leaves out what a config file gets by default: the timeout, the interval and the release's namespace.
func TestASourceLiteralRendersAsItsConfigDoes(t *testing.T) {
	chartDir, charts := templated(t, `print "in" .Release.Namespace`), server.NewChartRepo(t)
	charts.Add(chart(t, "1.0.0", "apples"))
	releases := file(t, "releases.yaml", strings.ReplaceAll(chartRepo, "CHARTS", charts.URL)+"\n---\n"+releaseAt("1.0.0", ""))
	literals := map[string]config.Source{
		"local":  onDisk(chartDir),
		"follow": {Follow: &config.Follow{HelmRelease: "ns/shop", Path: releases}},
		"glob":   {Follow: &config.Follow{HelmRelease: "*/*", Path: releases}},
	}
	for name, s := range everyTransport(t) {
		literals[name] = s.src
	}
	for name, literal := range literals {
		t.Run(name, func(t *testing.T) {
			literal.Name = "shop"
			configured := config.Default().NewSource()
			configured.Name, configured.Follow, configured.Local = literal.Name, literal.Follow, literal.Local
			configured.Git, configured.OCI, configured.Helm, configured.HTTP = literal.Git, literal.OCI, literal.Helm, literal.HTTP
			render := func(src config.Source) (string, *Bundle) {
				l := NewLoader(Options{CacheDir: t.TempDir()})
				member := l.Expand(t.Context(), []config.Source{src})[0]
				must(t, member.Err)
				rev := resolve(t, l, member.Source)
				bundle, err := l.Render(t.Context(), rev, "")
				must(t, err)
				return rev.Inputs, bundle
			}
			gotInputs, got := render(literal)
			wantInputs, want := render(configured)
			equal(t, "the bundle", got, want)
			equal(t, "the inputs", gotInputs, wantInputs)
		})
	}
}
