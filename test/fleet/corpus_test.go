//go:build fleet

package fleet

import (
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/test/corpus"
	"github.com/crdsync/crdsync/test/harness"
)

func TestWithoutObjectsEachUpgradeIsAdmitted(t *testing.T) {
	projects, groups := map[string][]corpus.Entry{}, sets.New[string]()
	for _, entry := range corpus.All(t) {
		isServable := true
		for name, crd := range entry.CRDs {
			groups.Insert(crdspec.GroupResource(name).Group)
			isServable = isServable && crd.APIVersion == crdspec.Resource.GroupVersion().String()
		}
		if isServable {
			projects[entry.Name] = append(projects[entry.Name], entry)
		}
	}
	e := harness.Isolated(t)
	crdsync := e.InstallChart(fmt.Sprintf("{admission: {enabled: true, crds: {failurePolicy: Fail}}, rbac: {readOnlyGroups: [%s]}}", strings.Join(sets.List(groups), ",")))
	reviews := func(verdict string) int {
		return int(crdsync.Pod.Metric(fmt.Sprintf(`crdsync_admission_reviews_total{verdict=%q,webhook="crds"}`, verdict)))
	}
	for name, versions := range projects {
		if len(versions) < 2 {
			continue
		}
		t.Run(name, func(t *testing.T) {
			e, installed := harness.On(t, e.ControlPlane), sets.New[string]()
			// Some projects ship the same CRDs as others.
			defer func() {
				for crd := range installed {
					e.DeleteCRD(crd)
				}
			}()
			for _, entry := range versions {
				changed, admittedBefore := 0, reviews("admitted")
				for _, crd := range e.Parse(e.RenderEntry(entry)) {
					if changesSpec(e, entry, crd) {
						changed++
					}
					installed.Insert(crd.GetName())
				}
				if t.Logf("%s changed %d CRDs", entry.Version, changed); reviews("admitted")-admittedBefore < changed {
					t.Errorf("crdsync admitted only %d", reviews("admitted")-admittedBefore)
				}
			}
		})
	}
	wantEqual(t, "reviews that were unchecked", reviews("unchecked"), 0)
}

// changesSpec applies a CRD. One that the server itself refuses is made anew, so that the next version meets it.
func changesSpec(e *harness.Env, entry corpus.Entry, crd *unstructured.Unstructured) bool {
	apply := func() (*unstructured.Unstructured, error) {
		return e.Dynamic.Resource(crdspec.Resource).Apply(e.Context(), crd.GetName(), crd, metav1.ApplyOptions{FieldManager: "kustomize-controller", Force: true})
	}
	live := e.CRD(crd.GetName())
	applied, err := apply()
	if apierrors.IsInvalid(err) && live != nil {
		e.Logf("the server refuses %s: %v", entry.Version, err)
		e.DeleteCRD(live.Name)
		live = nil
		applied, err = apply()
	}
	if err != nil {
		e.Errorf("%s of %s: %v", crd.GetName(), entry.Version, err)
		return false
	}
	e.AwaitEstablished(crd.GetName())
	return live != nil && applied.GetGeneration() > live.Generation
}
