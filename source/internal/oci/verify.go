package oci

import (
	"cmp"
	"context"
	"errors"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/source/internal/verify"
	"github.com/crdsync/crdsync/source/internal/web"
)

const (
	payloadLayer        = "application/vnd.dev.cosign.simplesigning.v1+json"
	bundleLayerPrefix   = "application/vnd.dev.sigstore.bundle"
	signatureAnnotation = "dev.cosignproject.cosign/signature"
)

func (r *repository) verify(ctx context.Context, at config.OCI, manifest *v1.Manifest, content v1.Descriptor) error {
	if r.env.Keys.Cosign != nil {
		if err := r.verifyCosign(ctx, at.Digest); err != nil {
			return err
		}
	}
	if r.env.Keys.Helm == nil {
		return nil
	}
	layer, ok := layerOfType(manifest, provenanceLayer)
	if !ok {
		return errors.New("it has no provenance layer, which verify.helmKeyring demands; push it with its .prov file")
	}
	provenance, err := r.readSignature(ctx, layer)
	if err != nil {
		return err
	}
	chart := r.listed
	// As in Helm, the last part of the repository is the chart's name.
	chart.Name, chart.Digest = cmp.Or(chart.Name, path.Base(r.name.RepositoryStr())), content.Digest.String()
	// A tag like latest or 1.2 claims no version.
	if chart.Version == "" && semtag.IsExact(at.Version) {
		chart.Version = at.Version
	}
	return verify.Provenance(r.env.Keys.Helm, provenance, chart)
}

// verifyCosign looks for one good signature, first under the tag that cosign 2
// uses and then among the referrers, where cosign 3 puts it.
func (r *repository) verifyCosign(ctx context.Context, digest string) error {
	failure := errors.New("it has no cosign signature, which verify.cosignKey demands")
	signedIn := func(ref name.Reference) bool {
		manifest, err := r.manifest(ctx, ref)
		if err != nil {
			if !web.IsNotFound(err) {
				failure = err
			}
			return false
		}
		for _, layer := range manifest.Layers {
			if layer.MediaType == payloadLayer || strings.HasPrefix(string(layer.MediaType), bundleLayerPrefix) {
				if failure = r.verifyLayer(ctx, layer, digest); failure == nil {
					return true
				}
			}
		}
		return false
	}
	if signedIn(r.name.Tag(strings.Replace(digest, ":", "-", 1) + ".sig")) {
		return nil
	}
	index, err := remote.Referrers(r.name.Digest(digest), remote.WithContext(ctx), remote.Reuse(r.puller))
	if err != nil {
		return r.explain(err)
	}
	referrers, err := index.IndexManifest()
	if err != nil {
		return r.explain(err)
	}
	// Registries do not agree on a referrer's artifactType, so its layers decide.
	for _, referrer := range referrers.Manifests {
		if signedIn(r.name.Digest(referrer.Digest.String())) {
			return nil
		}
	}
	return failure
}

func (r *repository) verifyLayer(ctx context.Context, layer v1.Descriptor, digest string) error {
	data, err := r.readSignature(ctx, layer)
	if err != nil {
		return err
	}
	if layer.MediaType == payloadLayer {
		return r.env.Keys.Cosign.Payload(data, layer.Annotations[signatureAnnotation], digest)
	}
	return r.env.Keys.Cosign.Bundle(data, digest)
}
