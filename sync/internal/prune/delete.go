package prune

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// Delete puts the CRD as it is now before the guards, and deletes it straight
// after the last. It returns the reason of a guard that kept it, or "".
func Delete(ctx context.Context, c *Candidate) (held string, err error) {
	if held = c.Refusals.recent(c.Live.UID, c.Now); held != "" {
		return held, nil
	}
	held, err = deleteUnlessHeld(ctx, c)
	if cluster.Admitter(err) != "" {
		held, err = deletePastGuard(ctx, c)
	}
	switch {
	case cluster.IsUnauthorized(err):
		return `crdsync may not delete it; add the rule {apiGroups: ["apiextensions.k8s.io"], resources: ["customresourcedefinitions"], verbs: ["delete"]}`, nil
	case cluster.Admitter(err) != "":
		held = fmt.Sprintf("the %s refuses to let it be deleted", cluster.Admitter(err))
		c.Refusals.add(c.Live.UID, held, c.Now)
		return held, nil
	case err != nil:
		return "", fmt.Errorf("deleting %s: %w", c.Live.Name, err)
	case held != "":
		return held, nil
	}
	awaitRemoval(ctx, c)
	return "", nil
}

func deleteUnlessHeld(ctx context.Context, c *Candidate) (held string, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := c.Client.GetMetadata(ctx, c.Live.Name)
		if err != nil || live == nil {
			return err
		}
		c.Live = live
		if held = Hold(ctx, c); held != "" {
			return nil
		}
		if err := c.Client.Delete(ctx, live); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
	return held, err
}

// deletePastGuard sets the annotation that the delete guard asks for. Only a
// refused delete leads here, so other clusters never see it.
func deletePastGuard(ctx context.Context, c *Candidate) (held string, err error) {
	if _, set := c.Live.Annotations[marks.AllowDelete]; !set {
		patch := cluster.MetadataPatch{
			Annotations:     map[string]*string{marks.AllowDelete: ptr.To(marks.Pruning)},
			ResourceVersion: c.Live.ResourceVersion,
		}
		_, err = c.Client.PatchMetadata(ctx, c.Live.Name, patch)
	}
	if err == nil {
		held, err = deleteUnlessHeld(ctx, c)
	}
	if held != "" || err != nil {
		if err := RestoreGuard(ctx, c.Client, c.Live.Name); err != nil {
			return "", err
		}
	}
	return held, err
}

// GuardLifted reports whether crdsync set out to delete the CRD, and did not.
func GuardLifted(crd *cluster.Metadata) bool {
	return crd.Annotations[marks.AllowDelete] == marks.Pruning && crd.DeletionTimestamp == nil
}

// RestoreGuard removes the annotation that a delete left, and leaves a person's alone.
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
// finds the CRD gone. A finalizer of someone else's is no failure of ours.
func awaitRemoval(ctx context.Context, c *Candidate) {
	_ = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 10*time.Second, true, func(ctx context.Context) (bool, error) {
		live, err := c.Client.GetMetadata(ctx, c.Live.Name)
		return live == nil || live.UID != c.Live.UID, err
	})
}
