package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"

	fluxkustomize "github.com/fluxcd/pkg/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/resource"

	"github.com/crdsync/crdsync/source/internal/follow"
)

type postBuild struct {
	Substitute     map[string]string
	SubstituteFrom []struct {
		Kind     follow.Kind
		Name     string
		Optional bool
	}
	SubstituteStrategy string
}

// variables are those of one Kustomization.
type variables struct {
	Values map[string]variable
	// Missing, if set, describes what may define any other variable.
	Missing string
	// Always has defaults filled in even if there is no variable.
	Always bool

	unknown follow.Placeholders
}

type variable struct {
	Value    string
	IsSecret bool
}

// variablesOf follows Flux's order, in which the last one wins.
func (f *finder) variablesOf(ctx context.Context, parent *follow.Manifest, settings *postBuild) (variables, error) {
	v := variables{Values: map[string]variable{}, unknown: f.folder.Unknown}
	if settings == nil {
		return v, nil
	}
	for _, from := range settings.SubstituteFrom {
		ref := follow.Ref{Kind: from.Kind, Namespace: parent.Ref.Namespace, Name: from.Name}
		data, _, err := f.reader().Data(ctx, ref)
		switch why := follow.WhyUnknown(ref, err, from.Optional); {
		case errors.Is(err, follow.ErrEncrypted):
			// SOPS leaves the keys readable.
			var keys struct{ Data, StringData map[string]any }
			err = follow.Decode(f.folder.Manifests[ref].Object, &keys)
			for _, names := range []map[string]any{keys.Data, keys.StringData} {
				for name := range names {
					v.Values[name] = v.placeholder(name, why)
				}
			}
		case errors.Is(err, follow.ErrMissing):
			v.Missing, err = cmp.Or(v.Missing, why), nil
		}
		if err != nil {
			return v, fmt.Errorf("postBuild.substituteFrom: %w", err)
		}
		for name, value := range data {
			v.Values[name] = variable{string(value), from.Kind == follow.Secret || f.folder.Manifests[ref].HoldsSecrets}
		}
	}
	for name, value := range settings.Substitute {
		v.Values[name] = variable{value, parent.HoldsSecrets}
	}
	v.Always = settings.SubstituteStrategy == "Always" || len(v.Values) > 0
	return v, nil
}

func (v variables) placeholder(name, from string) variable {
	return variable{Value: v.unknown.For(fmt.Sprintf("the variable %s, perhaps from %s", name, from))}
}

var variableName = regexp.MustCompile(`\$\{#?([A-Za-z_]\w*)`)

// substitute returns what finishes a resource as kustomize-controller does. A failure is only that resource's.
func (v variables) substitute(ctx context.Context, labels map[string]string) func(*resource.Resource) follow.Manifest {
	return func(r *resource.Resource) (notes follow.Manifest) {
		if len(labels) > 0 {
			all := r.GetLabels()
			maps.Copy(all, labels)
			_ = r.SetLabels(all) // Kustomize has made sure that it has metadata.
		}
		if !v.Always && v.Missing == "" {
			return notes
		}
		used := map[string]any{}
		for _, match := range variableName.FindAllStringSubmatch(r.MustString(), -1) {
			found, isKnown := v.Values[match[1]]
			if !isKnown && v.Missing != "" {
				found, isKnown = v.placeholder(match[1], v.Missing), true
			}
			if isKnown {
				used[match[1]], notes.HoldsSecrets = found.Value, notes.HoldsSecrets || found.IsSecret
			}
		}
		settings := unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"postBuild": map[string]any{"substitute": used}}}}
		// The library's error may quote a value.
		if _, err := fluxkustomize.SubstituteVariables(ctx, nil, settings, r, fluxkustomize.SubstituteWithDryRun(true), fluxkustomize.SubstituteWithAlways(true)); err != nil {
			notes.Problem = "its variables cannot be substituted, or it is no YAML afterwards; quote each ${variable}, and write any other as $${this}"
		}
		return notes
	}
}
