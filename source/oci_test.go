package source

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

func inRegistry(registry *server.Registry, version string) config.Source {
	return config.Source{OCI: &config.OCI{URL: registry.URL("charts/shop"), Version: version}}
}

func TestOCITags(t *testing.T) {
	registry := server.NewRegistry(t)
	plurals := map[string]string{"v1.2.0": "plain", "1.3.0_up2": "built", "1.4.0-rc.1": "candidate", "latest": "latest"}
	digests := map[string]string{}
	for tag, plural := range plurals {
		digests[tag] = registry.PushChart("charts/shop", tag, chart(t, "0.0.1", plural))
	}
	for want, tag := range map[string]string{
		"": "1.3.0_up2", "1.x": "1.3.0_up2", "1.3.0+up2": "1.3.0_up2", "1.3.0": "1.3.0_up2", "1.2.0": "v1.2.0", "<1.3": "v1.2.0",
		">=1.0.0-0": "1.4.0-rc.1", "1.4.0-rc.1": "1.4.0-rc.1", "latest": "latest",
	} {
		t.Run("version "+want, func(t *testing.T) {
			l, src := newLoader(t), inRegistry(registry, want)
			equal(t, "ID", resolve(t, l, src).ID, tag+"@"+digests[tag])
			equal(t, "version", wantCRDs(t, l, src, plurals[tag]).Version, tag)
		})
	}
	l := newLoader(t)
	wantFailure(t, l, inRegistry(registry, "latset"), `did you mean "latest"?`)
	wantFailure(t, l, inRegistry(registry, "1.4.x"), "only pre-releases", "1.4.0-rc.1")
	wantFailure(t, l, config.Source{OCI: &config.OCI{URL: registry.URL("other")}}, "404", registry.URL("other"))

	byDigest := config.Source{OCI: &config.OCI{URL: registry.URL("charts/shop"), Digest: digests["v1.2.0"]}}
	equal(t, "the chart's own version", wantCRDs(t, l, byDigest, "plain").Version, "0.0.1")

	asHelm := config.Source{Helm: &config.Helm{URL: registry.URL("charts/"), Chart: "shop", Version: "~1.2"}}
	wantCRDs(t, l, asHelm, "plain")
	equal(t, "locator", resolve(t, l, asHelm).Locator, resolve(t, l, byDigest).Locator)
}

func TestOCILayers(t *testing.T) {
	registry, l := server.NewRegistry(t), newLoader(t)
	blob := func(mediaType string, data []byte) server.Blob { return server.Blob{MediaType: mediaType, Data: data} }
	settings := blob(server.ChartConfig, []byte("{}"))

	registry.Push("charts/shop", "1.0.0", settings, blob(server.ProvenanceLayer, []byte("signed")), blob(server.ChartLayer, chart(t, "1.0.0", "apples")))
	wantCRDs(t, l, inRegistry(registry, "1.0.0"), "apples")

	registry.PushFlux("charts/shop", "flux", files{"a/crd.yaml": crd("apples"), "b/crd.yaml": crd("pears")})
	src := inRegistry(registry, "flux")
	wantCRDs(t, l, src, "apples", "pears")
	src.OCI.Path = "./b"
	wantCRDs(t, l, src, "pears")

	registry.Push("charts/shop", "file", settings, blob("application/yaml", []byte(crd("plums"))))
	wantCRDs(t, l, inRegistry(registry, "file"), "plums")

	const imageLayer = "application/vnd.oci.image.layer.v1.tar+gzip"
	registry.Push("charts/shop", "image", settings, blob(imageLayer, []byte("a")), blob(imageLayer, []byte("b")))
	wantFailure(t, l, inRegistry(registry, "image"), "neither a Helm chart nor a Flux artifact")

	image, program := blob("application/vnd.oci.image.config.v1+json", []byte("{}")), "\x7fELF\x02\x01\x01\x00"+noise(600)
	layer := func(content files) server.Blob { return blob(imageLayer, server.TarGz(t, content)) }
	for tag, layers := range map[string][]server.Blob{
		"program": {layer(files{"manager": program})}, "layers": {layer(files{"a": "a"}), layer(files{"b": "b"})},
		"settings": {layer(files{"etc/a.json": program, "bin/sh": server.Link("/bin/busybox")})}, "bare": {blob(imageLayer, []byte(program))},
	} {
		registry.Push("charts/shop", tag, image, layers...)
		wantFailure(t, l, inRegistry(registry, tag), "is a container image")
	}
	registry.Push("charts/shop", "manifests", image, layer(files{"crds/a.yaml": crd("apples")}))
	wantCRDs(t, l, inRegistry(registry, "manifests"), "apples")
	registry.Push("charts/shop", "binary", settings, blob("application/wasm", []byte(program)))
	wantFailure(t, l, inRegistry(registry, "binary"), "is binary data, and holds no manifests")
	registry.PushFlux("charts/shop", "prose", files{"README.md": "Hello"})
	wantFailure(t, l, inRegistry(registry, "prose"), "holds no manifests at all")
}

