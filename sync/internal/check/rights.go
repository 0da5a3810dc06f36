package check

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// mayMigrate fails before the first write if a migration would fail halfway for want of a right.
func mayMigrate(ctx context.Context, c *Change) (_ []report.Finding, err error) {
	if c.ReadOnly || !c.Retires() {
		return nil, nil
	}
	if c.trims() {
		err = c.Client.MaySetStoredVersions(ctx, c.Live.Name)
	}
	if sample := c.Found().Of(scan.Exists).Sample; err == nil && len(sample) > 0 {
		namespace, _ := path.Split(sample[0])
		resource := crdspec.GroupResource(c.Live.Name).WithVersion(scan.ReadableVersion(c.Live))
		err = c.Client.MayPatchObjects(ctx, resource, strings.TrimSuffix(namespace, "/"))
	}
	return nil, lacksRight(err)
}

func lacksRight(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf(`%w; "crdsync rbac" prints the rights that it needs`, err)
}
