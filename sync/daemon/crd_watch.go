package daemon

import (
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/inventory"
)

// crdWatch keeps the metadata of every CRD, and no schema.
type crdWatch struct {
	cache.SharedIndexInformer
}

// newCRDWatch calls changed with a CRD's name, and the sources that it was and is marked for.
func newCRDWatch(restConfig *rest.Config, changed func(name string, owners ...string)) (*crdWatch, error) {
	client, err := metadata.NewForConfig(restConfig)
	if err != nil {
		return nil, err
	}
	informer := metadatainformer.NewFilteredMetadataInformer(client, crdspec.Resource, metav1.NamespaceAll, 0, nil, nil).Informer()
	sourceOf := func(crd *metav1.PartialObjectMetadata) string { return crd.Labels[inventory.SourceLabel] }
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) {
			crd := object.(*metav1.PartialObjectMetadata)
			changed(crd.Name, sourceOf(crd))
		},
		UpdateFunc: func(before, after any) {
			if was, is := before.(*metav1.PartialObjectMetadata), after.(*metav1.PartialObjectMetadata); mayBeDrift(was, is) {
				changed(is.Name, sourceOf(was), sourceOf(is))
			}
		},
		DeleteFunc: func(object any) {
			if crd, ok := object.(*metav1.PartialObjectMetadata); ok {
				changed(crd.Name, sourceOf(crd))
			} else if name, err := cache.DeletionHandlingMetaNamespaceKeyFunc(object); err == nil {
				changed(name)
			}
		},
	})
	return &crdWatch{informer}, errors.Join(err, informer.SetTransform(dropLastApplied))
}

// mayBeDrift leaves out the status, and the annotation that a prune sets and,
// if its delete fails, takes back: each try would set off the next.
func mayBeDrift(was, is *metav1.PartialObjectMetadata) bool {
	before, after := maps.Clone(was.Annotations), maps.Clone(is.Annotations)
	delete(before, marks.AllowDelete)
	delete(after, marks.AllowDelete)
	return was.UID != is.UID || was.Generation != is.Generation || !was.DeletionTimestamp.Equal(is.DeletionTimestamp) ||
		!maps.Equal(was.Labels, is.Labels) || !maps.Equal(before, after)
}

// dropLastApplied removes kubectl's copy of the whole CRD.
func dropLastApplied(object any) (any, error) {
	if crd, ok := object.(*metav1.PartialObjectMetadata); ok {
		delete(crd.Annotations, corev1.LastAppliedConfigAnnotation)
	}
	return object, nil
}

func (w *crdWatch) list() []*metav1.PartialObjectMetadata {
	objects := w.GetStore().List()
	crds := make([]*metav1.PartialObjectMetadata, len(objects))
	for i, object := range objects {
		crds[i] = object.(*metav1.PartialObjectMetadata)
	}
	return crds
}
