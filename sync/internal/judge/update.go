package judge

import (
	"context"
	"slices"
	"time"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/conversion"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// A conversion webhook that hangs only warns, and so is not waited for.
const conversionPatience = 2 * time.Second

// Update judges a new spec. With dryRun, the write itself is still to come.
func (j *Judge) Update(ctx context.Context, live, next *crdspec.CRD, dryRun bool) Await {
	wipes := wipesCA(live, next)
	if !wipes && crdspec.SameSpec(withoutCA(live), withoutCA(next)) {
		return settled(Verdict{CRD: live.Name})
	}
	var also []string
	if wipes {
		also = []string{"without a caBundle"}
	}
	annotation, isSet := waiver(live, next, also...)
	if isSet {
		return waived(live.Name)
	}
	u := &update{Judge: j, live: live, next: next, wipesCA: wipes, waiver: annotation}
	return j.checks.start(ctx, keyOf(live, annotation), work{begin: u.begin, isQuick: u.isQuick}, dryRun)
}

// wipesCA is false for a webhook that moves, since its new address may have a public certificate.
func wipesCA(live, next *crdspec.CRD) bool {
	return crdspec.HasWorkingCA(live) && !crdspec.HasWorkingCA(next) && conversion.AddressOf(live) == conversion.AddressOf(next)
}

type update struct {
	*Judge
	live, next *crdspec.CRD
	wipesCA    bool
	waiver     string
}

func (u *update) begin(ctx context.Context) (Verdict, refresh) {
	server, err := scan.ServerOf(ctx, u.client)
	if err != nil {
		return Verdict{CRD: u.live.Name, Err: err}, nil
	}
	change := &check.Change{
		Write:  &merge.Write{Live: u.live, Next: u.next, SpecChanges: true},
		Client: u.client, Server: server, ReadOnly: true, Referrers: u.referrers.Since(u.client, time.Now()),
		Deployers: marks.Claims(u.live),
		Review:    &check.Review{Allows: func(f report.Finding) bool { return u.allows(ctx, u.live, f) }},
	}
	if convertsAnew(u.live, u.next) {
		patient, cancel := context.WithTimeout(ctx, conversionPatience)
		change.Conversion, _ = u.conversions.Try(patient, conversion.SpecOf(u.live), time.Now()).Wait(patient)
		change.Conversion.Err = nil // The list says so too, if one is needed.
		cancel()
	}
	first := u.judge(ctx, change)
	switch found := change.Found(); {
	case first.Err != nil || !found.Listed || found.Err != nil:
		return first, nil
	case found.Unwatched != nil && found.Of(scan.Exists).Count == 0:
		return first, func(ctx context.Context) (Verdict, bool) {
			object, err := u.client.FirstObject(ctx, crdspec.GroupResource(u.live.Name).WithVersion(scan.ReadableVersion(u.live)))
			return first, object == nil && err == nil && !first.Blocks()
		}
	case found.Unwatched != nil:
		return first, nil
	}
	return first, u.refreshByWatch(change, first)
}

// refreshByWatch adds what new writes bring. Only another check can tell that a harm is over.
func (u *update) refreshByWatch(change *check.Change, first Verdict) refresh {
	told := false
	stands := func(f report.Finding) bool {
		// A harm that is not in the watched objects is reported once, and then looked for again.
		return f.Blocking && (slices.ContainsFunc(f.Objects, change.Scan.StillHarms) || f.Count == 0 && !told)
	}
	return func(ctx context.Context) (Verdict, bool) {
		if change.Scan.HasGap() {
			return first, false
		}
		now := u.judge(ctx, change)
		holds := now.Err == nil && (!now.Blocks() || slices.ContainsFunc(now.Findings, stands))
		told = true
		return now, holds
	}
}

// isQuick reports whether the check lists no object.
func (u *update) isQuick() bool {
	return !scan.NeedsList(scan.Change{Live: u.live, Next: u.next})
}

// convertsAnew reports whether objects will need the live webhook in a way that they do not yet.
func convertsAnew(live, next *crdspec.CRD) bool {
	return crdspec.HasWebhook(live) && (crdspec.Storage(live) != crdspec.Storage(next) || len(crdspec.Withdrawn(next, live)) > 0)
}

func (u *update) judge(ctx context.Context, change *check.Change) Verdict {
	findings, err := check.Objects(ctx, change)
	if u.wipesCA {
		findings = append(findings, check.Finding(report.ConversionUnavailable, u.live.Name,
			"The change wipes the conversion webhook's caBundle, so that no object could be converted between versions. "+
				"Leave the key caBundle out of the manifest, and apply it rather than replace the CRD."))
	}
	// The server refuses this before admission is asked, but not before a release has begun.
	if stored := crdspec.RemovedStored(u.live, u.next); len(stored) > 0 {
		findings = append(findings, check.Finding(report.Rejected, u.live.Name,
			"The API server refuses to remove %s, which is in status.storedVersions. Let crdsync apply this CRD first, with migrate: true (--migrate).", stored[0]))
	}
	return u.confirmed(ctx, u.live.UID, Verdict{CRD: u.live.Name, Findings: findings, Waiver: u.waiver, Unchecked: change.Review.Unchecked, Err: err})
}
