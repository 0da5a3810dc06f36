//go:build fleet

package fleet

import (
	"maps"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/test/corpus"
	"github.com/crdsync/crdsync/test/harness"
)

// history is how a release stood at one moment. All kinds share one etcd, so their resourceVersions give the order of what followed.
type history struct {
	*release
	resourceVersion string
	generations     map[string]int64
	deployments     map[string]string
}

func (r *release) recordHistory() *history {
	records, err := r.Core.CoreV1().Secrets(r.Namespace).List(r.Context(), helmRecords)
	r.Must(err)
	return &history{r, records.ResourceVersion, r.generations(), r.deployments()}
}

func generations(e *harness.Env) map[string]int64 {
	crds, err := metadata.NewForConfigOrDie(e.Config).Resource(crdspec.Resource).List(e.Context(), metav1.ListOptions{})
	e.Must(err)
	found := map[string]int64{}
	for _, crd := range crds.Items {
		found[crd.Name] = crd.Generation
	}
	return found
}

// generations has those of the new version's CRDs that exist.
func (r *release) generations() map[string]int64 {
	found, shipped := generations(r.Env), corpus.Get(r, r.chart, r.to).CRDs
	maps.DeleteFunc(found, func(name string, _ int64) bool { return shipped[name].Storage == "" })
	return found
}

// deployments returns the image of each.
func (r *release) deployments() map[string]string {
	list, err := r.Core.AppsV1().Deployments(r.Namespace).List(r.Context(), metav1.ListOptions{})
	r.Must(err)
	images := map[string]string{}
	for _, deployment := range list.Items {
		images[deployment.Name] = deployment.Spec.Template.Spec.Containers[0].Image
	}
	return images
}

// wantCRDsFirst looks at the cluster as it was when the upgrade's record was stored, which is the first thing that Helm writes.
// The CRDs have to be established by then, with the spec that they still have, and to have got there in one step.
func (h *history) wantCRDsFirst() {
	h.Helper()
	then, err := apiextensionsclient.NewForConfigOrDie(h.Config).ApiextensionsV1().CustomResourceDefinitions().List(h.Context(),
		metav1.ListOptions{ResourceVersion: h.recordStoredAt(), ResourceVersionMatch: metav1.ResourceVersionMatchExact})
	h.Must(err)
	now, usable := h.release.generations(), map[string]int64{}
	for _, crd := range then.Items {
		if now[crd.Name] > 0 && apihelpers.IsCRDConditionTrue(&crd, apiextensionsv1.Established) {
			usable[crd.Name] = crd.Generation
		}
		if now[crd.Name] > h.generations[crd.Name]+1 {
			h.Errorf("%s went from generation %d to %d", crd.Name, h.generations[crd.Name], now[crd.Name])
		}
	}
	wantEqual(h, "the number of CRDs", len(now), len(corpus.Get(h, h.chart, h.to).CRDs))
	wantEqual(h, "the established CRDs' generations at the record", usable, now)
	if maps.Equal(now, h.generations) {
		h.Error("the upgrade changed no CRD")
	}
}

// recordStoredAt returns the resourceVersion at which the next record was created.
func (h *history) recordStoredAt() string {
	records, err := h.Core.CoreV1().Secrets(h.Namespace).Watch(h.Context(), metav1.ListOptions{LabelSelector: "owner=helm,version=2", ResourceVersion: h.resourceVersion})
	h.Must(err)
	defer records.Stop()
	event := <-records.ResultChan()
	created, ok := event.Object.(metav1.Object)
	if !ok {
		h.Fatalf("watching the records: %v", event)
	}
	return created.GetResourceVersion()
}
