package check

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/referrers"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// users is all that rests on a version which goes.
type users struct {
	version             string
	writers             *scan.Tally
	admitters, releases referrers.Found
	dependents          referrers.Found
	// dependentsPending is true while they have not been searched for.
	dependentsPending bool
}

func (u users) exist() bool {
	return u.writers.Count+u.admitters.Count+u.releases.Count+u.dependents.Count > 0
}

func (c *Change) withdrawn(ctx context.Context, objects *scan.Result) []users {
	var all []users
	for _, version := range slices.Sorted(slices.Values(crdspec.Withdrawn(c.Live, c.Next))) {
		all = append(all, users{
			version: version, writers: objects.WrittenThrough(version),
			admitters: c.Referrers.Admitters(ctx, c.Live, c.Next, version, c.Deployers), releases: c.Referrers.Releases(ctx, c.kindAt(version)),
		})
	}
	// An admission rule goes on working through a version that is not served.
	for _, version := range crdspec.Removed(c.Live, c.Next) {
		if crdspec.Serves(c.Live, version) {
			continue
		}
		if admitters := c.Referrers.Admitters(ctx, c.Live, c.Next, version, c.Deployers); admitters.Count > 0 {
			all = append(all, users{version: version, writers: &scan.Tally{}, admitters: admitters})
		}
	}
	return all
}

func (c *Change) kindAt(version string) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: c.Live.Spec.Group, Version: version, Kind: c.Live.Spec.Names.Kind}
}

// versionInUse blocks on the users that are quick to find, and leaves the rest to withdrawnVersions.
func versionInUse(ctx context.Context, c *Change) ([]report.Finding, error) {
	var findings []report.Finding
	for _, u := range c.withdrawn(ctx, c.objects(ctx)) {
		if u.exist() && c.acceptance(report.VersionInUse) == "" {
			u.dependentsPending = c.Review == nil && crdspec.Serves(c.Live, u.version)
			findings = append(findings, c.inUse(u)...)
		}
	}
	return findings, nil
}

// withdrawnVersions gives a finding for every version that stops being served.
func withdrawnVersions(ctx context.Context, c *Change) ([]report.Finding, error) {
	var (
		objects  = c.objects(ctx)
		findings []report.Finding
		unused   []string
		last     users
	)
	for _, u := range c.withdrawn(ctx, objects) {
		if objects.Of(scan.Exists).Count > 0 && crdspec.Serves(c.Live, u.version) {
			u.dependents = c.Referrers.Dependents(ctx, c.kindAt(u.version))
		}
		if u.exist() {
			findings = append(findings, c.inUse(u)...)
		} else if objects.Err == nil {
			unused, last = append(unused, u.version), u
		}
	}
	if len(unused) > 0 {
		findings = append(findings, c.found(report.BreakingChange,
			"The CRD stops serving %s. No object was last written that way; check that no client reads or watches it%s.",
			prose.List(unused, shownPaths), last.unchecked())...)
	}
	return findings, nil
}

func (c *Change) inUse(u users) []report.Finding {
	lasting := strings.Join(slices.DeleteFunc(crdspec.Served(c.Next), func(version string) bool { return !crdspec.Serves(c.Live, version) }), " or ")
	var uses, steps []string
	if u.writers.Count > 0 {
		var writers []string
		for _, manager := range u.writers.Details() {
			writer := strconv.Quote(manager)
			// The entry of a write to /scale has no time.
			if last := u.writers.LastWrite(manager); !last.IsZero() {
				writer += " (last write " + last.UTC().Format(time.RFC3339) + ")"
			}
			writers = append(writers, writer)
		}
		uses = append(uses, fmt.Sprintf("%s last wrote %s through it", prose.List(writers, 5), count(u.writers)))
		steps = append(steps, "have each write through "+lasting)
	}
	if u.admitters.Count > 0 {
		uses = append(uses, prose.List(u.admitters.Names, 5)+" would stop applying")
		steps = append(steps, "add "+lasting+" to the apiVersions of those rules")
	}
	if u.releases.Count > 0 {
		uses = append(uses, "Helm could neither upgrade nor uninstall "+prose.List(u.releases.Names, 5)+", whose stored manifest has it")
		steps = append(steps, "upgrade each release to a manifest with "+lasting)
	}
	if u.dependents.Count > 0 {
		uses = append(uses, fmt.Sprintf("the garbage collector could not follow the ownerReference of %s, such as %s",
			prose.Count(u.dependents.Count, "object"), prose.List(u.dependents.Names[:min(len(u.dependents.Names), 5)], 5)))
		steps = append(steps, "change the apiVersion of each ownerReference to "+lasting)
	}

	wayOut := "First " + prose.List(steps, len(steps)) + ", or go on with "
	if lasting == "" {
		wayOut = "No version is served both before and after, so move each client along with this change, and go on with "
	}
	if releases := c.Found().Of(scan.InRelease); releases.Count > 0 && len(u.releases.Unchecked) > 0 {
		wayOut = fmt.Sprintf("A Helm upgrade that changes only the apiVersion leaves no trace in an object, so %s may have moved already: "+
			"if helm get manifest shows that, go on. Otherwise: %s", paths(releases), wayOut)
	}
	fate := "stop being served"
	if !crdspec.Serves(c.Live, u.version) {
		fate = "be removed"
	}
	findings := c.allowable(report.VersionInUse,
		fmt.Sprintf("%s would %s, and %s%s", u.version, fate, prose.Clauses(uses, len(uses)), u.unchecked()), wayOut+c.allowing(report.VersionInUse))
	setObjects(&findings[0], u.writers)
	return findings
}

// unchecked returns further sentences, without the last full stop, or "".
func (u users) unchecked() string {
	places := slices.Concat(u.admitters.Unchecked, u.releases.Unchecked)
	if kinds := u.dependents.Unchecked; len(kinds) > 0 {
		places = append(places, "the ownerReferences of "+prose.List(kinds, 3))
	}
	var sentences string
	if len(places) > 0 {
		sentences = ". Not checked, since crdsync could not read them: " + prose.Clauses(places, len(places))
	}
	if u.dependentsPending {
		sentences += ". ownerReferences are searched once nothing else blocks, so plan again before you sync"
	}
	return sentences
}
