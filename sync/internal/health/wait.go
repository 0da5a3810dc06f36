// Package health waits until CRDs can be used. On an update, Established stays
// true throughout, so it asks discovery and OpenAPI what is really served.
package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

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
