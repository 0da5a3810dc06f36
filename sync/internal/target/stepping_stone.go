package target

import (
	"context"
	"slices"
	"time"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/source"
)

// The search only adds advice to a report, which it must not hold up for long. This many renders cover 4,095 releases.
const (
	mostProbes    = 12
	longestSearch = time.Minute
)

// Gap is the versions that a CRD serves before and after a change, if none is in both.
type Gap struct {
	Before, After []string
}

// GapBetween returns nil if some version is served by both.
func GapBetween(live, next *crdspec.CRD) *Gap {
	gap := Gap{Before: crdspec.Served(live), After: crdspec.Served(next)}
	if len(gap.Before) == 0 || len(gap.After) == 0 || servesAny(next, gap.Before) {
		return nil
	}
	return &gap
}

func servesAny(crd *crdspec.CRD, versions []string) bool {
	return slices.ContainsFunc(versions, func(version string) bool { return crdspec.Serves(crd, version) })
}

// SteppingStone returns the newest release, between the installed revision and the target, in which each
// CRD serves both sides of its gap, or "". A version is added once and retired once, so the search can halve the releases.
func (t *Target) SteppingStone(ctx context.Context, installed inventory.Revision, gaps map[string]Gap) (found string, err error) {
	if t.resolved == nil {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, longestSearch)
	defer cancel()
	releases, err := t.loader.EarlierReleases(ctx, t.resolved)
	if installed.Locator == t.Revision.Locator {
		releases = slices.DeleteFunc(releases, func(release string) bool {
			return semtag.Same(release, installed.Version) || semtag.IsOlder(release, installed.Version)
		})
	}
	for probes := 0; len(releases) > 0 && probes < mostProbes && ctx.Err() == nil; probes++ {
		middle := len(releases) / 2
		switch servesBefore, servesAfter, err := t.sidesIn(ctx, releases[middle], gaps); {
		case err != nil: // That release does not render with these values.
			releases = slices.Delete(releases, middle, middle+1)
		case servesAfter && !servesBefore:
			releases = releases[:middle]
		case servesAfter:
			found = releases[middle]
			fallthrough
		default:
			releases = releases[middle+1:]
		}
	}
	if found == "" && err == nil {
		err = ctx.Err()
	}
	return found, err
}

// sidesIn reports whether all the CRDs of a release serve a version from before their gaps, and one from after.
func (t *Target) sidesIn(ctx context.Context, release string, gaps map[string]Gap) (servesBefore, servesAfter bool, err error) {
	revision, err := t.loader.ResolveRelease(ctx, t.resolved, release)
	if err != nil {
		return false, false, err
	}
	bundle, err := t.loader.Render(ctx, revision, t.serverVersion)
	if err != nil {
		return false, false, err
	}
	servesBefore, servesAfter = true, true
	for name, gap := range gaps {
		at := slices.IndexFunc(bundle.CRDs, func(crd source.CRD) bool { return crd.Name == name })
		if at < 0 {
			return false, false, nil
		}
		data, err := t.loader.Open(bundle.CRDs[at].Digest)
		if err != nil {
			return false, false, err
		}
		crd, err := crdspec.Decode(data)
		if err != nil {
			return false, false, err
		}
		servesBefore, servesAfter = servesBefore && servesAny(crd, gap.Before), servesAfter && servesAny(crd, gap.After)
	}
	return servesBefore, servesAfter, nil
}
