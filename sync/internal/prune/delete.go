package prune

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// Delete reads the CRD again, runs every guard on it, and deletes it straight
// after the last. It returns the reason of a guard that kept it, or "".
func Delete(ctx context.Context, c *Candidate) (reason string, err error) {
	if reason = c.Refusals.recent(c.Live.UID, c.Now); reason != "" {
		return reason, nil
	}
	reason, err = deleteUnlessHeld(ctx, c)
	if cluster.Admitter(err) != "" {
		reason, err = deleteWithAllowAnnotation(ctx, c)
	}
	switch {
	case cluster.IsUnauthorized(err):
		return `crdsync may not delete it; add the rule {apiGroups: ["apiextensions.k8s.io"], resources: ["customresourcedefinitions"], verbs: ["delete"]}`, nil
	case cluster.Admitter(err) != "":
		reason = fmt.Sprintf("the %s refuses to let it be deleted", cluster.Admitter(err))
		c.Refusals.add(c.Live.UID, reason, c.Now)
		return reason, nil
	case err != nil:
		return "", fmt.Errorf("deleting %s: %w", c.Live.Name, err)
	case reason != "":
		return reason, nil
	}
	awaitRemoval(ctx, c)
	return "", nil
}

func deleteUnlessHeld(ctx context.Context, c *Candidate) (reason string, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := c.Client.GetMetadata(ctx, c.Live.Name)
		if err != nil || live == nil {
			return err
		}
		c.Live = live
		if reason = Hold(ctx, c); reason != "" {
			return nil
		}
		if err := c.Client.Delete(ctx, live); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
	return reason, err
}

// deleteWithAllowAnnotation tries again with the annotation that the delete guard, an optional
// admission policy, asks for. Only a refused delete leads here, so other clusters never see it.
func deleteWithAllowAnnotation(ctx context.Context, c *Candidate) (reason string, err error) {
	if _, set := c.Live.Annotations[marks.AllowDelete]; !set {
		patch := cluster.MetadataPatch{
			Annotations:     map[string]*string{marks.AllowDelete: ptr.To(marks.Pruning)},
			ResourceVersion: c.Live.ResourceVersion,
		}
		_, err = c.Client.PatchMetadata(ctx, c.Live.Name, patch)
	}
	if err == nil {
		reason, err = deleteUnlessHeld(ctx, c)
	}
	if reason != "" || err != nil {
		if err := RestoreGuard(ctx, c.Client, c.Live.Name); err != nil {
			return "", err
		}
	}
	return reason, err
}

// GuardLifted reports whether crdsync annotated the CRD to get past the delete guard, and then did not delete it.
func GuardLifted(crd *cluster.Metadata) bool {
	return crd.Annotations[marks.AllowDelete] == marks.Pruning && crd.DeletionTimestamp == nil
}

// RestoreGuard removes the annotation that crdsync set for a delete. One that a person set stays.
func RestoreGuard(ctx context.Context, client *cluster.Client, name string) error {
	live, err := client.GetMetadata(ctx, name)
	if err == nil && live != nil && GuardLifted(live) {
		_, err = client.PatchMetadata(ctx, name, cluster.MetadataPatch{Annotations: map[string]*string{marks.AllowDelete: nil}})
	}
	if err != nil {
		return fmt.Errorf("removing the annotation %s from %s: %w", marks.AllowDelete, name, err)
	}
	return nil
}

// awaitRemoval gives the server a moment to finish, so that the next command
// finds the CRD gone. A CRD that another finalizer holds up is not a failure.
func awaitRemoval(ctx context.Context, c *Candidate) {
	_ = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 10*time.Second, true, func(ctx context.Context) (bool, error) {
		live, err := c.Client.GetMetadata(ctx, c.Live.Name)
		return live == nil || live.UID != c.Live.UID, err
	})
}

// The pause is long because each try lifts the delete guard for a moment, and no prune is urgent.
const refusalPause = time.Hour

// Refusals remembers the deletes that admission refused, so that a daemon does
// not try them at every poll. The zero value is ready for use.
type Refusals struct {
	byUID sync.Map
}

type refusal struct {
	reason string
	at     time.Time
}

func (r *Refusals) add(uid types.UID, reason string, now time.Time) {
	r.byUID.Store(uid, refusal{reason, now})
}

func (r *Refusals) recent(uid types.UID, now time.Time) string {
	stored, _ := r.byUID.Load(uid)
	if last, known := stored.(refusal); known && now.Sub(last.at) < refusalPause {
		return last.reason
	}
	r.byUID.Delete(uid)
	return ""
}
