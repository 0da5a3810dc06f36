package oci

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/archive"
	"github.com/crdsync/crdsync/source/internal/cache"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

const (
	chartLayer       = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	legacyChartLayer = "application/tar+gzip"
	provenanceLayer  = "application/vnd.cncf.helm.chart.provenance.v1.prov"
	fluxLayer        = "application/vnd.cncf.flux.content.v1.tar+gzip"
	titleAnnotation  = "org.opencontainers.image.title"
)

// content is the layer that has a revision's files.
type content struct {
	Layer v1.Descriptor
	// IsImage says that it is the one layer of a container image. Such an image may be made only to carry manifests.
	IsImage bool
}

// fetch makes no request for a revision that it has fetched before. Registries
// count each request for a manifest as a pull, and limit those.
func (r *repository) fetch(ctx context.Context, at config.OCI, into archive.Folder) (fetch.Tree, error) {
	found, err := cache.LoadOrCompute(r.env.Cache, r.env.VerifiedKey("content", r.String(), at.Digest, at.Version, r.listed), func() (content, error) {
		return r.verifiedContent(ctx, at)
	})
	if err != nil {
		return fetch.Tree{}, err
	}
	blob, err := r.open(ctx, found.Layer)
	if err != nil {
		return fetch.Tree{}, err
	}
	defer blob.Close()
	files, err := fetch.Unpack(ctx, blob, cmp.Or(found.Layer.Annotations[titleAnnotation], path.Base(r.url.Path)), at.Path, into)
	switch {
	case !found.IsImage:
	case err != nil:
		err = fmt.Errorf("%w: %w", r.isImage(at), err)
	case !hasManifests(files):
		err = r.isImage(at)
	}
	return files, err
}

func (r *repository) isImage(at config.OCI) error {
	return fmt.Errorf("%s at %s is a container image, and not a chart or manifests; check the URL, since a project often has its chart under another one",
		r, cmp.Or(at.Version, at.Digest))
}

// hasManifests reports whether a file may be a chart or a manifest. Most images have some YAML or JSON that is neither.
func hasManifests(files fetch.Tree) (found bool) {
	root := os.DirFS(files.Root)
	_ = fs.WalkDir(root, files.Path, func(name string, entry fs.DirEntry, err error) error { // The render reports what cannot be read.
		if err == nil && entry.Type().IsRegular() && (name == files.Path || tree.IsManifest(name)) {
			text, _ := fs.ReadFile(root, name)
			if found = bytes.Contains(text, []byte("apiVersion")); found {
				return fs.SkipAll
			}
		}
		return nil
	})
	return found
}

func (r *repository) verifiedContent(ctx context.Context, at config.OCI) (found content, err error) {
	manifest, err := r.manifest(ctx, r.name.Digest(at.Digest))
	if err != nil {
		return found, err
	}
	// Layers come in any order. Other tools than Helm and Flux push their one layer under a type of their own.
	layer, isKnown := layerOfType(manifest, chartLayer, legacyChartLayer, fluxLayer)
	isImage := !isKnown && (manifest.MediaType.IsIndex() || manifest.Config.MediaType.IsConfig())
	switch {
	case len(manifest.Layers) == 1:
		layer = manifest.Layers[0]
	case isImage:
		return found, r.isImage(at)
	case !isKnown:
		return found, fmt.Errorf("%s@%s is neither a Helm chart nor a Flux artifact; check that the URL does not name a container image", r, at.Digest)
	}
	if err := r.verify(ctx, at, manifest, layer); err != nil {
		return found, fmt.Errorf("verifying %s@%s: %w", r, at.Digest, err)
	}
	return content{layer, isImage}, nil
}

func layerOfType(manifest *v1.Manifest, mediaTypes ...string) (v1.Descriptor, bool) {
	for _, layer := range manifest.Layers {
		if slices.Contains(mediaTypes, string(layer.MediaType)) {
			return layer, true
		}
	}
	return v1.Descriptor{}, false
}
