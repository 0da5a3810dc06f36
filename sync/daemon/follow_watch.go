package daemon

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	gosync "sync"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/kube"
	"github.com/crdsync/crdsync/source"
)

// followWatches runs a watch for each followed resource while its CRD exists.
// Only runTerm calls cover, and the watches end with its context.
type followWatches struct {
	daemon  *daemon
	reader  *kube.Reader
	changed func(change)
	// stale asks for the sources to be expanded and covered again.
	stale func()

	running map[scope]context.CancelFunc
	workers gosync.WaitGroup
	// crds holds the names of the followed resources' CRDs.
	crds gosync.Map
}

// scope is one watch. A changed CRD may serve other versions, and gets a new one.
type scope struct {
	resource  schema.GroupResource
	namespace string
	crd       string
}

// change is a change to an object that may matter to a source.
type change struct {
	key objectKey
	// affectsMatches says that the object came, went or got other labels.
	affectsMatches bool
}

func isRelease(resource schema.GroupResource) bool {
	return resource.Resource == "helmreleases" || resource.Resource == "applications"
}

// cover starts the watches that the sources need, and stops the others.
func (w *followWatches) cover(ctx context.Context, sources []config.Source) {
	var reads []source.Read
	offline := source.NewLoader(source.Options{}) // What is watched does not depend on the cluster.
	for _, src := range sources {
		all, _ := offline.Reads(ctx, src)
		reads = append(reads, slices.DeleteFunc(all, func(r source.Read) bool { return !slices.Contains(r.Verbs, "watch") })...)
	}
	wanted := map[scope]bool{}
	for _, read := range reads {
		w.crds.Store(read.Resource.String(), true)
		everywhere := slices.ContainsFunc(reads, func(r source.Read) bool { return r.Resource == read.Resource && r.Namespace == "" })
		found, _, _ := w.daemon.crds.GetStore().GetByKey(read.Resource.String()) // The store has no errors.
		if crd, exists := found.(*metav1.PartialObjectMetadata); exists && (read.Namespace == "" || !everywhere) {
			wanted[scope{read.Resource, read.Namespace, fmt.Sprint(crd.UID, crd.Generation)}] = true
		}
	}
	for at, cancel := range w.running {
		if !wanted[at] {
			cancel()
			delete(w.running, at)
		}
	}
	for at := range wanted {
		if w.running[at] == nil {
			watching, cancel := context.WithCancel(ctx)
			w.running[at] = cancel
			w.workers.Go(func() { w.run(watching, at) })
		}
	}
}

// crdChanged has the watches covered again if the CRD is that of a followed resource.
func (w *followWatches) crdChanged(name string) {
	if _, followed := w.crds.Load(name); followed {
		w.stale()
	}
}

func (w *followWatches) run(ctx context.Context, at scope) {
	log := w.daemon.Log.With(zap.Stringer("resource", at.resource), zap.String("namespace", at.namespace))
	informer := cache.NewSharedIndexInformer(w.listWatch(at), &unstructured.Unstructured{}, 0, nil)
	notice := func(object any, affectsMatches bool) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			w.changed(change{objectKey{at.resource, name.Namespace, name.Name}, affectsMatches})
		}
	}
	warned := false
	// These three fail only on an informer that has started.
	_ = informer.SetTransform(summarize)
	_ = informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		if apierrors.IsForbidden(err) && !warned {
			log.Warn(`the watch is forbidden, so changes wait for the next poll; add the rules that "crdsync rbac" prints`)
			warned = true
		}
		log.Debug("the watch failed, and will be tried again", zap.Error(err))
	})
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { notice(object, true) },
		DeleteFunc: func(object any) { notice(object, true) },
		UpdateFunc: func(before, after any) {
			was, is := before.(*keptObject), after.(*keptObject)
			affectsMatches := !maps.Equal(was.Labels, is.Labels) || !was.DeletionTimestamp.Equal(is.DeletionTimestamp)
			if affectsMatches || was.digest != is.digest {
				notice(is, affectsMatches)
			}
		},
	})
	log.Debug("watch started")
	w.workers.Go(func() {
		// A release that went before the first list leaves no event.
		if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			w.stale()
		}
	})
	informer.RunWithContext(ctx)
	log.Debug("watch stopped")
}

// listWatch looks the version up each time, since a new CRD is not served at once.
func (w *followWatches) listWatch(at scope) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			client, err := w.reader.Resource(ctx, at.resource)
			if err != nil {
				return nil, err
			}
			return client.Namespace(at.namespace).List(ctx, opts)
		},
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			client, err := w.reader.Resource(ctx, at.resource)
			if err != nil {
				return nil, err
			}
			return client.Namespace(at.namespace).Watch(ctx, opts)
		},
	}
}

// keptObject is all that a watch keeps of an object.
type keptObject struct {
	metav1.PartialObjectMetadata
	// digest covers what following reads, and not what controllers write at each turn.
	digest [sha256.Size]byte
}

var followedFields = [][]string{
	{"spec"},
	{"status", "artifact", "revision"}, {"status", "artifact", "digest"}, {"status", "artifact", "url"},
	{"status", "sync", "revision"}, {"status", "sync", "revisions"}, {"status", "sync", "comparedTo"},
}

func summarize(item any) (any, error) {
	object, ok := item.(*unstructured.Unstructured)
	if !ok {
		return item, nil
	}
	var relevant []any
	for _, path := range followedFields {
		field, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
		relevant = append(relevant, field)
	}
	// Only a source has an artifact. A release's own progress changes nothing here.
	if _, isSource, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "artifact"); isSource {
		observed, _, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration")
		conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
		relevant = append(relevant, observed == object.GetGeneration(), slices.ContainsFunc(conditions, isStalled))
	}
	data, err := json.Marshal(relevant)
	small := &keptObject{digest: sha256.Sum256(data)}
	small.ObjectMeta = metav1.ObjectMeta{
		Namespace: object.GetNamespace(), Name: object.GetName(), ResourceVersion: object.GetResourceVersion(),
		Labels: object.GetLabels(), DeletionTimestamp: object.GetDeletionTimestamp(),
	}
	return small, err
}

func isStalled(condition any) bool {
	fields, _ := condition.(map[string]any)
	return fields["type"] == "Stalled" && fields["status"] == "True"
}
