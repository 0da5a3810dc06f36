// Package health waits until CRDs can be used. On an update, Established stays
// true throughout, so it asks discovery and OpenAPI what is really served.
package health

import (
	"context"
	"encoding/json"
	"errors"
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

const (
	firstPause   = 20 * time.Millisecond
	longestPause = 500 * time.Millisecond
	// Reading a whole CRD is costly, so its conditions are read only once it is late.
	diagnosePause = 3 * time.Second
)

// ErrChanged means that someone else wrote the CRD while it was awaited.
var ErrChanged = errors.New("another writer changed it before it became usable; sync again")

// Wait returns once every CRD is usable. progress is told how many are.
func Wait(ctx context.Context, client *cluster.Client, crds []*Expectation, progress func(usable int)) error {
	pending := slices.SortedStableFunc(slices.Values(crds), func(a, b *Expectation) int { return crdspec.CompareGroups(a.name, b.name) })
	diagnosed := time.Now()
	for pause := firstPause; ; pause = min(pause*3/2, longestPause) {
		s := snapshot{client: client, began: time.Now(), resources: map[schema.GroupVersion][]metav1.APIResource{}}
		// Every CRD has to become usable, so a poll stops at the first that is not.
		for ; len(pending) > 0; pending = pending[1:] {
			missing, err := s.missing(ctx, pending[0])
			if ctx.Err() != nil {
				return timedOut(ctx, pending)
			}
			// An API server that is restarting or busy is worth waiting for.
			if err != nil {
				missing = err.Error()
			}
			if pending[0].missing = missing; missing != "" {
				break
			}
		}
		progress(len(crds) - len(pending))
		if len(pending) == 0 {
			return nil
		}
		if time.Since(diagnosed) > diagnosePause {
			if err := diagnose(ctx, client, pending[0]); err != nil {
				return fmt.Errorf("%s: %w", pending[0].name, err)
			}
			diagnosed = time.Now()
		}
		select {
		case <-ctx.Done():
			return timedOut(ctx, pending)
		case <-time.After(pause):
		}
	}
}

func timedOut(ctx context.Context, pending []*Expectation) error {
	if pending[0].missing == "" {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%s is not usable yet, as %s: %w", pending[0].name, pending[0].missing, context.Cause(ctx))
}

// diagnose returns an error if waiting longer cannot help.
func diagnose(ctx context.Context, client *cluster.Client, e *Expectation) error {
	crd, err := client.Get(ctx, e.name)
	switch {
	case err != nil:
		return nil // A failed read is no reason to stop waiting.
	case crd == nil || crd.DeletionTimestamp != nil:
		return errors.New("it was deleted before it became usable; sync again")
	case !e.describes(crd):
		return ErrChanged
	}
	for _, kind := range []apiextensionsv1.CustomResourceDefinitionConditionType{apiextensionsv1.NamesAccepted, apiextensionsv1.Established} {
		condition := apihelpers.FindCRDCondition(crd, kind)
		if condition == nil || condition.Status != apiextensionsv1.ConditionFalse || condition.Reason == "Installing" {
			continue
		}
		// A name that another CRD is just giving up is refused for a moment.
		if e.refusedBefore {
			return fmt.Errorf("the API server reports %s=False (%s): %s; fix it in the source or with patches", kind, condition.Reason, condition.Message)
		}
		e.refusedBefore = true
		break
	}
	return nil
}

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
