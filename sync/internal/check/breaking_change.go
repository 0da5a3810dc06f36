package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/internal/schemadiff"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/conversion"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// clientEffects lose no value of a user's, and may need a client to change. Each
// message takes the number of objects, and then the details.
var clientEffects = []struct {
	effect  scan.Effect
	details func(*scan.Tally) string
	message string
}{
	{scan.Expendable, paths, "In %s, the new CRD drops or retypes %s, which is a status or an old default. Check that no client reads it."},
	{scan.Defaulted, paths, "A new default for %[2]s takes effect in %[1]s, and a controller may act on it. Set the field first to choose its value."},
	{scan.Redefaulted, paths, "The default for %[2]s changes or goes, and %[1]s may have that value only by the default. Set the field first to keep it."},
	{scan.HiddenElsewhere, paths, "In %s, a served version would lack a value: %s. No manager of theirs uses that version; one that starts to would erase the value."},
	{scan.InvalidElsewhere, rules, "In a version that no manager of theirs uses, %s would be invalid, at %s. Check that before a client moves to that version."},
	{scan.InvalidAgain, rules, "The new schema has a further fault to find with %s that the live one refuses already, at %s. Fix that along with the rest."},
	{scan.InvalidLater, rules, "This API server accepts %s that a newer release of Kubernetes would refuse, at %s. Resolve that before you upgrade the cluster."},
	{scan.Reowned, paths, "In %s, server-side apply would track the owners of %s in another way. Have each manager apply again, and expect conflicts between them."},
	{scan.Untracked, rules, "In %s, a write through the preferred version can make the API server forget who owns which field: %s. Have those managers move to that version."},
	{scan.Restricted, rules, "In %s, a new rule limits how a value may change, at %s. Check the clients that change it."},
}

func breakingChange(ctx context.Context, c *Change) ([]report.Finding, error) {
	objects := c.objects(ctx)
	var findings []report.Finding
	for _, e := range clientEffects {
		tally := objects.Of(e.effect)
		findings = append(findings, about(tally, c.found(report.BreakingChange, e.message, count(tally), e.details(tally)))...)
	}
	return slices.Concat(findings, lostEndpoints(c, objects), changedConversion(c, objects), renamedList(c), unwatched(c, objects)), nil
}

// lostEndpoints names the managers that use a subresource. A client that only reads or selects leaves no trace.
func lostEndpoints(c *Change, objects *scan.Result) []report.Finding {
	if objects.Of(scan.Exists).Count == 0 && objects.Err == nil {
		return nil
	}
	var texts []string
	for _, change := range scan.LostEndpoints(c.Live, c.Next) {
		if change.Type == schemadiff.SelectableFieldRemoved {
			texts = append(texts, fmt.Sprintf("%s can no longer be selected by %s", change.Version, change.Path))
			continue
		}
		text, users := fmt.Sprintf("/%s %s in %s", change.Detail, fateOf(c, change), change.Version), objects.WrittenThrough(change.Version+"/"+change.Detail)
		if users.Count > 0 {
			text += fmt.Sprintf(", and %s wrote %s through it", prose.Quoted(users.Details(), 5), count(users))
		}
		texts = append(texts, text)
	}
	if len(texts) == 0 {
		return nil
	}
	slices.Sort(texts)
	return c.found(report.BreakingChange, "What clients can ask for changes: %s. Change those clients along with the CRD.", prose.Clauses(slices.Compact(texts), shownPaths))
}

func fateOf(c *Change, change schemadiff.Change) string {
	switch subresources := crdspec.Version(c.Next, change.Version).Subresources; {
	case subresources != nil && change.Detail == "status" && subresources.Status != nil:
		return "becomes the only way to write the status"
	case subresources != nil && change.Detail == "scale" && subresources.Scale != nil:
		return "gets other paths"
	}
	return "goes"
}

func changedConversion(c *Change, objects *scan.Result) []report.Finding {
	// This is nearly always a chart that was rendered for the wrong release. With no objects yet, nothing blocks that.
	if was, is := conversion.AddressOf(c.Live).Service, conversion.AddressOf(c.Next).Service; was.Name != "" && is.Name != "" && was.Namespace != is.Namespace {
		return c.found(report.BreakingChange,
			"The conversion webhook moves from the Service %s to %s. If the chart's release stays where it is, set releaseNamespace: %s (-n %[3]s).",
			was, is, was.Namespace)
	}
	if !scan.ChangesConversion(c.Live, c.Next) {
		return nil
	}
	all := objects.Of(scan.Exists)
	return about(all, c.found(report.BreakingChange,
		"The conversion changes from %s to %s, so %s may read differently in versions other than %s. Check the clients that use those.",
		c.Live.Spec.Conversion.Strategy, c.Next.Spec.Conversion.Strategy, count(all), crdspec.Storage(c.Next)))
}

func renamedList(c *Change) []report.Finding {
	if was, is := c.Live.Spec.Names.ListKind, c.Next.Spec.Names.ListKind; was != is {
		return c.found(report.BreakingChange, "The kind of a list changes from %s to %s. Change the clients that decode lists along with the CRD.", was, is)
	}
	return nil
}

func unwatched(c *Change, objects *scan.Result) []report.Finding {
	if objects.Unwatched == nil || objects.Err != nil || objects.Of(scan.Exists).Count == 0 {
		return nil
	}
	return c.found(report.BreakingChange, "A write to an object between its check and the change of the CRD is not seen, since they cannot be watched: %s.",
		cluster.Explain(objects.Unwatched, "watch", crdspec.GroupResource(c.Live.Name)))
}
