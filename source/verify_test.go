//go:build tools

package source

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/provenance"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Fatalf("this test needs %s on PATH; install it, or run make test", program)
	}
	var stderr bytes.Buffer
	command := exec.CommandContext(context.WithoutCancel(t.Context()), program, args...)
	command.Dir, command.Env, command.Stderr = dir, append(os.Environ(), env...), &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s %s: %v: %s", program, strings.Join(args, " "), err, &stderr)
	}
	return string(output)
}

func TestCosign(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		program       string
		flags         []string
		hideReferrers bool
	}{
		"cosign 2":                            {program: "cosign2"},
		"cosign 3":                            {program: "cosign3", flags: []string{"--use-signing-config=false"}},
		"cosign 3, without the referrers API": {program: "cosign3", flags: []string{"--use-signing-config=false"}, hideReferrers: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			registry, dir := server.NewRegistry(t), t.TempDir()
			outside := server.New(t, http.NotFoundHandler())
			cosign := func(args ...string) {
				run(t, dir, []string{"COSIGN_PASSWORD=", "HTTPS_PROXY=" + outside.BaseURL(), "HTTP_PROXY=" + outside.BaseURL()}, tt.program, args...)
			}
			withKey := func(digest string, args ...string) {
				cosign(slices.Concat(args, tt.flags, []string{"--key=cosign.key", "--tlog-upload=false", "--yes", registry.Host + "/charts/shop@" + digest})...)
			}
			var replay struct{ from, to string }
			registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if tt.hideReferrers && strings.Contains(r.URL.Path, "/referrers/") {
					http.NotFound(w, r)
					return
				}
				if replay.to != "" && !strings.Contains(r.URL.Path, "/manifests/sha256:") {
					r.URL.Path = strings.Replace(r.URL.Path, replay.to, replay.from, 1)
				}
				next.ServeHTTP(w, r)
			})
			cosign("generate-key-pair")
			signed := registry.PushChart("charts/shop", "1.0.0", chart(t, "1.0.0", "apples"))
			l, src := newLoader(t), inRegistry(registry, "1.0.0")
			wantCRDs(t, l, src, "apples") // A render without verify must not stand in for one with it.

			key := filepath.Join(dir, "cosign.pub")
			src.Verify = &config.Verify{CosignKey: key}
			wantFailure(t, l, src, "no cosign signature")
			withKey(signed, "attest", "--predicate="+file(t, "scan.json", "{}"))
			wantFailure(t, l, src, "signature")
			withKey(signed, "sign")
			wantCRDs(t, l, src, "apples")

			changed := registry.PushChart("charts/shop", "1.0.0", chart(t, "1.0.0", "pears"))
			wantFailure(t, l, src, "no cosign signature")
			replay.from, replay.to = strings.TrimPrefix(signed, "sha256:"), strings.TrimPrefix(changed, "sha256:")
			wantFailure(t, l, src, "verifying", "signature")
			replay.to = ""

			registry.PushChart("charts/shop", "1.0.0", chart(t, "1.0.0", "apples"))
			cosign("generate-key-pair", "--output-key-prefix=other")
			must(t, os.Rename(filepath.Join(dir, "other.pub"), key))
			wantFailure(t, l, src, "not signed with verify.cosignKey")
			src.Verify.CosignKey = filepath.Join(dir, "cosign.key")
			wantFailure(t, l, src, "is not a public key")
			equal(t, "requests that cosign meant for the internet", outside.Count(""), 0)
		})
	}
}

// newGnuPG makes keys for signer@example.com and other@example.com.
func newGnuPG(t *testing.T) (home string, gpg func(args ...string) string) {
	t.Helper()
	home = shortTempDir(t)
	gpg = func(args ...string) string {
		return run(t, home, nil, "gpg", append([]string{"--homedir", home, "--batch", "--passphrase", "", "--pinentry-mode", "loopback"}, args...)...)
	}
	t.Cleanup(func() { run(t, home, nil, "gpgconf", "--homedir", home, "--kill", "gpg-agent") })
	gpg("--quick-generate-key", "signer@example.com", "rsa2048", "sign")
	gpg("--quick-generate-key", "other@example.com", "ed25519", "sign")
	return home, gpg
}

func TestHelmProvenance(t *testing.T) {
	t.Parallel()
	_, gpg := newGnuPG(t)
	secret := file(t, "secring.gpg", gpg("--export-secret-keys", "signer@"))
	signer, err := provenance.NewFromFiles(secret, secret)
	must(t, err)
	sign := func(tgz []byte) []byte {
		signature, err := signer.ClearSign(file(t, "shop-1.0.0.tgz", string(tgz)))
		must(t, err)
		return []byte(signature)
	}
	right, wrong := file(t, "pubring.gpg", gpg("--export", "signer@")), file(t, "other.gpg", gpg("--export", "other@"))
	good, sibling := chart(t, "1.0.0", "apples"), server.Chart(t, "sibling", "1.0.0", files{"crds/crd.yaml": crd("pears")})

	for name, tt := range map[string]struct {
		version            string
		chart, prov        []byte
		keyring, wantError string
	}{
		"a signed chart":                     {"1.0.0", good, sign(good), right, ""},
		"a wrong key":                        {"1.0.0", good, sign(good), wrong, "a key that is not in verify.helmKeyring"},
		"a changed chart":                    {"1.0.0", chart(t, "1.0.0", "pears"), sign(good), right, "changed after it was signed"},
		"a changed provenance file":          {"1.0.0", good, bytes.Replace(sign(good), []byte("shop"), []byte("shoe"), 1), right, "does not hold"},
		"no provenance file":                 {"1.0.0", good, nil, right, "has no provenance"},
		"an old chart under a newer version": {"2.0.0", good, sign(good), right, "for another chart"},
		"a chart of another name":            {"1.0.0", sibling, sign(sibling), right, "for another chart"},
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

	t.Run("a key that the transport cannot use is refused", func(t *testing.T) {
		src := onDisk(file(t, "shop.tgz", string(good)))
		for _, src.Verify = range []*config.Verify{{HelmKeyring: right}, {GitKeys: right}} {
			wantFailure(t, newLoader(t), src, "only what is fetched from")
		}
	})
}

func TestGitSignatures(t *testing.T) {
	t.Parallel()
	home, gpg := newGnuPG(t)
	repo := server.NewGit(t)
	repo.Env = []string{"GNUPGHOME=" + home}
	unsigned := repo.Commit(files{"crd.yaml": crd("apples")})
	repo.Tag("unsigned-tag")
	repo.Run("tag", "--local-user=signer@", "--message=Release", "signed-tag")
	repo.Run("update-ref", "refs/tags/renamed-tag", "refs/tags/signed-tag")
	repo.Run("commit", "--allow-empty", "--gpg-sign=signer@", "--message=Signed")
	repo.Tag("tag-on-signed-commit")
	forged := strings.Replace(repo.Run("cat-file", "commit", "HEAD"), "\nSigned", "\nForged", 1) + "\n"
	repo.Run("branch", "forged", repo.Run("hash-object", "-t", "commit", "-w", file(t, "commit", forged)))

	both := file(t, "keys.asc", gpg("--export", "--armor", "other@")+gpg("--export", "--armor", "signer@"))
	other := file(t, "other.gpg", gpg("--export", "other@"))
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
