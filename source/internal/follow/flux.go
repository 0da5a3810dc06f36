package follow

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"helm.sh/helm/v3/pkg/strvals"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/internal/helmvalues"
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
		DriftDetection struct{ Mode string }
		Values         map[string]any
		ValuesFrom     []valuesReference
		PostRenderers  []struct {
			Kustomize struct{ Patches []patch }
		}
	}
}

type valuesReference struct {
	Kind                        Kind
	Name, ValuesKey, TargetPath string
	Optional, Literal           bool
}

func (r Reader) helmReleaseParts(ctx context.Context, object *unstructured.Unstructured) ([]Part, error) {
	var release helmRelease
	if err := decode(object.Object, &release); err != nil {
		return nil, err
	}
	spec := release.Spec
	if spec.KubeConfig != nil {
		return nil, unfollowable("it has a kubeConfig, so it is for another cluster; run crdsync against that one, and %s", ownLocator)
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
		if mayPatchCRDs(renderer.Kustomize.Patches) {
			part.UnsupportedSetting = "postRenderers"
		}
	}
	part.Values, part.Secrets, err = r.valuesOf(ctx, release)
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
		if decode(object.Object, &h) == nil && h.Spec.KubeConfig == nil {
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

// valuesOf merges in Flux's order: valuesFrom, then values. An entry with a
// targetPath is the exception, and overrides values.
func (r Reader) valuesOf(ctx context.Context, release helmRelease) (merged map[string]any, secrets []types.UID, err error) {
	merged = map[string]any{}
	for _, from := range release.Spec.ValuesFrom {
		if from.Kind != configMap && from.Kind != Secret {
			return nil, nil, fmt.Errorf("valuesFrom names a %q; it has to be a ConfigMap or a Secret", from.Kind)
		}
		ref, key := Ref{from.Kind, release.Metadata.Namespace, from.Name}, cmp.Or(from.ValuesKey, "values.yaml")
		data, uid, err := r.Data(ctx, ref)
		text, found := data[key]
		if found && from.Kind == Secret {
			secrets = append(secrets, uid)
		}
		switch {
		case from.Optional && (errors.Is(err, errMissing) || err == nil && !found):
		case err != nil:
			return nil, nil, fmt.Errorf("valuesFrom: %w", err)
		case !found:
			return nil, nil, fmt.Errorf("valuesFrom: %s has no key %s; add it, or set valuesKey", ref, key)
		case from.TargetPath != "":
			// The nested maps are shared, which is how a targetPath comes to win over values.
			merged = helmvalues.Merge(merged, release.Spec.Values)
			if from.set(merged, string(text)) != nil { // The parser's error would quote the value.
				return nil, nil, fmt.Errorf("valuesFrom: the key %s of %s is not a value that --set takes for %s; escape its commas", key, ref, from.TargetPath)
			}
		default:
			values, err := helmvalues.Parse(text)
			if err != nil {
				return nil, nil, fmt.Errorf("valuesFrom: the key %s of %s: %w", key, ref, err)
			}
			merged = helmvalues.Merge(merged, values)
		}
	}
	return helmvalues.Merge(merged, release.Spec.Values), secrets, nil
}

func (v valuesReference) set(values map[string]any, text string) error {
	quoted := len(text) > 0 && text[0] == text[len(text)-1] && strings.ContainsAny(text[:1], `'"`)
	switch {
	case v.Literal:
		return strvals.ParseLiteralInto(v.TargetPath+"="+text, values)
	case quoted:
		return strvals.ParseIntoString(v.TargetPath+"="+strings.Trim(text, `'"`), values)
	}
	return strvals.ParseInto(v.TargetPath+"="+text, values)
}

// Sources returns the kinds of Flux object that a HelmRelease can lead to.
func Sources(artifact bool) []Kind {
	kinds := []Kind{helmChart, helmRepository, gitRepository, ociRepository}
	if artifact {
		kinds = append(kinds, externalArtifact)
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
		if from.Kind == configMap || from.Kind == Secret {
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
