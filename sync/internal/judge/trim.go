package judge

import (
	"context"
	"slices"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// Status judges a new status.storedVersions. The server takes any list for true, and once
// a version that an object is stored in has left the CRD too, every list of the kind fails.
func (j *Judge) Status(ctx context.Context, live *crdspec.CRD, storedVersions []string, dryRun bool) Await {
	trimmed := slices.DeleteFunc(slices.Clone(live.Status.StoredVersions), func(version string) bool { return slices.Contains(storedVersions, version) })
	if len(trimmed) == 0 {
		return settled(Verdict{CRD: live.Name})
	}
	annotation, isSet := waiver(live, live, trimmed...)
	if isSet {
		return waived(live.Name)
	}
	begin := func(ctx context.Context) (Verdict, refresh) {
		v := Verdict{CRD: live.Name, Waiver: annotation}
		object, err := scan.NotRewritten(ctx, j.client, live)
		switch {
		case err != nil:
			return unlisted(v, err), nil
		case object != "":
			v.Findings = []report.Finding{check.Finding(report.NeedsMigration, live.Name,
				"%s would leave status.storedVersions, and objects such as %s have not been written since the CRD last changed, so they may still be stored that way. "+
					`Rewrite them and trim the list with "crdsync migrate %s".`,
				prose.List(trimmed, 5), object, live.Name)}
		}
		return j.confirmed(ctx, live.UID, v), nil
	}
	return j.checks.start(ctx, keyOf(live, annotation), work{begin: begin}, dryRun)
}
