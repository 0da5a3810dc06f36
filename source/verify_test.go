package source

import (
	"bytes"
	"encoding/pem"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/cache"
	"github.com/crdsync/crdsync/test/server"
)

type cosignCase struct {
	folder, program string
	flags           []string
	hideReferrers   bool
}

func (c cosignCase) newRegistry(t *testing.T) *server.Registry {
	t.Helper()
	registry := server.NewRegistry(t)
	registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if c.hideReferrers && strings.Contains(r.URL.Path, "/referrers/") {
			next = http.NotFoundHandler()
		}
		next.ServeHTTP(w, r)
	})
	return registry
}

// failingPatch makes a source fail after it has been fetched and verified.
var failingPatch = []config.Patch{{Patch: "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: none.example.com}}"}}

func TestCosign(t *testing.T) {
	t.Parallel()
	offline := []string{"--use-signing-config=false"}
	for name, tt := range map[string]cosignCase{
		"cosign 2":                            {folder: "cosign2", program: "cosign2"},
		"cosign 3":                            {folder: "cosign3", program: "cosign3", flags: offline},
		"cosign 3, without the referrers API": {folder: "cosign3-tags", program: "cosign3", flags: offline, hideReferrers: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if *remakeSignatures {
				makeCosignFixture(t, tt)
			}
			registry, packed := tt.newRegistry(t), readSignature(t, tt.folder, "shop.tgz")
			var replay struct{ from, to string }
			registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if replay.to != "" && !strings.Contains(r.URL.Path, "/manifests/sha256:") {
					r.URL.Path = strings.Replace(r.URL.Path, replay.to, replay.from, 1)
				}
				next.ServeHTTP(w, r)
			})
			signed := registry.PushChart("charts/shop", "1.0.0", packed)
			l, src := newLoader(t), inRegistry(registry, "1.0.0")
			wantCRDs(t, l, src, "apples") // A render without verify must not stand in for one with it.

			key := file(t, "cosign.pub", string(readSignature(t, tt.folder, "signer.pub")))
			src.Verify = &config.Verify{CosignKey: key}
			wantFailure(t, l, src, "no cosign signature")
			replayUploads(t, registry, tt.folder, "attest.json")
			wantFailure(t, l, src, "signature")
			replayUploads(t, registry, tt.folder, "sign.json")
			wantCRDs(t, l, src, "apples")

			failing := src
			failing.Patches = failingPatch
			wantOnePull(t, registry.Server, failing, "none.example.com")

			changed := registry.PushChart("charts/shop", "1.0.0", chart(t, "1.0.0", "pears"))
			wantFailure(t, l, src, "no cosign signature")
			replay.from, replay.to = strings.TrimPrefix(signed, "sha256:"), strings.TrimPrefix(changed, "sha256:")
			wantFailure(t, l, src, "verifying", "signature")
			replay.to = ""

			registry.PushChart("charts/shop", "1.0.0", packed)
			server.WriteFiles(t, filepath.Dir(key), files{"cosign.pub": string(readSignature(t, tt.folder, "other.pub"))})
			wantFailure(t, l, src, "not signed with verify.cosignKey")
			src.Verify.CosignKey = file(t, "cosign.key", string(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED SIGSTORE PRIVATE KEY", Bytes: []byte("{}")})))
			wantFailure(t, l, src, "is not a public key")
		})
	}
}

