package source

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"testing"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

func inRepository(repo *server.ChartRepo, version string) config.Source {
	return config.Source{Helm: &config.Helm{URL: repo.URL, Chart: "shop", Version: version}}
}

func TestChartRepository(t *testing.T) {
	repo, l := server.NewChartRepo(t), newLoader(t)
	repo.Add(chart(t, "1.9.0", "apples"))
	repo.Add(chart(t, "1.10.0", "pears"))
	var conditional int
	repo.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("If-None-Match") != "" {
			conditional++
		}
		next.ServeHTTP(w, r)
	})
	src := inRepository(repo, "1.x")
	equal(t, "locator", resolve(t, l, src).Locator, "helm:"+repo.URL+"/shop")
	equal(t, "downloads after resolving", repo.Count(".tgz"), 0)
	equal(t, "version", wantCRDs(t, l, src, "pears").Version, "1.10.0")
	wantCRDs(t, l, src, "pears")
	equal(t, "downloads", repo.Count(".tgz"), 1)
	equal(t, "conditional requests", conditional, 2)

	repo.Add(chart(t, "1.11.0", "plums"))
	wantCRDs(t, l, src, "plums")
	wantCRDs(t, l, inRepository(repo, "v1.9.0"), "apples")
	wantCRDs(t, l, config.Source{Helm: &config.Helm{URL: repo.URL + "/index.yaml", Chart: "shop"}}, "plums")
	wantFailure(t, l, inRepository(repo, "1.9.1"), `highest is "1.11.0"`, `did you mean "1.9.0"?`)
	wantFailure(t, l, config.Source{Helm: &config.Helm{URL: repo.URL, Chart: "shpo"}}, `did you mean "shop"?`)

	repo.Down()
	wantFailure(t, l, src, repo.URL+"/index.yaml answered 503")
	repo.Up()
	wantCRDs(t, l, src, "plums")
}

func TestUntidyIndex(t *testing.T) {
	repo, mirror, registry := server.NewChartRepo(t), server.NewChartRepo(t), server.NewRegistry(t)
	demandLogin(repo.Server)
	forbidLogin(t, mirror.Server)
	forbidLogin(t, registry.Server)
	repo.Put("stable/files/1.tgz", chart(t, "1.0.0", "relative"))
	repo.Put("2.tgz", chart(t, "2.0.0", "rooted"))
	registry.PushChart("shop", "4.0.0", chart(t, "4.0.0", "registered"))
	repo.Put("stable/index.yaml", fmt.Appendf(nil, `apiVersion: v1
entries:
  shop:
  - {version: 1.0.0, urls: [files/1.tgz]}
  - {version: 2.0.0, urls: [/2.tgz], digest: not-a-digest}
  - {version: 3.0.0, urls: [%q]}
  - {version: 4.0.0, urls: [%q]}
  - {version: 0.1.0, urls: [/2.tgz], digest: %x}
  - {version: 5.0.0, urls: []}
  - {version: 6.0.0, urls: {not: a list}}
  - {version: nightly, urls: [gone.tgz]}
  - null
  - text
`, mirror.Put("3.tgz", chart(t, "3.0.0", "mirrored")), registry.URL("shop:4.0.0"), sha256.Sum256(nil)))

	l, auth := newLoader(t), authDir(t, basicLogin)
	at := func(version string) config.Source {
		return config.Source{Helm: &config.Helm{URL: repo.URL + "/stable/", Chart: "shop", Version: version}, Auth: auth}
	}
	for version, plural := range map[string]string{"1": "relative", "2": "rooted", "3": "mirrored", "4": "registered", "": "registered"} {
		wantCRDs(t, l, at(version), plural)
	}
	wantFailure(t, l, at("0.1.0"), "as its index says")
}

// Packaging turns subcharts from archives into folders, which the parent's patterns would match.
func TestHelmignoreAppliesOnlyToAChartThatIsNotPackaged(t *testing.T) {
	content := files{
		"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", ".helmignore": "extra/", "crds/crd.yaml": crd("apples"),
		"charts/sub/Chart.yaml": "{apiVersion: v2, name: sub, version: 1.0.0}", "charts/sub/crds/extra/crd.yaml": crd("pears"),
	}
	packed := server.Chart(t, "shop", "1.0.0", content)
	charts, registry, repo := server.NewChartRepo(t), server.NewRegistry(t), server.NewGit(t)
	charts.Add(packed)
	registry.PushChart("charts/shop", "1.0.0", packed)
	repo.Commit(files{"shop.tgz": string(packed)})
	l := newLoader(t)
	for _, src := range []config.Source{
		inRepository(charts, ""), inRegistry(registry, ""), onDisk(file(t, "shop.tgz", string(packed))), {Git: &config.Git{URL: repo.URL, Path: "shop.tgz"}},
	} {
		wantCRDs(t, l, src, "apples", "pears")
	}
	wantCRDs(t, l, onDisk(folder(t, content)), "apples")
	wantCRDs(t, l, onDisk(folder(t, under("only", content))), "apples")
}
