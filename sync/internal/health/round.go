package health

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// round is one look at the server. CRDs of a group share its documents.
type round struct {
	client *cluster.Client
	began  time.Time

	resources     map[schema.GroupVersion][]metav1.APIResource
	aggregated    sets.Set[schema.GroupVersionResource]
	hasAggregated bool
	// OpenAPI documents are large, so only those of one group are kept.
	openAPIGroup string
	openAPI      map[string]map[string]json.RawMessage
}

// lacks says what the server does not show yet, or returns "".
func (r *round) lacks(ctx context.Context, e *Expectation) (string, error) {
	if len(e.served) == 0 {
		crd, err := r.client.Get(ctx, e.name)
		if err != nil || crd == nil || !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) ||
			!apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.NamesAccepted) {
			return "it is not Established", err
		}
	}
	resource := crdspec.GroupResource(e.name)
	// Discovery lists only CRDs that are Established, under the names that were accepted.
	for _, version := range slices.Concat(e.served, e.withdrawn) {
		found, err := r.discover(ctx, resource.WithVersion(version))
		switch serves := slices.Contains(e.served, version); {
		case err != nil:
			return "", err
		case !serves && found != nil:
			return "discovery still lists " + version, nil
		case serves && (found == nil || !e.matches(found)):
			return "discovery does not show its version " + version, nil
		}
	}
	for _, version := range e.served {
		for _, name := range []string{"/scale", "/status"} {
			found, err := r.discover(ctx, schema.GroupVersionResource{Group: resource.Group, Version: version, Resource: resource.Resource + name})
			if err != nil || (found != nil) != slices.Contains(e.subresources, version+name) {
				return "discovery does not show the subresources of its version " + version, err
			}
		}
		if listed, err := r.inAggregated(ctx, resource.WithVersion(version)); err != nil || !listed {
			return "aggregated discovery does not list its version " + version, err
		}
	}
	for version, want := range e.schemas {
		got, err := r.published(ctx, schema.GroupVersion{Group: resource.Group, Version: version}, e.names.Kind)
		if err != nil || got != want {
			return "OpenAPI does not show its new schema for " + version, err
		}
		delete(e.schemas, version)
	}
	return "", nil
}

func (e *Expectation) matches(found *metav1.APIResource) bool {
	return found.Kind == e.names.Kind &&
		slices.Equal(found.ShortNames, e.names.ShortNames) && slices.Equal(found.Categories, e.names.Categories) &&
		(found.StorageVersionHash == "" || found.StorageVersionHash == e.storageHash)
}

func (r *round) discover(ctx context.Context, resource schema.GroupVersionResource) (*metav1.APIResource, error) {
	gv := resource.GroupVersion()
	resources, known := r.resources[gv]
	if !known {
		var err error
		if resources, err = r.client.Resources(ctx, gv); err != nil {
			return nil, err
		}
		if r.resources == nil {
			r.resources = map[schema.GroupVersion][]metav1.APIResource{}
		}
		r.resources[gv] = resources
	}
	if at := slices.IndexFunc(resources, func(found metav1.APIResource) bool { return found.Name == resource.Resource }); at >= 0 {
		return &resources[at], nil
	}
	return nil, nil
}

func (r *round) inAggregated(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	if r.aggregated == nil {
		var err error
		if r.aggregated, r.hasAggregated, err = r.client.AggregatedSince(ctx, r.began); err != nil {
			return false, err
		}
	}
	return !r.hasAggregated || r.aggregated.Has(resource), nil
}

func (r *round) published(ctx context.Context, gv schema.GroupVersion, kind string) (outline, error) {
	if gv.Group != r.openAPIGroup {
		r.openAPIGroup, r.openAPI = gv.Group, map[string]map[string]json.RawMessage{}
	}
	schemas, known := r.openAPI[gv.Version]
	if !known {
		var err error
		if schemas, err = r.client.OpenAPI(ctx, gv); err != nil {
			return outline{}, err
		}
		r.openAPI[gv.Version] = schemas
	}
	// The server names the schema of example.com/v1 Widget com.example.v1.Widget.
	labels := strings.Split(gv.Group, ".")
	slices.Reverse(labels)
	raw, ok := schemas[strings.Join(append(labels, gv.Version, kind), ".")]
	if !ok {
		return outline{}, nil
	}
	var props apiextensionsv1.JSONSchemaProps
	if err := json.Unmarshal(raw, &props); err != nil {
		return outline{}, fmt.Errorf("decoding the OpenAPI schema of %s: %w", kind, err)
	}
	return outlineOf(&props), nil
}
