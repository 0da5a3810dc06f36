package source

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"helm.sh/helm/v3/pkg/provenance"

	"github.com/crdsync/crdsync/test/server"
)

var remakeSignatures = flag.Bool("remake-signatures", false, "make testdata/signatures again, with cosign2, cosign3 and gpg from PATH")

func signaturePath(name ...string) string {
	return filepath.Join("testdata", "signatures", filepath.Join(name...))
}

func readSignature(t *testing.T, name ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(signaturePath(name...))
	must(t, err)
	return data
}

func writeSignature(t *testing.T, data []byte, name ...string) {
	t.Helper()
	server.WriteFiles(t, signaturePath(), files{filepath.Join(name...): string(data)})
}

func run(t *testing.T, dir string, env []string, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.CommandContext(context.WithoutCancel(t.Context()), program, args...)
	command.Dir, command.Env, command.Stderr = dir, append(os.Environ(), env...), &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s %s: %v: %s", program, strings.Join(args, " "), err, &stderr)
	}
	return output
}

// upload is a blob or a manifest that cosign sent to a registry.
type upload struct {
	Method, Path, ContentType, Body string
}

// replayUploads sends a registry what cosign sent when the fixture was made.
func replayUploads(t *testing.T, registry *server.Registry, name ...string) {
	t.Helper()
	var uploads []upload
	must(t, json.Unmarshal(readSignature(t, name...), &uploads))
	for _, u := range uploads {
		req, err := http.NewRequestWithContext(t.Context(), u.Method, registry.BaseURL()+u.Path, strings.NewReader(u.Body))
		must(t, err)
		req.Header.Set("Content-Type", u.ContentType)
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		must(t, resp.Body.Close())
		equal(t, "the answer to "+u.Path, resp.StatusCode, http.StatusCreated)
	}
}

func recordUploads(registry *server.Registry, uploads *[]upload) {
	registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, r)
		if digest := r.URL.Query().Get("digest"); digest != "" {
			blob := httptest.NewRecorder()
			next.ServeHTTP(blob, httptest.NewRequestWithContext(r.Context(), http.MethodGet, "/v2/charts/shop/blobs/"+digest, http.NoBody))
			*uploads = append(*uploads, upload{http.MethodPost, "/v2/charts/shop/blobs/uploads/?digest=" + digest, "application/octet-stream", blob.Body.String()})
		} else if r.Method == http.MethodPut {
			*uploads = append(*uploads, upload{r.Method, r.URL.Path, r.Header.Get("Content-Type"), string(body)})
		}
	})
}

// makeCosignFixture attests and then signs a chart, offline, with a key that is thrown away.
func makeCosignFixture(t *testing.T, c cosignCase) {
	t.Helper()
	registry, outside, dir := c.newRegistry(t), server.New(t, http.NotFoundHandler()), t.TempDir()
	cosign := func(args ...string) {
		run(t, dir, []string{"COSIGN_PASSWORD=", "HTTPS_PROXY=" + outside.BaseURL(), "HTTP_PROXY=" + outside.BaseURL()}, c.program, args...)
	}
	for _, key := range []string{"signer", "other"} {
		cosign("generate-key-pair", "--output-key-prefix="+key)
		public, err := os.ReadFile(filepath.Join(dir, key+".pub"))
		must(t, err)
		writeSignature(t, public, c.folder, key+".pub")
	}
	packed := chart(t, "1.0.0", "apples")
	writeSignature(t, packed, c.folder, "shop.tgz")
	reference := registry.Host + "/charts/shop@" + registry.PushChart("charts/shop", "1.0.0", packed)
	var uploads []upload
	recordUploads(registry, &uploads)
	for _, command := range [][]string{{"attest", "--predicate=" + file(t, "scan.json", "{}")}, {"sign"}} {
		uploads = nil
		cosign(slices.Concat(command, c.flags, []string{"--key=signer.key", "--tlog-upload=false", "--yes", reference})...)
		recording, err := json.MarshalIndent(uploads, "", "  ")
		must(t, err)
		writeSignature(t, append(recording, '\n'), c.folder, command[0]+".json")
	}
	equal(t, "requests that cosign meant for the internet", outside.Count(""), 0)
}

// newGnuPG makes keys for signer@example.com and other@example.com. They are dated
// long ago and never expire, so that the fixtures are valid by any clock.
func newGnuPG(t *testing.T) (home string, gpg func(args ...string) []byte) {
	t.Helper()
	home = server.WriteFiles(t, shortTempDir(t), files{"gpg.conf": "faked-system-time 19990101T000000!\n"})
	gpg = func(args ...string) []byte {
		return run(t, home, nil, "gpg", append([]string{"--homedir", home, "--batch", "--passphrase", "", "--pinentry-mode", "loopback"}, args...)...)
	}
	t.Cleanup(func() { run(t, home, nil, "gpgconf", "--homedir", home, "--kill", "gpg-agent") })
	gpg("--quick-generate-key", "signer@example.com", "rsa2048", "sign", "never")
	gpg("--quick-generate-key", "other@example.com", "ed25519", "sign", "never")
	return home, gpg
}

func makeProvenanceFixture(t *testing.T) {
	t.Helper()
	_, gpg := newGnuPG(t)
	writeSignature(t, gpg("--export", "signer@"), "helm", "signer.gpg")
	writeSignature(t, gpg("--export", "other@"), "helm", "other.gpg")
	secret := file(t, "secring.gpg", string(gpg("--export-secret-keys", "signer@")))
	signer, err := provenance.NewFromFiles(secret, secret)
	must(t, err)
	// Helm dates a signature by the clock, which in here stands at the year 2000.
	synctest.Test(t, func(t *testing.T) {
		for name, plural := range map[string]string{"shop": "apples", "sibling": "pears"} {
			writeSignature(t, server.Chart(t, name, "1.0.0", files{"crds/crd.yaml": crd(plural)}), "helm", name+".tgz")
			signature, err := signer.ClearSign(signaturePath("helm", name+".tgz"))
			must(t, err)
			writeSignature(t, []byte(signature), "helm", name+".tgz.prov")
		}
	})
}

// makeGitFixture bundles an unsigned commit with a signed tag, and a signed commit after it.
func makeGitFixture(t *testing.T) {
	t.Helper()
	home, gpg := newGnuPG(t)
	writeSignature(t, slices.Concat(gpg("--export", "--armor", "other@"), gpg("--export", "--armor", "signer@")), "git", "both.asc")
	writeSignature(t, gpg("--export", "other@"), "git", "other.gpg")
	repo := server.NewGit(t)
	repo.Env = []string{"GNUPGHOME=" + home}
	repo.Commit(files{"crd.yaml": crd("apples")})
	repo.Run("tag", "--local-user=signer@", "--message=Release", "signed-tag")
	repo.Run("commit", "--allow-empty", "--gpg-sign=signer@", "--message=Signed")
	bundle, err := filepath.Abs(signaturePath("git", "repo.bundle"))
	must(t, err)
	repo.Run("bundle", "create", bundle, "main", "signed-tag")
}
