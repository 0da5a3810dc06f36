package prune

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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
	var object *unstructured.Unstructured
	if err == nil {
		object, err = c.Client.FirstObject(ctx, resource.WithVersion(version))
	}
	switch {
	case err != nil:
		return "its objects cannot be listed: " + cluster.Explain(err, "list", resource)
	case object != nil:
		return fmt.Sprintf("it has objects; move or delete them first (kubectl get %s -A)", c.Live.Name)
	}
	return ""
}
