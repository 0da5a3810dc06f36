package source

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

func onDisk(path ...string) config.Source {
	return config.Source{Local: &config.Local{Path: filepath.Join(path...)}}
}

func TestLocal(t *testing.T) {
	l := newLoader(t)
	dir := folder(t, files{
		"one/apples.txt": crd("apples"), "one/pears.yaml": crd("pears"),
		"shop-1.0.0.tgz": string(chart(t, "1.0.0", "apples")), "shop-2.0.0.tgz": string(chart(t, "2.0.0", "apples")),
		"chart/Chart.yaml": "{apiVersion: v2, name: shop, version: 3.0.0}", "chart/crds/crd.yaml": crd("plums"),
		"tree.zip": string(zipped(t, files{"a/crd.yaml": crd("apples"), "b/crd.yaml": crd("pears")})),
	})
	wantCRDs(t, l, onDisk(dir, "one", "apples.txt"), "apples")
	wantCRDs(t, l, onDisk(dir, "one"), "pears")
	wantCRDs(t, l, config.Source{Local: &config.Local{Path: filepath.Join(dir, "tree.zip"), Inner: "b"}}, "pears")
	equal(t, "version", wantCRDs(t, l, config.Source{Local: &config.Local{Path: dir, Inner: "chart"}}, "plums").Version, "3.0.0")
	equal(t, "version", wantCRDs(t, l, onDisk(dir, "shop-1.0.0.tgz"), "apples").Version, "1.0.0")
	equal(t, "locator", resolve(t, l, onDisk(dir, "shop-1.0.0.tgz")).Locator, resolve(t, l, onDisk(dir, "shop-2.0.0.tgz")).Locator)
	if resolve(t, l, onDisk(dir, "shop-1.0.0.tgz")).Locator == resolve(t, l, onDisk(dir, "chart")).Locator {
		t.Error("a chart of the same name in another place has the same locator")
	}
	wantFailure(t, l, onDisk(dir, "chrat", "crds"), "did you mean "+filepath.Join(dir, "chart"))
	wantFailure(t, l, config.Source{Local: &config.Local{Path: dir, Inner: "chrat"}}, `did you mean "chart"?`)

	for path, want := range map[string]string{"chart": "shop", "shop-1.0.0.tgz": "shop", "one": "", "one/pears.yaml": "", "tree.zip": "", "gone": ""} {
		equal(t, "ChartName of "+path, ChartName(filepath.Join(dir, path)), want)
	}
}

func TestLocalSiblings(t *testing.T) {
	tree := files{
		"overlay/kustomization.yaml": "resources: [../base]", "base/kustomization.yaml": "resources: [../shared/crd.yaml]",
		"app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: lib, version: 1.0.0, repository: 'file://../lib'}]}",
		"lib/Chart.yaml": "{apiVersion: v2, name: lib, version: 1.0.0}", "lib/crds": server.Link("../shared"),
		"linked/crd.yaml": server.Link("../shared/crd.yaml"),
		"shared/crd.yaml": crd("apples"), "unrelated/notes.txt": "",
	}
	for _, start := range []string{"overlay", "app", "linked"} {
		t.Run(start, func(t *testing.T) {
			l, dir := newLoader(t), folder(t, tree)
			src := onDisk(dir, start)
			wantFailure(t, l, src)
			wantCRDs(t, l, config.Source{Local: &config.Local{Path: dir, Inner: start}}, "apples")

			server.WriteFiles(t, dir, files{".git/HEAD": ""})
			wantCRDs(t, l, src, "apples")
			before := resolve(t, l, src).ID
			server.WriteFiles(t, dir, files{"unrelated/notes.txt": "changed", ".git/HEAD": "changed"})
			equal(t, "ID after unrelated changes", resolve(t, l, src).ID, before)
			server.WriteFiles(t, dir, files{"shared/crd.yaml": crd("pears")})
			wantCRDs(t, l, src, "pears")
		})
	}
}

func TestLocalLinks(t *testing.T) {
	l, dir := newLoader(t), folder(t, files{"data/crd.txt": crd("apples")})
	server.WriteFiles(t, dir, files{"absolute.yaml": server.Link(filepath.Join(dir, "data", "crd.txt"))})
	wantCRDs(t, l, onDisk(dir), "apples")
	server.WriteFiles(t, dir, files{"outside.yaml": server.Link(file(t, "crd.yaml", crd("pears")))})
	wantFailure(t, l, onDisk(dir), "outside.yaml")

	// Loops end.
	resolve(t, l, onDisk(folder(t, files{"a": server.Link("b"), "b": server.Link("a"), "c/up": server.Link("..")})))
}

func TestLocalFolderThatHoldsTheCache(t *testing.T) {
	dir := folder(t, files{"crd.yaml": crd("apples")})
	l := NewLoader(Options{CacheDir: filepath.Join(dir, "cache")})
	before := resolve(t, l, onDisk(dir)).ID
	wantCRDs(t, l, onDisk(dir), "apples")
	equal(t, "ID", resolve(t, l, onDisk(dir)).ID, before)
}

func TestLocalRendersOnlyWhatWasHashed(t *testing.T) {
	for _, path := range []string{".", "crd.yaml"} {
		l, dir := newLoader(t), folder(t, files{"crd.yaml": crd("apples")})
		rev := resolve(t, l, onDisk(dir, path))
		server.WriteFiles(t, dir, files{"crd.yaml": crd("pears")})
		_, err := l.Render(t.Context(), rev, "")
		wantError(t, err, "changed while it was being read")
	}
}

func TestLocalSwappedLink(t *testing.T) {
	for name, tt := range map[string]struct{ link, path string }{
		"git-sync":          {"current", "current"},
		"a ConfigMap mount": {"..data", "."},
	} {
		t.Run(name, func(t *testing.T) {
			l, dir := newLoader(t), folder(t, files{"a.yaml": server.Link("..data/a.yaml"), "b.yaml": server.Link("..data/b.yaml")})
			publish := func(n int) error {
				version, plural := fmt.Sprintf("..%d", n), []string{"even", "odd"}[n%2]
				server.WriteFiles(t, dir, files{version + "/a.yaml": crd("a" + plural), version + "/b.yaml": crd("b" + plural), "next": server.Link(version)})
				return os.Rename(filepath.Join(dir, "next"), filepath.Join(dir, tt.link))
			}
			src := onDisk(dir, tt.path)
			must(t, publish(0))
			even := resolve(t, l, src)
			must(t, publish(1))
			bundle, err := l.Render(t.Context(), even, "")
			must(t, err)
			equal(t, "CRDs", []string{bundle.CRDs[0].Names.Plural, bundle.CRDs[1].Names.Plural}, []string{"aeven", "beven"})
			wantCRDs(t, l, src, "aodd", "bodd")
			odd := resolve(t, l, src)

			done := make(chan error, 1)
			go func() {
				var err error
				for n := 2; n < 200 && err == nil; n++ {
					err = errors.Join(publish(n), os.RemoveAll(filepath.Join(dir, fmt.Sprintf("..%d", n-1))))
				}
				done <- err
			}()
			for len(done) == 0 {
				if rev, err := l.Resolve(t.Context(), src); err == nil && rev.ID != even.ID && rev.ID != odd.ID {
					t.Errorf("%s is a mix of two revisions", rev.ID)
				}
			}
			must(t, <-done)
		})
	}
}
