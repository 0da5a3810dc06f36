package server

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Media types of Helm's and Flux's artifacts.
const (
	ChartConfig     = "application/vnd.cncf.helm.config.v1+json"
	ChartLayer      = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	ProvenanceLayer = "application/vnd.cncf.helm.chart.provenance.v1.prov"
	FluxConfig      = "application/vnd.cncf.flux.config.v1+json"
	FluxLayer       = "application/vnd.cncf.flux.content.v1.tar+gzip"
)

// Registry is go-containerregistry's registry.
type Registry struct {
	*Server
	direct http.Handler
}

// Blob is an artifact's config or one of its layers.
type Blob struct {
	MediaType string
	Data      []byte
}

// NewRegistry starts an empty registry.
func NewRegistry(t testing.TB, options ...Option) *Registry {
	t.Helper()
	handler := registry.New(registry.Logger(quiet()), registry.WithReferrersSupport(true))
	return &Registry{New(t, handler, options...), handler}
}

// URL returns oci://HOST/REPO.
func (r *Registry) URL(repo string) string { return "oci://" + r.Host + "/" + repo }

// PushChart stores a chart as helm push does, and returns the manifest's digest.
func (r *Registry) PushChart(repo, tag string, tgz []byte) string {
	r.t.Helper()
	config, err := json.Marshal(metadataOf(r.t, tgz))
	check(r.t, err)
	return r.Push(repo, strings.ReplaceAll(tag, "+", "_"), Blob{ChartConfig, config}, Blob{ChartLayer, tgz})
}

// PushFlux stores files as flux push artifact does, and returns the manifest's digest.
func (r *Registry) PushFlux(repo, tag string, files map[string]string) string {
	r.t.Helper()
	return r.Push(repo, tag, Blob{FluxConfig, []byte("{}")}, Blob{FluxLayer, TarGz(r.t, files)})
}

// Push stores any artifact, and returns the manifest's digest.
func (r *Registry) Push(repo, tag string, config Blob, layers ...Blob) string {
	r.t.Helper()
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: r.pushBlob(repo, config)}
	for _, layer := range layers {
		manifest.Layers = append(manifest.Layers, r.pushBlob(repo, layer))
	}
	data, err := json.Marshal(manifest)
	check(r.t, err)
	r.upload(http.MethodPut, "/v2/"+repo+"/manifests/"+tag, Blob{string(manifest.MediaType), data})
	return hashOf(data).String()
}

func hashOf(data []byte) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sha256.Sum256(data))}
}

func (r *Registry) pushBlob(repo string, blob Blob) v1.Descriptor {
	r.t.Helper()
	digest := hashOf(blob.Data)
	r.upload(http.MethodPost, "/v2/"+repo+"/blobs/uploads/?digest="+digest.String(), blob)
	return v1.Descriptor{MediaType: types.MediaType(blob.MediaType), Size: int64(len(blob.Data)), Digest: digest}
}

func (r *Registry) upload(method, target string, blob Blob) {
	r.t.Helper()
	req, answer := httptest.NewRequestWithContext(context.Background(), method, target, bytes.NewReader(blob.Data)), httptest.NewRecorder()
	req.Header.Set("Content-Type", blob.MediaType)
	if r.direct.ServeHTTP(answer, req); answer.Code != http.StatusCreated {
		r.t.Fatalf("%s %s: %d %s", method, target, answer.Code, answer.Body)
	}
}