func TestOCIUnchangedChartIsNotDownloaded(t *testing.T) {
	registry, l := server.NewRegistry(t), newLoader(t)
	src := inRegistry(registry, "1.0.0")
	registry.PushChart("charts/shop", "1.0.0", chart(t, "1.0.0", "apples"))
	wantCRDs(t, l, src, "apples")
	registry.ResetRequests()
	wantCRDs(t, l, src, "apples")
	equal(t, "requests", registry.Requests(), []string{"GET /v2/", "HEAD /v2/charts/shop/manifests/1.0.0"})

	// What is rendered is what was resolved, also when the tag moves in between.
	l = newLoader(t)
	rev := resolve(t, l, src)
	registry.PushChart("charts/shop", "1.0.0", chart(t, "1.0.0", "pears"))
	bundle, err := l.Render(t.Context(), rev, "")
	must(t, err)
	equal(t, "CRD", bundle.CRDs[0].Name, "apples.example.com")
	wantCRDs(t, l, src, "pears")
}

func TestOCIPagedTags(t *testing.T) {
	for name, tt := range map[string]struct {
		refusals   int32
		retryAfter string
		wantError  bool
	}{
		"a 429 is retried":                       {refusals: 1, retryAfter: "0"},
		"a partial list picks no version":        {refusals: 100, retryAfter: "0", wantError: true},
		"a wait of hours is reported, not spent": {refusals: 1, retryAfter: "7200", wantError: true},
	} {
		t.Run(name, func(t *testing.T) {
			registry := server.NewRegistry(t)
			registry.PushChart("charts/shop", "1.0.0", chart(t, "1.0.0", "old"))
			registry.PushChart("charts/shop", "2.0.0", chart(t, "2.0.0", "new"))
			var asked atomic.Int32
			registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				switch {
				case !strings.HasSuffix(r.URL.Path, "/tags/list"):
					next.ServeHTTP(w, r)
				case !r.URL.Query().Has("last"):
					w.Header().Set("Link", `<`+r.URL.Path+`?last=1.0.0>; rel="next"`)
					_ = json.NewEncoder(w).Encode(map[string][]string{"tags": {"1.0.0"}})
				case asked.Add(1) <= tt.refusals:
					w.Header().Set("Retry-After", tt.retryAfter)
					w.WriteHeader(http.StatusTooManyRequests)
				default:
					next.ServeHTTP(w, r)
				}
			})
			rev, err := newLoader(t).Resolve(t.Context(), inRegistry(registry, ""))
			if tt.wantError {
				wantError(t, err, "429")
				return
			}
			must(t, err)
			equal(t, "version", rev.Version, "2.0.0")
		})
	}
}

func TestOCIBoundsWhatItHoldsInMemory(t *testing.T) {
	registry := server.NewRegistry(t)
	large := strings.Repeat("#", 17<<20)
	registry.Push("charts/shop", "1.0.0", server.Blob{MediaType: server.FluxConfig, Data: []byte("{}")},
		server.Blob{MediaType: server.FluxLayer, Data: gunzipped(t, server.TarGz(t, files{"crd.yaml": crd("apples"), "large": large}))})
	registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/tags/list") {
			_ = json.NewEncoder(w).Encode(map[string][]string{"tags": {large}})
			return
		}
		next.ServeHTTP(w, r)
	})
	wantFailure(t, newLoader(t), inRegistry(registry, ""), "larger than 16 MiB")
	wantCRDs(t, newLoader(t), inRegistry(registry, "1.0.0"), "apples")
}

func TestOCIRefusesAlteredContent(t *testing.T) {
	for _, altered := range []string{"/blobs/", "/manifests/sha256"} {
		registry := server.NewRegistry(t)
		registry.PushChart("charts/shop", "1.0.0", chart(t, "1.0.0", "apples"))
		other := chart(t, "1.0.0", "pears")
		registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.Contains(r.URL.Path, altered) {
				_, _ = w.Write(other)
				return
			}
			next.ServeHTTP(w, r)
		})
		wantFailure(t, newLoader(t), inRegistry(registry, "1.0.0"), "sha256")
	}
}
