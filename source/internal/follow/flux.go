package follow

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/source/internal/render/kustomize"
)

// helmRelease is what matters here of https://fluxcd.io/flux/components/helm/api/v2/.
type helmRelease struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Chart                        *struct{ Spec chartSpec }
		ChartRef                     *Ref
		KubeConfig                   *struct{}
		ReleaseName, TargetNamespace string
		StorageNamespace             string
		Install, Upgrade             struct {
			CRDs           string
			PreserveValues bool
		}
		DriftDetection     struct{ Mode string }
		Values             map[string]any
		ValuesFrom         []valuesReference
		PostRenderStrategy string
		PostRenderers      []struct {
			Kustomize struct{ Patches []kustomize.Patch }
		}
	}
}

func (r Reader) helmReleaseParts(ctx context.Context, object *unstructured.Unstructured) ([]Part, error) {
	var release helmRelease
	if err := Decode(object.Object, &release); err != nil {
		return nil, err
	}
	spec := release.Spec
	if spec.KubeConfig != nil {
		return nil, unfollowable("it has a kubeConfig, so it is for another cluster; run crdsync against that one, and %s", ownLocator)
	}
	unknown := r.placeholders()
	if err := unknown.check("its name or its chart depends", release.name(), release.namespace(), spec.Chart, spec.ChartRef); err != nil {
		return nil, err
	}
	part, err := r.chartOf(ctx, release)
	if err != nil {
		return nil, err
	}
	part.ReleaseName, part.Namespace = release.name(), release.namespace()
	part.WatchesDrift = cmp.Or(spec.DriftDetection.Mode, "disabled") != "disabled"
	// helm-controller defaults upgrade.crds to Create too, contrary to its docs.
	part.SkipsCRDs = spec.Install.CRDs == "Skip" && spec.Upgrade.CRDs == "Skip"
	if spec.Upgrade.PreserveValues {
		part.UnsupportedSetting = "upgrade.preserveValues"
	}
	for _, renderer := range spec.PostRenderers {
		if patches := kustomize.ForCRDs(renderer.Kustomize.Patches); len(patches) > 0 {
			part.PostRenderers = kustomize.PostRenderers{Patches: append(part.PostRenderers.Patches, patches), SkipHooks: spec.PostRenderStrategy == "nohooks"}
		}
	}
	if err := cmp.Or(unknown.check("its chart depends", part.Origin, part.ValuesFiles), unknown.check("its postRenderers depend", part.PostRenderers)); err != nil {
		return nil, err
	}
	part.placeholders = Placeholders{}
	maps.Copy(part.placeholders, unknown)
	err = r.readValues(ctx, release, &part)
	return []Part{part}, err
}

// Names are what a HelmRelease goes by. source.HelmRelease documents them.
type Names struct {
	Object, Release, Records types.NamespacedName
}

// Names returns those of the matches that deploy to this cluster.
func (r Reader) Names(ctx context.Context, glob Ref, selector string) (all []Names, err error) {
	objects, err := r.matching(ctx, glob, selector)
	for _, object := range objects {
		var h helmRelease
		if Decode(object.Object, &h) == nil && h.Spec.KubeConfig == nil {
			all = append(all, Names{
				Object:  types.NamespacedName{Namespace: h.Metadata.Namespace, Name: h.Metadata.Name},
				Release: types.NamespacedName{Namespace: h.namespace(), Name: h.name()},
				Records: types.NamespacedName{Namespace: cmp.Or(h.Spec.StorageNamespace, h.Metadata.Namespace), Name: h.name()},
			})
		}
	}
	return all, err
}

func (h helmRelease) namespace() string {
	return cmp.Or(h.Spec.TargetNamespace, h.Metadata.Namespace)
}

// name is the Helm release's, shortened as helm-controller does.
func (h helmRelease) name() string {
	const longest, hashLength = 53, 12
	name := cmp.Or(h.Spec.ReleaseName, strings.TrimPrefix(h.Spec.TargetNamespace+"-"+h.Metadata.Name, "-"))
	if len(name) <= longest {
		return name
	}
	return fmt.Sprintf("%s-%x", name[:longest-hashLength-1], sha256.Sum256([]byte(name)))[:longest]
}

// Sources returns the kinds of Flux object that a HelmRelease can lead to.
func Sources(artifact bool) []Kind {
	kinds := []Kind{helmChart, helmRepository, GitRepository, ociRepository}
	if artifact {
		kinds = append(kinds, ExternalArtifact)
	}
	return kinds
}

// Named returns the ConfigMaps and Secrets that a HelmRelease's values come
// from and, if withLogin is set, those that hold its source's credentials.
// After an error it returns what it has found.
func (r Reader) Named(ctx context.Context, ref Ref, withLogin bool) (named []Ref, err error) {
	var release helmRelease
	if err := r.read(ctx, ref, &release); err != nil || release.Spec.KubeConfig != nil {
		return nil, err
	}
	for _, from := range release.Spec.ValuesFrom {
		if from.Kind == ConfigMap || from.Kind == Secret {
			named = append(named, Ref{from.Kind, ref.Namespace, from.Name})
		}
	}
	if !withLogin || r.Artifact {
		return named, nil
	}
	chart, err := r.chartSourceOf(ctx, release)
	if err != nil || !chart.isFetchable() {
		return named, err
	}
	repository, err := r.source(ctx, chart.repository)
	return append(named, repository.secrets()...), err
}
