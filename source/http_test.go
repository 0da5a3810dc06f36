package source

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

func zipped(t *testing.T, content files) []byte {
	t.Helper()
	var packed bytes.Buffer
	entries := zip.NewWriter(&packed)
	for name, text := range content {
		entry, err := entries.Create(name)
		must(t, err)
		_, err = io.WriteString(entry, text)
		must(t, err)
	}
	must(t, entries.Close())
	return packed.Bytes()
}

func gzipped(t *testing.T, text string) []byte {
	t.Helper()
	var packed bytes.Buffer
	stream := gzip.NewWriter(&packed)
	_, err := io.WriteString(stream, text)
	must(t, errors.Join(err, stream.Close()))
	return packed.Bytes()
}

func gunzipped(t *testing.T, data []byte) []byte {
	t.Helper()
	stream, err := gzip.NewReader(bytes.NewReader(data))
	must(t, err)
	data, err = io.ReadAll(stream)
	must(t, err)
	return data
}

func TestHTTPFormats(t *testing.T) {
	host := server.NewChartRepo(t)
	release := files{"shop-1.0/config/crd.yaml": crd("apples"), "shop-1.0/test/crd.yaml": crd("fixtures")}
	for name, tt := range map[string]struct {
		data []byte
		path string
	}{
		"a manifest":                       {[]byte(crd("apples")), ""},
		"a gzipped manifest":               {gzipped(t, crd("apples")), ""},
		"a chart":                          {chart(t, "1.0.0", "apples"), ""},
		"a path inside the one top folder": {server.TarGz(t, release), "config"},
		"a path with the top folder":       {server.TarGz(t, release), "shop-1.0/config"},
		"a tar":                            {gunzipped(t, server.TarGz(t, release)), "config/crd.yaml"},
		"a zip":                            {zipped(t, release), "config"},
		"a zip from Windows":               {zipped(t, files{`config\crd.yaml`: crd("apples"), "README": ""}), "config"},
		"a zip from macOS":                 {zipped(t, files{"a/crd.yaml": crd("apples"), "a/._crd.yaml": "\x00", "__MACOSX/a.yaml": "\x00"}), ""},
	} {
		t.Run(name, func(t *testing.T) {
			wantCRDs(t, newLoader(t), config.Source{HTTP: &config.HTTP{URL: host.Put("download", tt.data), Path: tt.path}}, "apples")
		})
	}
	l := newLoader(t)
	wantFailure(t, l, config.Source{HTTP: &config.HTTP{URL: host.Put("a.tgz", server.TarGz(t, release)), Path: "confg/crd.yml"}}, `did you mean "config/crd.yaml"?`)
	wantFailure(t, l, config.Source{HTTP: &config.HTTP{URL: host.Put("a.yaml", []byte(crd("apples"))), Path: "config"}}, "remove path")
	whole := server.TarGz(t, release)
	wantFailure(t, l, config.Source{HTTP: &config.HTTP{URL: host.Put("cut.tgz", whole[:len(whole)-4])}}, "unpacking cut.tgz")
}

func TestHTTPVersionAndChecksum(t *testing.T) {
	host, l := server.NewChartRepo(t), newLoader(t)
	host.Put("v1.10/crd.yaml", []byte(crd("apples")))
	locator := &config.HTTP{URL: host.URL + "/v{version}/crd.yaml?token=abc", Version: "1.10", SHA256: fmt.Sprintf("%X", sha256.Sum256([]byte(crd("apples"))))}
	src := config.Source{HTTP: locator}
	equal(t, "locator", resolve(t, l, src).Locator, "http:"+host.URL+"/v{version}/crd.yaml")
	equal(t, "version", wantCRDs(t, l, src, "apples").Version, "1.10")
	wantCRDs(t, l, src, "apples")
	equal(t, "requests", host.Count(""), 1)

	host.Put("v1.10/crd.yaml", []byte(crd("pears")))
	wantFailure(t, newLoader(t), src, "has the checksum", "update sha256")
}

func TestHTTPConditionalRequests(t *testing.T) {
	for name, tt := range map[string]struct {
		etag       bool
		age        time.Duration
		wantBodies int
	}{
		"by ETag":                            {etag: true, wantBodies: 2},
		"by date":                            {age: time.Hour, wantBodies: 2},
		"not by a date that is not yet over": {age: -time.Hour, wantBodies: 3},
	} {
		t.Run(name, func(t *testing.T) {
			plural, modified, bodies := "apples", time.Now().Add(-tt.age), 0
			host := server.New(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if tt.etag {
					w.Header().Set("ETag", `"`+plural+`"`)
				}
				http.ServeContent(statusSpy{w, &bodies}, r, "", modified, strings.NewReader(crd(plural)))
			}))
			l, src := newLoader(t), config.Source{HTTP: &config.HTTP{URL: host.BaseURL()}}
			wantCRDs(t, l, src, "apples")
			wantCRDs(t, l, src, "apples")
			plural, modified = "pears", modified.Add(time.Minute)
			wantCRDs(t, l, src, "pears")
			equal(t, "downloads", bodies, tt.wantBodies)
		})
	}
}

type statusSpy struct {
	http.ResponseWriter
	bodies *int
}

func (s statusSpy) WriteHeader(code int) {
	if code == http.StatusOK {
		*s.bodies++
	}
	s.ResponseWriter.WriteHeader(code)
}

func TestArchiveLabelledAsGzipKeepsItsChecksum(t *testing.T) {
	repo := server.NewChartRepo(t)
	repo.Add(chart(t, "1.0.0", "apples"))
	repo.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, ".tgz") {
			w.Header().Set("Content-Encoding", "gzip")
		}
		next.ServeHTTP(w, r)
	})
	wantCRDs(t, newLoader(t), inRepository(repo, ""), "apples")
}
