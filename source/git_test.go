package source

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

const packRequests = "POST "

func TestGitRefs(t *testing.T) {
	repo := server.NewGit(t)
	first := repo.Commit(files{"crd.yaml": crd("first")})
	repo.Tag("v1.2.0")
	repo.Run("tag", "light")
	second := repo.Commit(files{"crd.yaml": crd("second")})
	repo.Tag("v1.10.0")
	repo.Tag("shop/v3.0.0")
	repo.Run("branch", "release")
	untagged := repo.Commit(files{"crd.yaml": crd("untagged")})
	head := repo.Commit(files{"crd.yaml": crd("head")})
	repo.Tag("v2.0.0-rc.1")
	repo.Tag("v2.0.0_rc1")
	repo.Tag("build-1.0_a")

	for name, tt := range map[string]struct {
		locator                 config.Git
		version, commit, plural string
	}{
		"the default is HEAD":                  {config.Git{}, "", head, "head"},
		"a branch":                             {config.Git{Ref: "release"}, "", second, "second"},
		"an annotated tag gives its commit":    {config.Git{Ref: "v1.2.0"}, "v1.2.0", first, "first"},
		"a lightweight tag":                    {config.Git{Ref: "light"}, "light", first, "first"},
		"a full ref":                           {config.Git{Ref: "refs/heads/release"}, "", second, "second"},
		"a commit that no ref names":           {config.Git{Ref: untagged}, "", untagged, "untagged"},
		"a short commit":                       {config.Git{Ref: strings.ToUpper(untagged[:8])}, "", untagged[:8], "untagged"},
		"a short commit at a tip":              {config.Git{Ref: first[:8]}, "", first[:8], "first"},
		"an exact version without its v":       {config.Git{Version: "1.2.0"}, "v1.2.0", first, "first"},
		"a range skips pre-releases":           {config.Git{Version: ">=1"}, "v1.10.0", second, "second"},
		"an underscore needs an exact version": {config.Git{Version: "2.0.0_rc1"}, "v2.0.0_rc1", head, "head"},
		"a range after a prefix":               {config.Git{Version: "*", TagPrefix: "shop/"}, "v3.0.0", second, "second"},
		"a tag loses its prefix as a version":  {config.Git{Ref: "shop/v3.0.0", TagPrefix: "shop/"}, "v3.0.0", second, "second"},
	} {
		t.Run(name, func(t *testing.T) {
			tt.locator.URL = repo.URL
			l, src := newLoader(t), config.Source{Git: &tt.locator}
			rev := resolve(t, l, src)
			equal(t, "ID", rev.ID, strings.TrimPrefix(tt.version+"@sha1:"+tt.commit, "@"))
			equal(t, "locator", rev.Locator, "git:"+repo.BaseURL()+"/repo")
			equal(t, "version", wantCRDs(t, l, src, tt.plural).Version, tt.version)
		})
	}

	for name, tt := range map[string]struct {
		locator config.Git
		want    string
	}{
		"a mistyped branch":   {config.Git{Ref: "relaese"}, `did you mean "release"?`},
		"a missing version":   {config.Git{Version: "1.2.1"}, `did you mean "v1.2.0"?`},
		"a mistyped prefix":   {config.Git{Version: "3.0.0", TagPrefix: "shop-"}, `the nearest is "shop/v3.0.0"`},
		"a range with only _": {config.Git{Version: "1.x", TagPrefix: "build-"}, "name one exactly"},
		"a mistyped path":     {config.Git{Path: "crds.yaml"}, `did you mean "crd.yaml"?`},
		"an unknown commit":   {config.Git{Ref: strings.Repeat("a", 40)}, "no branch or tag leads to that commit"},
		"another repository":  {config.Git{URL: "-missing"}, "404"},
	} {
		t.Run(name, func(t *testing.T) {
			tt.locator.URL = repo.URL + tt.locator.URL
			wantFailure(t, newLoader(t), config.Source{Git: &tt.locator}, tt.want)
		})
	}

	t.Run("a pinned commit is fetched, with the tag that leads to it", func(t *testing.T) {
		for commit, want := range map[string]string{first: "v1.2.0@sha1:" + first, untagged: "sha1:" + untagged} {
			rev, err := newLoader(t).resolve(t.Context(), target{locator: locator{git: &config.Git{URL: repo.URL, Version: "1.x"}, pin: commit}})
			must(t, err)
			equal(t, "ID", rev.ID, want)
		}
	})
}

func TestGitWithoutCommits(t *testing.T) {
	wantFailure(t, newLoader(t), config.Source{Git: &config.Git{URL: server.NewGit(t).URL}}, "it has no commits")
}

