// Package hold decides whether a release may go on, by the source that has its CRDs.
package hold

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/target"
)

// Release is what a release is about to deploy.
type Release struct {
	// Version is its chart's. Pins are the commits and digests of what has none.
	Version string
	Pins    []string
	// IsRecorded says that its Application's status has this very revision, which is then the one that a poll finds.
	IsRecorded bool
	// MayHaveCRDs is false only if it surely has none.
	MayHaveCRDs bool
}

// String names the revision.
func (r Release) String() string {
	return cmp.Or(strings.TrimSpace(r.Version+" "+strings.Join(r.Pins, " ")), "its present revision")
}

// isMetBy reports whether a revision of the source has the release's CRDs, or newer ones.
func (r Release) isMetBy(version, revision string) bool {
	isNewEnough := semtag.Same(version, r.Version) || semtag.IsVersion(version) && semtag.IsVersion(r.Version) && !semtag.IsOlder(version, r.Version)
	lacksPin := slices.ContainsFunc(r.Pins, func(pin string) bool { return !strings.Contains(revision, pin) })
	return revision != "" && (r.Version != "" || len(r.Pins) > 0) && (r.Version == "" || isNewEnough) && !lacksPin
}

// Standing is all that is known of a source that holds.
type Standing struct {
	source.Member
	Inventory *inventory.Inventory
	// Answer is nil if there is none, and Err then says why.
	Answer *Answer
	Err    error
}

// Decision is what becomes of a release. The zero value lets it go on.
type Decision struct {
	// Reason, if set, says why it has to wait, and Remedy what has to happen first. Without one, trying again will do.
	Reason, Remedy string
	// Findings are those that block the source. They are only warnings if there is no Reason.
	Findings []report.Finding
}

// Decide makes no request, and reads no clock.
func Decide(release Release, s Standing) Decision {
	inv, now := s.Inventory, s.current()
	installed := cmp.Or(inv.Ready.ChartVersion, inv.Ready.Version)
	isInstalled := release.isMetBy(installed, inv.Ready.ID)
	// A source without versions can only be taken at its word.
	isOffered := release.isMetBy(now.Version, now.Revision) ||
		s.Answer != nil && now.Revision != "" && (release.IsRecorded || release.Version != "" && !semtag.IsVersion(now.Version))
	// The source may be at work on this very version, which can come with other content, as from a branch.
	isSame := isOffered && !semtag.IsOlder(release.Version, now.Version) && !semtag.IsOlder(now.Version, installed)
	isUnfinished := now.State == report.Progressing || (now.State == report.Blocked || now.State == report.Waiting) && now.Revision != inv.Ready.ID
	blocking := slices.DeleteFunc(slices.Clone(inv.Report.Findings), func(f report.Finding) bool { return !f.Blocking })

	switch {
	case now.Idle:
	case now.State == report.Ready && isOffered:
	case now.State == report.Blocked && isOffered && awaitsOnlyWebhooks(blocking):
		return Decision{Findings: blocking}
	case isInstalled && (!isSame || !isUnfinished):
	// Most releases that a glob matches have no CRDs, and need not wait for a chart that crdsync cannot read.
	case s.Pattern != "" && !release.MayHaveCRDs && !target.HasHistory(inv) && (now.State == report.Failed || !inv.Exists()):
	default:
		return s.refusal(release, now, installed, isOffered, blocking)
	}
	return Decision{}
}

// current is the Answer or, without one, what the inventory has.
func (s Standing) current() Answer {
	if s.Answer != nil {
		return *s.Answer
	}
	last := s.Inventory.Report
	return Answer{State: cmp.Or(last.State, report.Progressing), Error: last.Error, Version: last.Version, Revision: last.Revision}
}

// awaitsOnlyWebhooks reports whether the release itself may bring all that the source waits for.
// A webhook that is down also keeps the objects from being listed.
func awaitsOnlyWebhooks(blocking []report.Finding) bool {
	return len(blocking) > 0 && !slices.ContainsFunc(blocking, func(f report.Finding) bool {
		lacksWebhook := slices.ContainsFunc(blocking, func(g report.Finding) bool { return g.CRD == f.CRD && g.Code == report.ConversionUnavailable })
		return !lacksWebhook || f.Code != report.ConversionUnavailable && f.Code != report.Unverifiable
	})
}

func (s Standing) refusal(release Release, now Answer, installed string, isOffered bool, blocking []report.Finding) Decision {
	d := Decision{Reason: fmt.Sprintf("its CRDs are not Ready at %s. The source %s is %s", release, strings.TrimSpace(s.Name+" "+now.Version), now.State)}
	if installed != "" && installed != now.Version {
		d.Reason += ", and the installed version is " + installed
	}
	if now.Error != "" {
		d.Reason += ": " + now.Error
	}
	switch {
	case now.State == report.Blocked && isOffered:
		d.Findings, d.Remedy = blocking, "that is resolved"
	case s.Answer == nil:
		d.Reason += fmt.Sprintf(". It was asked to poll, and %v", s.Err)
		if !errors.Is(s.Err, ErrNoAnswer) {
			d.Remedy = "that is mended"
		}
	case now.Unresolved, !isOffered && s.Follow != nil && s.Follow.Application != "" && now.State != report.Failed:
		d.Reason += ". It follows the revision that Flux or Argo CD has recorded, which is not this one yet"
	case now.State == report.Failed:
		d.Remedy = "that error is over"
	case !isOffered && s.Follow != nil:
		d.Remedy = "the HelmRelease " + source.ReleaseOf(s.Source) + " has that version"
	case !isOffered:
		d.Remedy = "the source has that version, so move it forward in crdsync's config"
	case now.State == report.Waiting:
		d.Remedy = `the sources that it waits for are Ready; see "crdsync status"`
	}
	return d
}
