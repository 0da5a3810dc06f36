package check

import (
	"fmt"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/conversion"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// LastMomentUnseen reports on a watch that did not last until the new CRD took effect.
func LastMomentUnseen(c *Change, arrived *scan.Result) []report.Finding {
	if arrived.Unwatched == nil {
		return nil
	}
	return c.found(report.BreakingChange,
		"The objects were not all watched in the last second before the new CRD took effect: %s. If clients still wrote in the former shape, check those objects.",
		cluster.Explain(arrived.Unwatched, "watch", crdspec.GroupResource(c.Live.Name)))
}

// Resurfaced reports on the values that came back with a change.
func Resurfaced(crd string, objects *scan.Result) []report.Finding {
	if objects.Err != nil {
		return []report.Finding{Finding(report.BreakingChange, crd,
			"The CRD gains fields, and its objects could not be listed afterwards: %s. If it has had one of those fields before, check them for values that came back.",
			cluster.Explain(objects.Err, "list", crdspec.GroupResource(crd)))}
	}
	back, advice := objects.Of(scan.Resurfaced), "Check that they are still wanted."
	if unfit := objects.Of(scan.Unfit); unfit.Count > 0 {
		advice = fmt.Sprintf("They make %s invalid, at %s. Correct or remove them with kubectl patch, since a value of the wrong type makes every server-side apply fail.",
			count(unfit), rules(unfit))
	}
	return about(back, []report.Finding{Finding(report.BreakingChange, crd,
		"In %s, values came back that had stayed in etcd since the CRD lost %s. %s", count(back), paths(back), advice)})
}

// ConversionFailing reports on a live CRD's webhook.
func ConversionFailing(crd string, tried conversion.Outcome) []report.Finding {
	const advice = "If the release that runs the webhook is still to be deployed, this ends with that."
	switch {
	case tried.MissingService.Name != "":
		return []report.Finding{Finding(report.ConversionFailing, crd,
			"The conversion webhook's Service %s does not exist, so no object can be converted between versions. %s Otherwise check releaseName and releaseNamespace.",
			tried.MissingService, advice)}
	case tried.Version != "":
		return []report.Finding{Finding(report.ConversionFailing, crd,
			"Objects cannot be read through %s: %s. Writes that need the same conversion fail too. %s", tried.Version, tried.Reason, advice)}
	}
	return nil
}
