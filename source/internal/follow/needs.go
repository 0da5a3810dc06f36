package follow

import (
	"context"
)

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
