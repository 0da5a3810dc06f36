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

// snapshot caches discovery and OpenAPI for one poll, so that the CRDs of a group share their documents.
type snapshot struct {
	client *cluster.Client
	began  time.Time

	resources     map[schema.GroupVersion][]metav1.APIResource
	aggregated    sets.Set[schema.GroupVersionResource]
	hasAggregated bool
	// OpenAPI documents are large, so only those of one group are kept.
	openAPIGroup string
	openAPI      map[string]map[string]json.RawMessage
}

// missing says what the server does not show yet, or returns "".
func (s *snapshot) missing(ctx context.Context, e *Expectation) (string, error) {
	if len(e.served) == 0 {
		crd, err := s.client.Get(ctx, e.name)
		if err != nil || crd == nil || !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) ||
			!apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.NamesAccepted) {
			return "it is not Established", err
		}
	}
	resource := crdspec.GroupResource(e.name)
	// Discovery lists only CRDs that are Established, under the names that were accepted.
	for _, version := range slices.Concat(e.served, e.withdrawn) {
		found, err := s.discover(ctx, resource.WithVersion(version))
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
			found, err := s.discover(ctx, schema.GroupVersionResource{Group: resource.Group, Version: version, Resource: resource.Resource + name})
			if err != nil || (found != nil) != slices.Contains(e.subresources, version+name) {
				return "discovery does not show the subresources of its version " + version, err
			}
		}
		if listed, err := s.inAggregated(ctx, resource.WithVersion(version)); err != nil || !listed {
			return "aggregated discovery does not list its version " + version, err
		}
	}
	for version, want := range e.schemas {
		got, err := s.published(ctx, schema.GroupVersion{Group: resource.Group, Version: version}, e.names.Kind)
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

func (s *snapshot) discover(ctx context.Context, resource schema.GroupVersionResource) (*metav1.APIResource, error) {
	gv := resource.GroupVersion()
	resources, known := s.resources[gv]
	if !known {
		var err error
		if resources, err = s.client.Resources(ctx, gv); err != nil {
			return nil, err
		}
		s.resources[gv] = resources
	}
	if at := slices.IndexFunc(resources, func(found metav1.APIResource) bool { return found.Name == resource.Resource }); at >= 0 {
		return &resources[at], nil
	}
	return nil, nil
}

func (s *snapshot) inAggregated(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	if s.aggregated == nil {
		var err error
		if s.aggregated, s.hasAggregated, err = s.client.AggregatedSince(ctx, s.began); err != nil {
			return false, err
		}
	}
	return !s.hasAggregated || s.aggregated.Has(resource), nil
}

func (s *snapshot) published(ctx context.Context, gv schema.GroupVersion, kind string) (schemaDigest, error) {
	if gv.Group != s.openAPIGroup {
		s.openAPIGroup, s.openAPI = gv.Group, map[string]map[string]json.RawMessage{}
	}
	schemas, known := s.openAPI[gv.Version]
	if !known {
		var err error
		if schemas, err = s.client.OpenAPI(ctx, gv); err != nil {
			return schemaDigest{}, err
		}
		s.openAPI[gv.Version] = schemas
	}
	// The server names the schema of example.com/v1 Widget com.example.v1.Widget.
	labels := strings.Split(gv.Group, ".")
	slices.Reverse(labels)
	raw, ok := schemas[strings.Join(append(labels, gv.Version, kind), ".")]
	if !ok {
		return schemaDigest{}, nil
	}
	var props apiextensionsv1.JSONSchemaProps
	if err := json.Unmarshal(raw, &props); err != nil {
		return schemaDigest{}, fmt.Errorf("decoding the OpenAPI schema of %s: %w", kind, err)
	}
	return digestOf(&props), nil
}
