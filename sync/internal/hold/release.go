package hold

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/internal/semtag"
)

// Release is what a release is about to deploy.
type Release struct {
	// Version is its chart's. Pins are the commits and digests of what has none.
	Version string
	Pins    []string
	// HasCRDs says that it surely has some, and MayHaveCRDs is false only if it surely has none.
	HasCRDs, MayHaveCRDs bool
	// IsRecorded says that its Application's status has this very revision, which is then the one that a poll finds.
	IsRecorded bool
	// IsManual says that a person has asked for it, who may have chosen any revision.
	IsManual bool
}

// String names the revision.
func (r Release) String() string {
	return cmp.Or(strings.TrimSpace(r.Version+" "+strings.Join(r.Pins, " ")), "its present revision")
}

// isMetBy reports whether a revision of the source has the release's CRDs, or newer ones.
func (r Release) isMetBy(version, revision string) bool {
	if revision == "" || r.Version == "" && len(r.Pins) == 0 {
		return false
	}
	isNewEnough := r.Version == "" || semtag.Same(version, r.Version) ||
		semtag.IsVersion(version) && semtag.IsVersion(r.Version) && !semtag.IsOlder(version, r.Version)
	return isNewEnough && !slices.ContainsFunc(r.Pins, func(pin string) bool { return !strings.Contains(revision, pin) })
}

// Flux adds the start of a commit or a digest to a version that can stand for any content.
var contentSuffix = regexp.MustCompile(`\+([0-9a-f]{12})\b`)

// hasOtherContent reports whether the release's version shows that it was not made from a revision.
func (r Release) hasOtherContent(revision string) bool {
	match := contentSuffix.FindStringSubmatch(r.Version)
	return match != nil && !strings.Contains(revision, match[1])
}
