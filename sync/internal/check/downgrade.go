package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/internal/schemadiff"
	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/merge"
)

const bundleVersion = "gateway.networking.k8s.io/bundle-version"

func downgrade(_ context.Context, c *Change) ([]report.Finding, error) {
	allow, older := c.allowing(report.Downgrade), olderSource(c)
	if older != "" && c.mayKeepNewer() {
		return c.allowable(report.Downgrade, older, "To roll the operator back and keep the newer CRDs, set keepNewer: true (--keep-newer). "+
			"Otherwise move the source forward to match, or take the CRD back on purpose with "+allow), nil
	}
	if reason := cmp.Or(older, olderBundle(c)); reason != "" {
		return c.allowable(report.Downgrade, reason, "Move the source forward to match, or go back on purpose with "+allow), nil
	}
	if reason := repairRemoves(c); reason != "" {
		return c.allowable(report.Downgrade, reason, "If the live CRD is newer, move the source forward to match. If it is older, as after a rollback, "+
			"put ours back with "+allow+"; the objects are still checked"), nil
	}
	return nil, nil
}

// mayKeepNewer is false if the setting is on, and has not helped, or if no one version is installed.
func (c *Change) mayKeepNewer() bool {
	return !c.Source.KeepNewer && !c.Source.Hold && c.Inventory.Attempt == nil && c.Inventory.Ready.Fingerprint != ""
}

func olderSource(c *Change) string {
	follows := func(earlier inventory.Revision) bool {
		return earlier.Locator == c.Revision.Locator && semtag.IsOlder(c.Revision.Version, earlier.Version)
	}
	if ready := c.Inventory.Ready; follows(ready) {
		return fmt.Sprintf("Version %s is older than the installed %s", c.Revision.Version, ready.Version)
	}
	if attempt := c.Inventory.Attempt; attempt != nil && follows(*attempt) {
		return fmt.Sprintf("Version %s is older than %s, which is partly written", c.Revision.Version, attempt.Version)
	}
	return ""
}

// Charts bundle their own copies of the Gateway API, so the source's version says nothing about those.
func olderBundle(c *Change) string {
	if c.Live == nil {
		return ""
	}
	installed, next := c.Live.Annotations[bundleVersion], c.Next.Annotations[bundleVersion]
	if !semtag.IsOlder(next, installed) {
		return ""
	}
	return fmt.Sprintf("The source has Gateway API %s, which is older than the installed %s", next, installed)
}

// repairRemoves takes a live CRD that has more than ours for a newer one from another tool.
func repairRemoves(c *Change) string {
	if !c.Repair || c.Live == nil || !merge.VersionsRewritten(c.Live) {
		return ""
	}
	var removed []string
	for _, change := range schemadiff.CRDs(c.Live, c.Next) {
		switch change.Type {
		case schemadiff.VersionRemoved:
			removed = append(removed, "the version "+change.Version)
		case schemadiff.FieldRemoved:
			removed = append(removed, change.Path)
		}
	}
	if len(removed) == 0 {
		return ""
	}
	slices.Sort(removed)
	return fmt.Sprintf("%s changed the CRD, and putting it back would remove %s",
		cmp.Or(prose.List(merge.Installers(c.Live), 3), "Something else"), prose.List(slices.Compact(removed), shownPaths))
}
