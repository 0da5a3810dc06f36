package migrate

import (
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
	"k8s.io/client-go/util/retry"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

const (
	// Every rewrite is a write to etcd and an event for each watcher of the kind.
	rewritesPerSecond = 100
	rewriters         = 4
)

type rewriter struct {
	*Migration
	resource schema.GroupResource
	// through is the version to list and patch through: the storage version, so
	// that no other prunes on the way.
	through string
	// former, if set, is the only other version that objects can be stored in.
	former      string
	lacksValues func(map[string]any) bool
	mistyped    func(map[string]any) []string
	limiter     *rate.Limiter
}

type outcome struct {
	visited, rewritten int
	example            string
}

func newRewriter(m *Migration) (*rewriter, error) {
	r := &rewriter{
		Migration: m,
		resource:  crdspec.GroupResource(m.Live.Name),
		through:   crdspec.Storage(m.Live),
		mistyped:  scan.Mistyped(m.Live, crdspec.Storage(m.Live)),
		limiter:   rate.NewLimiter(rewritesPerSecond, rewriters),
	}
	if !crdspec.Serves(m.Live, r.through) {
		readable := scan.ReadableVersions(m.Live)
		if len(readable) == 0 {
			return nil, scan.ErrNothingServed
		}
		r.through = readable[0]
	}
	others := slices.DeleteFunc(slices.Clone(m.Live.Status.StoredVersions), func(v string) bool { return v == r.through })
	if len(others) == 1 && crdspec.Serves(m.Live, others[0]) && r.through == crdspec.Storage(m.Live) {
		r.former, r.lacksValues = others[0], scan.LacksDefaults(m.Live, r.through)
	}
	return r, nil
}

// pass patches every object. One that is as it should be comes back unchanged.
func (r *rewriter) pass(ctx context.Context) (outcome, error) {
	var (
		mu     sync.Mutex
		result outcome
	)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(rewriters)
	listing := cluster.Listing{Resource: r.resource.WithVersion(r.through), OutlastCompaction: true}
	listErr := r.Client.EachObject(ctx, listing, func(object *unstructured.Unstructured) error {
		name := cluster.ObjectName(object)
		group.Go(func() error {
			changed, err := r.rewrite(ctx, object)
			if err != nil {
				return fmt.Errorf("rewriting %s failed, so nothing was trimmed: %w", name, err)
			}
			mu.Lock()
			defer mu.Unlock()
			if result.visited++; changed {
				result.rewritten++
				result.example = name
			}
			r.Progress(result.visited)
			return nil
		})
		return ctx.Err()
	})
	if err := group.Wait(); err != nil {
		return result, err
	}
	if listErr != nil {
		return result, fmt.Errorf("listing the objects failed, so nothing was trimmed: %s", cluster.Explain(listErr, "list", r.resource))
	}
	return result, nil
}

func (r *rewriter) rewrite(ctx context.Context, object *unstructured.Unstructured) (changed bool, err error) {
	if !r.MayRewrite {
		return false, errors.New("the object appeared after the check; set migrate: true (--migrate)")
	}
	namespace, name := object.GetNamespace(), object.GetName()
	verb := "patch"
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := r.limiter.Wait(ctx); err != nil {
			return err
		}
		if object == nil {
			fresh, err := r.Client.GetObject(ctx, r.resource.WithVersion(r.through), namespace, name)
			if err != nil {
				verb = "get"
				return err
			}
			object = fresh
		}
		changed, err = r.patch(ctx, object)
		object = nil
		return err
	})
	switch {
	case err == nil, isGone(err, r.resource, name):
		return changed, nil
	case isGone(err, corev1.Resource("namespaces"), namespace):
		return false, errors.New("its namespace no longer exists; create that again, and then delete the object or keep it")
	case apierrors.IsConflict(err):
		return true, nil // Too busy to catch; the next pass tries again.
	}
	return false, errors.New(cluster.Explain(err, verb, r.resource))
}

func (r *rewriter) patch(ctx context.Context, object *unstructured.Unstructured) (changed bool, err error) {
	// The server answers 200 to such a write, and wipes the managedFields or leaves them as they were.
	if paths := r.mistyped(object.Object); len(paths) > 0 {
		slices.Sort(paths)
		return false, fmt.Errorf("%s wants another type at %s; correct or remove those values", crdspec.Storage(r.Live), prose.List(slices.Compact(paths), 5))
	}
	patch := cluster.MetadataPatch{ResourceVersion: object.GetResourceVersion()}
	if patch.ManagedFields, err = retarget(object.GetManagedFields(), r.Next); err != nil {
		return false, err
	}
	// A write fills in the defaults of its version, which counts as a change of
	// content. An object that lacks them is still stored in the former version,
	// and a write through that one changes nothing.
	version := r.through
	if r.former != "" && r.lacksValues(object.Object) {
		version = r.former
	}
	resourceVersion, err := r.Client.PatchObject(ctx, r.resource.WithVersion(version), object.GetNamespace(), object.GetName(), patch)
	return err == nil && resourceVersion != patch.ResourceVersion, err
}

// isGone reports whether just this object was not found. A version that is not
// served is a 404 too, and so is a missing namespace.
func isGone(err error, resource schema.GroupResource, name string) bool {
	var status *apierrors.StatusError
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) || !errors.As(err, &status) {
		return false
	}
	details := status.ErrStatus.Details
	return details != nil && details.Group == resource.Group && details.Kind == resource.Resource && details.Name == name
}
