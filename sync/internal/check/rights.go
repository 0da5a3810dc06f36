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

func mayMigrate(ctx context.Context, c *Change) ([]report.Finding, error) {
	if c.ReadOnly || !c.Retires() {
		return nil, nil
	}
	return nil, MayMigrate(ctx, c.Client, c.Live, c.trims(), c.Found())
}

// MayMigrate fails before the first write if a migration would fail halfway for want of a right.
func MayMigrate(ctx context.Context, client *cluster.Client, live *crdspec.CRD, trims bool, objects *scan.Result) error {
	if trims {
		if err := client.DryRunSetStoredVersions(ctx, live.Name); cluster.IsUnauthorized(err) {
			return lacksRight(err)
		}
	}
	if sample := objects.Of(scan.Exists).Sample; len(sample) > 0 {
		namespace, _ := path.Split(sample[0])
		resource := crdspec.GroupResource(live.Name).WithVersion(scan.ReadableVersion(live))
		if err := client.DryRunPatchObject(ctx, resource, strings.TrimSuffix(namespace, "/")); cluster.IsUnauthorized(err) {
			return lacksRight(fmt.Errorf("rewriting its objects is forbidden: %s", cluster.Explain(err, "patch", resource.GroupResource())))
		}
	}
	return nil
}

func lacksRight(err error) error {
	return fmt.Errorf(`%w; "crdsync rbac" prints the rights that it needs`, err)
}
