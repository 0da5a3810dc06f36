package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/crschema"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

const rewriters = 4

type rewriter struct {
	*Migration
	attempt  *attempt
	resource schema.GroupResource
	storage  string
	schemas  map[string]*crschema.Schema
	// successor is the version that managedFields entries move to.
	successor string
	// renames is nil without a webhook, since a field then has the same path in every version.
	renames *renames
	// limiter paces the rewrites, since each is a write to etcd and an event for each watcher of the kind.
	limiter *rate.Limiter
}

func newRewriter(m *Migration, attempt *attempt) *rewriter {
	var set crschema.Set
	r := &rewriter{
		Migration: m, attempt: attempt, resource: crdspec.GroupResource(m.Live.Name), storage: crdspec.Storage(m.Live),
		schemas: set.Versions(m.Live), successor: scan.Successor(m.Next), limiter: rate.NewLimiter(rate.Limit(m.Rate), 1),
	}
	if crdspec.HasWebhook(m.Live) {
		r.renames = &renames{client: m.Client, resource: r.resource.WithVersion(r.successor), schema: r.schemas[r.successor], limiter: r.limiter, probed: sets.New[string]()}
	}
	return r
}

// rewriteAll lists and patches through the storage version, so that no other version prunes a value.
func (r *rewriter) rewriteAll(ctx context.Context) error {
	var (
		mu      sync.Mutex
		visited int
	)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(rewriters)
	listErr := r.Client.EachObject(ctx, cluster.Listing{Resource: r.resource.WithVersion(r.storage)}, func(object *unstructured.Unstructured) error {
		group.Go(func() error {
			if err := r.rewrite(ctx, object); err != nil {
				return fmt.Errorf("rewriting %s failed, so nothing was trimmed: %w", cluster.ObjectName(object), err)
			}
			r.attempt.stored.Store(object.GetUID(), true)
			mu.Lock()
			defer mu.Unlock()
			visited++
			r.Progress(visited)
			return nil
		})
		return ctx.Err()
	})
	if err := group.Wait(); err != nil {
		return err
	}
	if listErr != nil {
		return fmt.Errorf("listing the objects failed, so nothing was trimmed: %s", cluster.Explain(listErr, "list", r.resource))
	}
	return nil
}

func (r *rewriter) rewrite(ctx context.Context, object *unstructured.Unstructured) error {
	namespace, name := object.GetNamespace(), object.GetName()
	_, stored := r.attempt.stored.Load(object.GetUID())
	inOldVersion := len(r.Route.Stranded) > 0 && !stored
	verb, listed := "patch", object.GetResourceVersion()
	err := retry.RetryOnConflict(limit.ObjectConflicts, func() (err error) {
		if object == nil {
			if object, err = r.Client.GetObject(ctx, r.resource.WithVersion(r.storage), namespace, name); err != nil {
				verb = "get"
				return err
			}
			// Whoever wrote it in between has stored it in the final version. The resourceVersion
			// shows whether anyone did, since an admission webhook can answer with a conflict too.
			inOldVersion = inOldVersion && object.GetResourceVersion() == listed
		}
		if inOldVersion || slices.ContainsFunc(object.GetManagedFields(), r.isRemoved) {
			err = r.patch(ctx, object)
		}
		object = nil
		return err
	})
	switch {
	case err == nil, cluster.IsGone(err, r.resource, name):
		return nil
	case cluster.IsGone(err, corev1.Resource("namespaces"), namespace):
		return errors.New("its namespace no longer exists; create that again, and then delete the object or keep it")
	case apierrors.IsConflict(err):
		return errors.New("a client wrote it again before each try; sync again when it is quieter")
	}
	return errors.New(cluster.Explain(err, verb, r.resource))
}

func (r *rewriter) patch(ctx context.Context, object *unstructured.Unstructured) (err error) {
	if !r.MayRewrite {
		return errors.New("the object appeared after the check; set migrate: true (--migrate)")
	}
	// The server answers 200 to such a write, and wipes the managedFields or leaves them as they were.
	if paths := r.schemas[r.storage].Root(object.Object).Mistyped(); len(paths) > 0 {
		slices.Sort(paths)
		return fmt.Errorf("%s wants another type at %s; correct or remove those values", r.storage, prose.List(slices.Compact(paths), 5))
	}
	if err := cmp.Or(r.checkOwnersFit(object), r.limiter.Wait(ctx)); err != nil {
		return err
	}
	patch := cluster.MetadataPatch{ResourceVersion: object.GetResourceVersion()}
	if patch.ManagedFields, err = r.retarget(ctx, object); err != nil {
		return err
	}
	return r.Client.PatchObject(ctx, r.resource.WithVersion(r.versionFor(object.Object)), object.GetNamespace(), object.GetName(), patch)
}

// versionFor returns the version to patch an object through.
//
// A write fills in the defaults of its version. That counts as a change of content,
// which raises the generation and which a transition rule may refuse. An object that
// lacks them is still stored in a former version, and a write through that changes nothing.
func (r *rewriter) versionFor(object crschema.Object) string {
	if r.schemas[r.storage].LeavesAlone(object) {
		return r.storage
	}
	former := slices.DeleteFunc(slices.Clone(r.Live.Status.StoredVersions), func(v string) bool { return v == r.storage })
	for _, version := range former {
		// Behind a webhook, that version's form of the object is not known here.
		keepsObject := crdspec.HasWebhook(r.Live) && len(former) == 1 || !crdspec.HasWebhook(r.Live) && r.schemas[version].LeavesAlone(object)
		if keepsObject && crdspec.Serves(r.Live, version) {
			return version
		}
	}
	return r.storage
}
