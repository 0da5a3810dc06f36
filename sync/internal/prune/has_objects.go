package prune

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// No setting lifts this guard, and a list that fails never counts as empty.
func hasObjects(ctx context.Context, c *Candidate) string {
	resource := crdspec.GroupResource(c.Live.Name)
	version, err := c.Client.ServedVersion(ctx, resource)
	if apierrors.IsNotFound(err) {
		return "it serves no version, so its objects cannot be listed; delete it by hand if it has none"
	}
	exist := false
	if err == nil {
		exist, err = c.Client.AnyObject(ctx, resource.WithVersion(version))
	}
	switch {
	case err != nil:
		return "its objects cannot be listed: " + cluster.Explain(err, "list", resource)
	case exist:
		return fmt.Sprintf("it has objects; move or delete them first (kubectl get %s -A)", c.Live.Name)
	}
	return ""
}