func TestHelmProvenance(t *testing.T) {
	t.Parallel()
	if *remakeSignatures {
		makeProvenanceFixture(t)
	}
	right, wrong := signaturePath("helm", "signer.gpg"), signaturePath("helm", "other.gpg")
	good, goodProv := readSignature(t, "helm", "shop.tgz"), readSignature(t, "helm", "shop.tgz.prov")
	sibling, siblingProv := readSignature(t, "helm", "sibling.tgz"), readSignature(t, "helm", "sibling.tgz.prov")

	for name, tt := range map[string]struct {
		version            string
		chart, prov        []byte
		keyring, wantError string
	}{
		"a signed chart":                     {"1.0.0", good, goodProv, right, ""},
		"a wrong key":                        {"1.0.0", good, goodProv, wrong, "a key that is not in verify.helmKeyring"},
		"a changed chart":                    {"1.0.0", chart(t, "1.0.0", "pears"), goodProv, right, "changed after it was signed"},
		"a changed provenance file":          {"1.0.0", good, bytes.Replace(goodProv, []byte("shop"), []byte("shoe"), 1), right, "does not hold"},
		"no provenance file":                 {"1.0.0", good, nil, right, "has no provenance"},
		"an old chart under a newer version": {"2.0.0", good, goodProv, right, "for another chart"},
		"a chart of another name":            {"1.0.0", sibling, siblingProv, right, "for another chart"},
	} {
		t.Run(name, func(t *testing.T) {
			repo, registry := server.NewChartRepo(t), server.NewRegistry(t)
			repo.Put("index.yaml", []byte("entries: {shop: [{version: "+tt.version+", urls: [shop.tgz]}]}"))
			repo.Put("shop.tgz", tt.chart)
			layers := []server.Blob{{MediaType: server.ChartLayer, Data: tt.chart}}
			if tt.prov != nil {
				repo.Put("shop.tgz.prov", tt.prov)
				layers = append(layers, server.Blob{MediaType: server.ProvenanceLayer, Data: tt.prov})
			}
			registry.Push("charts/shop", tt.version, server.Blob{MediaType: server.ChartConfig, Data: []byte("{}")}, layers...)
			// An index can send a client to any tag of any repository.
			registry.Push("sibling", "1.0.0", server.Blob{MediaType: server.ChartConfig, Data: []byte("{}")}, layers...)
			registry.Push("shop", "1.0.0", server.Blob{MediaType: server.ChartConfig, Data: []byte("{}")}, layers...)
			sources := []config.Source{inRepository(repo, ""), inRegistry(registry, "")}
			for _, target := range []string{"sibling:1.0.0", "shop:1.0.0"} {
				index := server.NewChartRepo(t)
				index.Put("index.yaml", []byte("entries: {shop: [{version: "+tt.version+", urls: ['"+registry.URL(target)+"']}]}"))
				sources = append(sources, inRepository(index, ""))
			}
			for _, src := range sources {
				src.Verify = &config.Verify{HelmKeyring: tt.keyring}
				if tt.wantError == "" {
					wantCRDs(t, newLoader(t), src, "apples")
				} else {
					wantFailure(t, newLoader(t), src, tt.wantError)
				}
			}
		})
	}

	t.Run("a chart is verified once for each keyring and version", func(t *testing.T) {
		repo, registry := server.NewChartRepo(t), server.NewRegistry(t)
		repo.Put("index.yaml", []byte("entries: {shop: [{version: 1.0.0, urls: [shop.tgz], digest: '"+cache.Digest(good)+"'}, {version: 2.0.0, urls: [shop.tgz]}]}"))
		repo.Put("shop.tgz", good)
		repo.Put("shop.tgz.prov", goodProv)
		for _, tag := range []string{"1.0.0", "2.0.0"} {
			registry.Push("charts/shop", tag, server.Blob{MediaType: server.ChartConfig, Data: []byte("{}")},
				server.Blob{MediaType: server.ChartLayer, Data: good}, server.Blob{MediaType: server.ProvenanceLayer, Data: goodProv})
		}
		for host, at := range map[*server.Server]func(version string) config.Source{
			repo.Server:     func(version string) config.Source { return inRepository(repo, version) },
			registry.Server: func(version string) config.Source { return inRegistry(registry, version) },
		} {
			l := newLoader(t)
			with := func(version, keyring string) config.Source {
				src := at(version)
				src.Verify, src.Patches = &config.Verify{HelmKeyring: keyring}, failingPatch
				return src
			}
			wantOnePull(t, host, with("1.0.0", right), "none.example.com")
			wantFailure(t, l, with("1.0.0", right), "none.example.com")
			wantFailure(t, l, with("1.0.0", wrong), "a key that is not in verify.helmKeyring")
			wantFailure(t, l, with("2.0.0", right), "for another chart")
		}
	})
	t.Run("a key that the transport cannot use is refused", func(t *testing.T) {
		src := onDisk(file(t, "shop.tgz", string(good)))
		for _, src.Verify = range []*config.Verify{{HelmKeyring: right}, {GitKeys: right}} {
			wantFailure(t, newLoader(t), src, "only what is fetched from")
		}
	})
}

func TestGitSignatures(t *testing.T) {
	t.Parallel()
	if *remakeSignatures {
		makeGitFixture(t)
	}
	repo := server.NewGit(t)
	repo.Run("fetch", "--update-head-ok", file(t, "repo.bundle", string(readSignature(t, "git", "repo.bundle"))), "refs/*:refs/*")
	unsigned := repo.Run("rev-parse", "main^")
	repo.Run("tag", "--annotate", "--message=Release", "unsigned-tag", unsigned)
	repo.Run("update-ref", "refs/tags/renamed-tag", "refs/tags/signed-tag")
	repo.Tag("tag-on-signed-commit")
	forged := strings.Replace(repo.Run("cat-file", "commit", "HEAD"), "\nSigned", "\nForged", 1) + "\n"
	repo.Run("branch", "forged", repo.Run("hash-object", "-t", "commit", "-w", file(t, "commit", forged)))

	both, other := signaturePath("git", "both.asc"), signaturePath("git", "other.gpg")
	for name, tt := range map[string]struct{ ref, keys, wantError string }{
		"a signed commit":                 {"main", both, ""},
		"a signed tag":                    {"signed-tag", both, ""},
		"a plain tag on a signed commit":  {"tag-on-signed-commit", both, ""},
		"a commit by another key":         {"main", other, "a key that is not in verify.gitKeys"},
		"a tag by another key":            {"signed-tag", other, "a key that is not in verify.gitKeys"},
		"an unsigned commit":              {unsigned, both, "the commit is not signed"},
		"an unsigned tag":                 {"unsigned-tag", both, `the tag "unsigned-tag" is not signed`},
		"a signed tag under another name": {"renamed-tag", both, "under another name"},
		"a changed commit":                {"forged", both, "does not hold"},
		"a file that is not a keyring":    {"main", file(t, "empty", ""), "gpg --export"},
	} {
		t.Run(name, func(t *testing.T) {
			src := config.Source{Git: &config.Git{URL: repo.URL, Ref: tt.ref}, Verify: &config.Verify{GitKeys: tt.keys}}
			if tt.wantError == "" {
				wantCRDs(t, newLoader(t), src, "apples")
			} else {
				wantFailure(t, newLoader(t), src, tt.wantError)
			}
		})
	}
}