func TestGitServedAsStaticFiles(t *testing.T) {
	for _, hash := range []string{"0010", "ffe0"} {
		static := server.NewChartRepo(t)
		static.Put("info/refs", []byte(strings.Repeat(hash, 10)+"\trefs/heads/main\n"))
		wantFailure(t, newLoader(t), config.Source{Git: &config.Git{URL: static.URL}}, "smart protocol")
	}
}

func TestGitSeesRewrittenHistory(t *testing.T) {
	repo, l := server.NewGit(t), newLoader(t)
	branch, tag := config.Source{Git: &config.Git{URL: repo.URL, Ref: "main"}}, config.Source{Git: &config.Git{URL: repo.URL, Version: "1.0.0"}}
	base := repo.Commit(files{})
	for _, plural := range []string{"before", "after"} {
		repo.Run("reset", "--hard", base)
		repo.Commit(files{"crd.yaml": crd(plural)})
		repo.Tag("v1.0.0")
		wantCRDs(t, l, branch, plural)
		wantCRDs(t, l, tag, plural)
	}
}

func TestGitServerThatDemandsMultiAck(t *testing.T) {
	repo, l := server.NewGit(t), newLoader(t)
	repo.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.Method == http.MethodPost && !bytes.Contains(body, []byte("multi_ack")) {
			http.Error(w, "TF401041: Clients must support multi-ack.", http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, r)
	})
	for _, plural := range []string{"first", "second"} {
		repo.Commit(files{"crd.yaml": crd(plural)})
		wantCRDs(t, l, config.Source{Git: &config.Git{URL: repo.URL}}, plural)
	}
}

func TestGitFetchesOneCommitAndOnlyOnce(t *testing.T) {
	repo := server.NewGit(t)
	repo.Commit(files{"large.bin": noise(1 << 20)})
	old := repo.Commit(files{"a/crd.yaml": crd("old")})
	repo.Commit(files{"a/crd.yaml": crd("apples"), "b/crd.yaml": crd("pears")})
	// The history is larger than this.
	l := NewLoader(Options{CacheDir: t.TempDir(), Limits: config.Limits{Download: 100 << 10}})
	src := config.Source{Git: &config.Git{URL: repo.URL, Path: "a"}}

	resolve(t, l, src)
	equal(t, "packs after resolving", repo.Count(packRequests), 0)
	wantCRDs(t, l, src, "apples")
	wantCRDs(t, l, src, "apples")
	wantCRDs(t, l, config.Source{Git: &config.Git{URL: repo.URL, Path: "/b/"}}, "pears")
	equal(t, "packs", repo.Count(packRequests), 1)

	byHash := config.Source{Git: &config.Git{URL: repo.URL, Ref: old}}
	wantFailure(t, l, byHash, "limits.download")
	repo.Run("config", "uploadpack.allowReachableSHA1InWant", "true")
	wantCRDs(t, l, byHash, "old")
}

func TestGitFollowsAMovedRepository(t *testing.T) {
	repo := server.NewGit(t)
	repo.Commit(files{"crd.yaml": crd("apples")})
	old := server.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, repo.URL+"/info/refs?"+r.URL.RawQuery, http.StatusMovedPermanently)
	}))
	wantCRDs(t, newLoader(t), config.Source{Git: &config.Git{URL: old.BaseURL() + "/old/name"}}, "apples")
}

func TestGitLinks(t *testing.T) {
	outside := file(t, "crd.yaml", crd("outside"))
	repo, l := server.NewGit(t), newLoader(t)
	src := config.Source{Git: &config.Git{URL: repo.URL, Path: "chart"}}
	commit := func(target string) {
		repo.Commit(files{
			"chart/Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", "chart/crds/crd.yaml": server.Link(target),
			"config/crd.yaml": crd("apples"), "unused": server.Link("/nowhere"), "elsewhere": server.Link(outside),
		})
	}
	commit("../../config/crd.yaml")
	equal(t, "version", wantCRDs(t, l, src, "apples").Version, "1.0.0")
	wantFailure(t, l, config.Source{Git: &config.Git{URL: repo.URL, Path: "elsewhere"}}, "leads out of the source")
	for _, target := range []string{"../../config/gone.yaml", outside, strings.Repeat("../", 20) + outside} {
		commit(target)
		wantFailure(t, l, src, "crds/crd.yaml")
	}
}

func TestGitPathToAPackagedChart(t *testing.T) {
	repo := server.NewGit(t)
	repo.Commit(files{"charts/shop.tgz": string(chart(t, "1.0.0", "apples"))})
	wantCRDs(t, newLoader(t), config.Source{Git: &config.Git{URL: repo.URL, Path: "charts/shop.tgz"}}, "apples")
}
