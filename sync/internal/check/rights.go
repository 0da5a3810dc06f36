package check

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// mayMigrate fails before the first write if a migration would fail halfway for want of a right.
func mayMigrate(ctx context.Context, c *Change) ([]report.Finding, error) {
	if c.ReadOnly || !c.Retires() {
		return nil, nil
	}
	if c.trims() {
		if err := c.Client.DryRunSetStoredVersions(ctx, c.Live.Name); cluster.IsUnauthorized(err) {
			return nil, lacksRight(err)
		}
	}
	if sample := c.Found().Of(scan.Exists).Sample; len(sample) > 0 {
		namespace, _ := path.Split(sample[0])
		resource := crdspec.GroupResource(c.Live.Name).WithVersion(scan.ReadableVersion(c.Live))
		if err := c.Client.DryRunPatchObject(ctx, resource, strings.TrimSuffix(namespace, "/")); cluster.IsUnauthorized(err) {
			return nil, lacksRight(fmt.Errorf("rewriting its objects is forbidden: %s", cluster.Explain(err, "patch", resource.GroupResource())))
		}
	}
	return nil, nil
}

func lacksRight(err error) error {
	return fmt.Errorf(`%w; "crdsync rbac" prints the rights that it needs`, err)
}
