// Package hold decides whether a release may go on, by the source that has its CRDs.
package hold

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/target"
)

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
	// Warning says why a release goes on unchecked.
	Warning string
}

// hearing is one release before one source.
type hearing struct {
	Standing
	release Release
	// now is the Answer or, without one, what the inventory has.
	now       Answer
	installed string
	blocking  []report.Finding
}

// Decide makes no request, and reads no clock.
func Decide(release Release, s Standing) Decision {
	ready, last := s.Inventory.Ready, s.Inventory.Report
	h := hearing{
		Standing: s, release: release, installed: cmp.Or(ready.ChartVersion, ready.Version),
		now:      Answer{State: cmp.Or(last.State, report.Progressing), Error: last.Error, Version: last.Version, Revision: last.Revision},
		blocking: slices.DeleteFunc(slices.Clone(last.Findings), func(f report.Finding) bool { return !f.Blocking }),
	}
	if s.Answer != nil {
		h.now = *s.Answer
	}
	switch {
	case h.needsNothing(), h.isOffered() && h.now.State == report.Ready && !h.isUnfinished(), h.isInstalled() && !h.isUnfinished():
		return Decision{}
	case h.isOffered() && h.now.State == report.Blocked && awaitsOnlyWebhooks(h.blocking):
		return Decision{Findings: h.blocking}
	case h.isStranger():
		return Decision{Warning: fmt.Sprintf("the release is not held, since the source %s is %s: %s", h.Name, h.now.State, h.now.Error)}
	}
	return h.refusal()
}

// needsNothing reports whether the source has no CRDs for the release. Most releases that a glob matches have none.
func (h hearing) needsNothing() bool {
	if h.now.NoCRDs {
		followsFlux := h.Follow != nil && h.Follow.HelmRelease != ""
		return followsFlux || h.isOffered() || !h.release.MayHaveCRDs
	}
	return h.now.Idle || h.Pattern != "" && !h.release.MayHaveCRDs && !h.Inventory.Exists()
}

// isStranger reports whether a glob has matched a release that crdsync has never synced, and cannot. It would wait for ever.
func (h hearing) isStranger() bool {
	isUnreadable := h.now.State == report.Failed && !h.now.Unresolved && !h.release.HasCRDs
	return h.Pattern != "" && h.Answer != nil && !h.now.NoCRDs && !target.HasHistory(h.Inventory) && (isUnreadable || h.now.State == report.Suspended)
}

// isOffered reports whether the source is at the release's revision, or a newer one. One without versions is taken at its word.
func (h hearing) isOffered() bool {
	if h.release.isMetBy(h.now.Version, h.now.Revision) {
		return true
	}
	hasNoVersion := h.release.Version != "" && !semtag.IsVersion(h.now.Version)
	return h.Answer != nil && h.now.Revision != "" && (h.release.IsRecorded || hasNoVersion)
}

// isInstalled is false for a source that has moved to another chart, whose versions do not compare.
func (h hearing) isInstalled() bool {
	ready := h.Inventory.Ready
	return h.release.isMetBy(h.installed, ready.ID) && cmp.Or(h.now.Locator, ready.Locator) == ready.Locator
}

// isUnfinished reports whether the source has yet to sync this very version, with other content or other values than before.
func (h hearing) isUnfinished() bool {
	if !h.isOffered() || semtag.IsOlder(h.release.Version, h.now.Version) || semtag.IsOlder(h.now.Version, h.installed) {
		return false
	}
	switch ready := h.Inventory.Ready; h.now.State {
	case report.Progressing:
		return true
	case report.Blocked, report.Waiting:
		return h.now.Revision != ready.ID || h.now.IsNew && h.Follow != nil
	default:
		return h.Answer == nil && h.release.hasOtherContent(ready.ID)
	}
}

// awaitsOnlyWebhooks reports whether the release itself may bring all that the source waits for.
// A webhook that is down also keeps the objects from being listed.
func awaitsOnlyWebhooks(blocking []report.Finding) bool {
	return len(blocking) > 0 && !slices.ContainsFunc(blocking, func(f report.Finding) bool {
		lacksWebhook := slices.ContainsFunc(blocking, func(g report.Finding) bool { return g.CRD == f.CRD && g.Code == report.ConversionUnavailable })
		return !lacksWebhook || f.Code != report.ConversionUnavailable && f.Code != report.Unverifiable
	})
}

func (h hearing) refusal() Decision {
	now := h.now
	d := Decision{Reason: fmt.Sprintf("its CRDs are not Ready at %s. The source %s is %s", h.release, strings.TrimSpace(h.Name+" "+now.Version), now.State)}
	if h.installed != "" && h.installed != now.Version {
		d.Reason += ", and the installed version is " + h.installed
	}
	if now.Error != "" {
		d.Reason += ": " + now.Error
	}
	if h.Answer == nil {
		d.Reason += fmt.Sprintf(". That is from before this request: %v", h.Err)
	}
	if now.State == report.Blocked && h.isOffered() {
		d.Findings = h.blocking
	}
	d.Remedy = h.remedy()
	return d
}

// remedy completes the sentence "Trying again will not do until", or returns "".
func (h hearing) remedy() string {
	isBehind := !h.isOffered()
	switch state := h.now.State; {
	case cluster.IsUnauthorized(h.Err):
		return "crdsync has that right"
	case state == report.Blocked && !isBehind:
		return "that is resolved, in the cluster or in crdsync's config"
	case h.Answer == nil, h.now.Unresolved:
		return ""
	case (state == report.Suspended || state == report.Failed) && !h.now.NoCRDs:
		return "that is resolved"
	case isBehind && h.Follow == nil:
		return "the source has that version, so move it forward in crdsync's config"
	case isBehind && h.Follow.HelmRelease != "":
		return "the HelmRelease " + h.Follow.HelmRelease + " has that version"
	case isBehind && h.release.IsManual:
		return "the Application's status has that revision, so refresh it, or make that its targetRevision"
	case state == report.Waiting && !isBehind:
		return `the sources that it waits for are Ready; see "crdsync status"`
	}
	// Argo CD records a new revision just after its first try.
	return ""
}
