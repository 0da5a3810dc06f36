package reconcile

import (
	"context"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/target"
)

// Record saves the inventory, with the report if that says something new.
func (r *Reconciler) Record(ctx context.Context, req Request, res Result) Result {
	inv, match := res.Inventory, req.Target.Match
	if req.DryRun || res.Overtaken || match.Gone || ctx.Err() != nil {
		return res // A sync that was told to stop may have lost the right to write.
	}
	if match.NeedsNoInventory && !target.HasHistory(inv) {
		// An earlier failure may have left one to a match that is now skipped. One that cannot be deleted is kept up to date.
		if match.Skipped != "" && inv.Report.State != report.Suspended {
			_ = r.store.Delete(ctx, inv)
		}
		if !inv.Exists() {
			return res
		}
	}
	if res.Wrote || !inv.Intact || !reflect.DeepEqual(res.forComparison(inv.Report), res.forComparison(res.Report)) {
		inv.Report = res.Report
	}
	r.save(ctx, req, &res)
	return res
}

// save also keeps the Ready revision in the cache, if repairs are to come.
func (r *Reconciler) save(ctx context.Context, req Request, res *Result) {
	ctx, cancel := limit.Time(ctx, req.Target.Source.Timeout, 0)
	defer cancel()
	err := r.store.Save(ctx, res.Inventory)
	if err == nil && r.Poller.CacheReady {
		var digests []string
		for _, crd := range target.ReadyCRDs(res.Inventory) {
			digests = append(digests, crd.Digest)
		}
		slices.Sort(digests)
		err = r.opts.Loader.Keep(r.host+" "+res.Inventory.Owner.ID(), digests)
	}
	if err != nil && !strings.Contains(res.Report.Error, err.Error()) {
		res.fail(err)
	}
}

// forComparison returns the part of a report that holds until something changes.
// What only told of a finished sync is left out, so that the next poll has
// nothing new to write.
func (res Result) forComparison(full report.Source) report.Source {
	full = full.Brief()
	kept := full
	kept.CRDs, kept.Findings, kept.Error = nil, nil, Normalize(res.Target.Source, full.Error)
	if full.State != report.Ready {
		kept.CRDs = append(kept.CRDs, full.CRDs...)
	}
	for _, f := range full.Findings {
		_, listed := res.Inventory.CRDs[f.CRD]
		passing := f.Allowed || slices.Contains([]report.Code{report.BreakingChange, report.Repaired, report.NotBackedUp}, f.Code) || f.Code == report.Retained && !listed
		if quoteErrors := []report.Code{report.Unverifiable, report.ConversionUnavailable, report.ConversionFailing, report.StaleStoredVersions}; slices.Contains(quoteErrors, f.Code) {
			f.Message = Normalize(res.Target.Source, f.Message)
		}
		if full.State != report.Ready || !passing {
			f.Objects, f.Paths = append([]string{}, f.Objects...), append([]string{}, f.Paths...)
			kept.Findings = append(kept.Findings, f)
		}
	}
	return kept
}

// volatile matches what differs each time that the same thing fails: a time, a UUID, an IP address,
// and a long word with a digit in it, such as a client's port, a temporary name or a request's ID.
var volatile = regexp.MustCompile(`(\d\dT)?\d\d:\d\d:\d\d(\.\d+)?|[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|\d+(\.\d+){3}|[[:alnum:]]{5,}`)

// Normalize returns a message without its volatile parts, so that a retry that fails in the same way is no news.
// What the source's settings say is never volatile.
func Normalize(src config.Source, message string) string {
	if message == "" {
		return ""
	}
	settings, _ := json.Marshal(src) // Without them, more is left out.
	return volatile.ReplaceAllStringFunc(message, func(part string) string {
		if !strings.ContainsAny(part, "0123456789") || strings.Contains(string(settings), part) {
			return part
		}
		return "*"
	})
}
