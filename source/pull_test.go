package source

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/cache"
	"github.com/crdsync/crdsync/test/server"
)

// isPoll is true of the requests that only ask whether there is a new revision.
func isPoll(request string) bool {
	return request == "GET /v2/" || strings.HasPrefix(request, "HEAD ") ||
		slices.ContainsFunc([]string{"/tags/list", "/index.yaml", "/info/refs"}, func(end string) bool { return strings.HasSuffix(request, end) })
}

// wantOnePull runs three times on one cache, each time with a new loader as the CLI does.
func wantOnePull(t *testing.T, host *server.Server, src config.Source, failure string) {
	t.Helper()
	opts := Options{CacheDir: t.TempDir()}
	wantFailure(t, NewLoader(opts), src, failure)
	host.ResetRequests()
	wantFailure(t, NewLoader(opts), src, failure)
	wantFailure(t, NewLoader(opts), src, failure)
	if pulls := slices.DeleteFunc(host.Requests(), isPoll); len(pulls) > 0 {
		t.Errorf("later runs pulled again: %q", pulls)
	}
}

func TestAChartThatFailsToRenderIsPulledOnce(t *testing.T) {
	const failure = "on purpose"
	content := files{"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", "templates/crd.yaml": `{{ fail "` + failure + `" }}` + "\n" + crd("apples")}
	packed := server.Chart(t, "shop", "1.0.0", content)
	repo, registry, charts, index := server.NewGit(t), server.NewRegistry(t), server.NewChartRepo(t), server.NewChartRepo(t)
	repo.Commit(content)
	digest := registry.PushChart("charts/shop", "1.0.0", packed)
	registry.PushFlux("flux", "1.0.0", content)
	charts.Add(packed)
	index.Put("index.yaml", []byte("entries: {shop: [{version: 1.0.0, urls: ['"+registry.URL("charts/shop:1.0.0")+"']}]}"))
	dependingOn := func(repository string) config.Source {
		return onDisk(folder(t, files{"Chart.yaml": fmt.Sprintf("{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: shop, version: 1.x, repository: %q}]}", repository)}))
	}
	for name, s := range map[string]served{
		"from Git":                           {repo.Server, config.Source{Git: &config.Git{URL: repo.URL}}},
		"from a registry, by tag":            {registry.Server, inRegistry(registry, "1.0.0")},
		"from a registry, by range":          {registry.Server, inRegistry(registry, "1.x")},
		"from a registry, by digest":         {registry.Server, config.Source{OCI: &config.OCI{URL: registry.URL("charts/shop"), Digest: digest}}},
		"from a Flux artifact":               {registry.Server, config.Source{OCI: &config.OCI{URL: registry.URL("flux")}}},
		"from a registry that an index uses": {registry.Server, inRepository(index, "")},
		"from a chart repository":            {charts.Server, inRepository(charts, "")},
		"from a URL":                         {charts.Server, config.Source{HTTP: &config.HTTP{URL: charts.Put("shop.tgz", packed), SHA256: cache.Digest(packed)}}},
		"as a dependency in a registry":      {registry.Server, dependingOn(registry.URL("charts"))},
		"as a dependency in a repository":    {charts.Server, dependingOn(charts.URL)},
	} {
		t.Run(name, func(t *testing.T) { wantOnePull(t, s.Server, s.src, failure) })
	}
}

func TestAFailedRenderIsNotRemembered(t *testing.T) {
	l, charts := newLoader(t), server.NewChartRepo(t)
	src := onDisk(folder(t, files{"Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: shop, version: 1.x, repository: '" + charts.URL + "'}]}"}))
	charts.Add(server.Chart(t, "shop", "1.0.0", files{"crds/crd.yaml": crd("apples") + "}"}))
	wantFailure(t, l, src, "crd.yaml")
	charts.Add(chart(t, "1.0.1", "apples"))
	wantCRDs(t, l, src, "apples")
}
