// Package version picks one of the versions that a source has published.
package version

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/internal/suggest"
)

// Select returns the published version that want names or else, with want as a
// semver range, the highest one in it. An empty want takes the highest release.
func Select(want string, published []string) (string, error) {
	if slices.Contains(published, want) && want != "" {
		return want, nil
	}
	// Sorting makes the choice among equal versions independent of the server's order.
	published = slices.Sorted(slices.Values(published))
	if at := slices.IndexFunc(published, func(text string) bool { return semtag.Same(text, want) }); at >= 0 && want != "" {
		return published[at], nil
	}
	if len(published) == 0 {
		return "", errors.New("it has no versions")
	}
	wanted, err := semtag.ParseRange(cmp.Or(want, "*"))
	if err != nil {
		return "", fmt.Errorf("%q is neither one of its versions nor a semver range%s", want, suggest.DidYouMean(want, published))
	}
	candidates := highestFirst(published)
	for _, c := range candidates {
		if wanted.Check(c.parsed) {
			return c.text, nil
		}
	}
	return "", noMatch(want, wanted, candidates, published)
}

// Before returns the published releases that are older than a version, oldest first. It leaves out pre-releases.
func Before(version string, published []string) (releases []string) {
	for _, c := range slices.Backward(highestFirst(published)) {
		if c.parsed.Prerelease() == "" && semtag.IsOlder(c.text, version) {
			releases = append(releases, c.text)
		}
	}
	return releases
}

type candidate struct {
	text   string
	parsed *semver.Version
}

func highestFirst(published []string) []candidate {
	var candidates []candidate
	for _, text := range published {
		// Without a dot, a date or a build number would outrank every release.
		core, _, _ := strings.Cut(strings.ReplaceAll(semtag.Plain(text), "+", "-"), "-")
		if parsed, err := semver.NewVersion(semtag.Plain(text)); err == nil && strings.Contains(core, ".") {
			candidates = append(candidates, candidate{text, parsed})
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		am, bm := a.parsed.Metadata(), b.parsed.Metadata()
		return cmp.Or(
			b.parsed.Compare(a.parsed),
			// Semver calls these equal. +up10 is newer than +up9, and 1.2.0 is preferred to 1.2, which may move.
			cmp.Compare(len(bm), len(am)), cmp.Compare(bm, am),
			cmp.Compare(strings.Count(b.text, "."), strings.Count(a.text, ".")),
		)
	})
	return candidates
}

func noMatch(want string, wanted *semver.Constraints, candidates []candidate, published []string) error {
	problem := fmt.Sprintf("it has no version that matches %q", want)
	if want == "" {
		problem = "it has no release"
	}
	if len(candidates) == 0 {
		return fmt.Errorf("%s, and none is semver, so name one exactly%s", problem, suggest.DidYouMean(want, published))
	}
	texts := make([]string, len(candidates))
	for i, c := range candidates {
		if wanted.Check(semver.New(c.parsed.Major(), c.parsed.Minor(), c.parsed.Patch(), "", "")) {
			return fmt.Errorf("%s, only pre-releases; name one, like %q, or end the range's bounds in -0", problem, c.text)
		}
		texts[i] = c.text
	}
	return fmt.Errorf("%s, and its highest is %q%s", problem, texts[0], suggest.DidYouMean(want, texts))
}
