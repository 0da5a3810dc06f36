package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source/internal/follow"
	"github.com/crdsync/crdsync/source/internal/gitops"
)

// Member is a source of the config or, for a follow with a glob, one of the
// sources that it stands for.
type Member struct {
	// Source is, for a match, named NAME-NAMESPACE-RELEASE and follows that release exactly.
	config.Source
	// Pattern is the name of the glob source that this is a match of, or "".
	Pattern string
	// Err says why the glob could not be listed. Source is then the glob source itself.
	Err error
	// NotFollowed, if set, says why the releases of a Kustomization or an ApplicationSet
	// are not among the matches. Source is then suspended, and has no locator.
	NotFollowed string
	optedOut    bool
}

// Count returns what the member adds to a report's releases, given the error of its render.
func (m Member) Count(err error) report.Releases {
	switch {
	case m.NotFollowed != "" && !m.optedOut:
		return report.Releases{Found: 1, NotFollowed: 1}
	case m.Follow == nil || m.Suspend || m.Err != nil || errors.Is(err, ErrGone):
		return report.Releases{}
	case err == nil:
		return report.Releases{Found: 1, Checked: 1}
	case errors.Is(err, ErrUnfollowable) || errors.Is(err, ErrHiddenCRDs):
		return report.Releases{Found: 1, NotFollowed: 1}
	case errors.Is(err, ErrNoCRDs):
		return report.Releases{Found: 1, WithoutCRDs: 1}
	}
	return report.Releases{Found: 1, Failed: 1}
}

// IsNamed reports whether names has the member's own name or its glob's. A glob
// that could not be listed answers to the names of its matches.
func (m Member) IsNamed(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return name == m.Name || m.Pattern != "" && name == m.Pattern || m.Err != nil && strings.HasPrefix(name, m.Name+"-")
	})
}

// CheckNames fails if one of the names is neither a source's, nor a member's that Expand returned for them.
func CheckNames(sources []config.Source, members []Member, names []string) error {
	for _, name := range names {
		if !slices.ContainsFunc(sources, func(src config.Source) bool { return src.Name == name }) &&
			!slices.ContainsFunc(members, func(m Member) bool { return m.IsNamed([]string{name}) }) {
			return fmt.Errorf("no release that a glob matches is named %q; write it as NAME-NAMESPACE-RELEASE, or give the glob's own name", name)
		}
	}
	return nil
}

// IsGlob reports whether a source stands for one source per matching release.
func IsGlob(src config.Source) bool {
	return src.Follow != nil && follow.RefOf(src.Follow).IsGlob()
}

// ReleaseOf returns the NAMESPACE/NAME that a source follows, or "". It is what
// the source's inventory has to record as its Release.
func ReleaseOf(src config.Source) string {
	if src.Follow == nil {
		return ""
	}
	return cmp.Or(src.Follow.Application, src.Follow.HelmRelease)
}

// Expand is ExpandWith for a caller that uses no inventory. Where the names of
// two matches collide, the older release gets the name.
func (l *Loader) Expand(ctx context.Context, sources []config.Source) []Member {
	return l.ExpandWith(ctx, sources, nil)
}

// ExpandWith puts each glob's matches in its place, sorted by name. A release is
// left to a source that names it exactly, or else to the first glob. A match
// that has an inventory in the store keeps that inventory's name. Without a glob
// it makes no request.
func (l *Loader) ExpandWith(ctx context.Context, sources []config.Source, store *inventory.Store) []Member {
	taken, followed, listed := sets.New[string](), sets.New[follow.Ref](), sets.New[gitops.NotFollowed]()
	for _, src := range sources {
		taken.Insert(src.Name)
		if src.Follow != nil {
			followed.Insert(follow.RefOf(src.Follow))
		}
	}
	var members []Member
	for _, src := range sources {
		if !IsGlob(src) {
			members = append(members, Member{Source: src})
			continue
		}
		matches, notFollowed, err := l.matches(ctx, src)
		names := memberNames{taken: taken}
		if len(matches) > 0 && store != nil {
			names.recorded, err = recordedReleases(ctx, src, store)
		}
		if err != nil {
			members = append(members, Member{Source: src, Err: err})
			continue
		}
		first := len(members)
		for _, release := range matches {
			if !followed.Has(release) {
				followed.Insert(release)
				members = append(members, memberOf(src, release, names))
			}
		}
		for _, n := range notFollowed {
			if !listed.Has(n) && (!n.FailsToo || !followed.Has(n.Ref)) {
				listed.Insert(n)
				members = append(members, standInFor(src, n, names))
			}
		}
		slices.SortFunc(members[first:], func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	}
	return members
}

func withTimeout(ctx context.Context, src config.Source) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, cmp.Or(src.Timeout, config.Default().Timeout))
}

// matches lists a glob's releases. Files without any are a mistake, where a cluster may just have none yet.
func (l *Loader) matches(ctx context.Context, glob config.Source) ([]follow.Ref, []gitops.NotFollowed, error) {
	ctx, cancel := withTimeout(ctx, glob)
	defer cancel()
	reader, notFollowed, err := l.followReader(ctx, glob)
	if err != nil {
		return nil, nil, err
	}
	matches, err := reader.Matches(ctx, follow.RefOf(glob.Follow), glob.Follow.Selector)
	if err == nil && len(matches) == 0 && reader.Folder != nil {
		err = withNotFollowed(fmt.Errorf("nothing that %s deploys matches %s; correct follow.path, or what narrows the matches", glob.Follow.Path, follow.RefOf(glob.Follow)), notFollowed)
	}
	return matches, notFollowed, err
}

func describe(n gitops.NotFollowed) string {
	return fmt.Sprintf("what the %s deploys is not followed: %s", strings.Replace(n.Ref.String(), " /", " ", 1), n.Reason)
}

// withNotFollowed adds the likely cause to the error of a release that was not found.
func withNotFollowed(err error, notFollowed []gitops.NotFollowed) error {
	const shown = 3
	for _, n := range notFollowed[:min(len(notFollowed), shown)] {
		err = fmt.Errorf("%w\nNote that %s", err, describe(n))
	}
	return err
}

// recordedReleases returns the Release of each inventory, by the name of its source.
func recordedReleases(ctx context.Context, glob config.Source, store *inventory.Store) (map[string]string, error) {
	ctx, cancel := withTimeout(ctx, glob)
	defer cancel()
	inventories, unreadable, err := store.List(ctx)
	recorded := map[string]string{}
	for _, inv := range inventories {
		recorded[inv.Owner.Source] = inv.Release
	}
	for _, inv := range unreadable {
		recorded[inv.Source] = ""
	}
	return recorded, err
}

func memberOf(glob config.Source, release follow.Ref, names memberNames) Member {
	member, reference := Member{Source: glob, Pattern: glob.Name}, release.Namespace+"/"+release.Name
	member.Follow = new(*glob.Follow)
	member.Follow.HelmRelease, member.Follow.Selector = reference, ""
	if release.Kind == follow.Application {
		member.Follow.HelmRelease, member.Follow.Application = "", reference
	}
	member.Name = names.choose(glob.Name, reference)
	names.taken.Insert(member.Name)
	return member
}

// standInFor returns a suspended member, through which reports show what was not followed.
func standInFor(glob config.Source, n gitops.NotFollowed, names memberNames) Member {
	name := names.choose(glob.Name, path.Join(string(n.Ref.Kind), n.Ref.Namespace, n.Ref.Name))
	names.taken.Insert(name)
	src := config.Source{Name: name, Suspend: true, Wave: glob.Wave, Interval: glob.Interval, Timeout: glob.Timeout}
	return Member{Source: src, Pattern: glob.Name, NotFollowed: describe(n), optedOut: n.OptedOut}
}

// memberNames is what decides the name of a glob's match.
type memberNames struct {
	// taken has the names of the config's sources, and of the matches so far.
	taken sets.Set[string]
	// recorded has the Release of each inventory. An inventory from an older
	// crdsync has none, and its name goes to the oldest match.
	recorded map[string]string
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]`)

// choose returns GLOB-NAMESPACE-RELEASE. It adds a hash if that name is too long
// or belongs to another, or if the release's inventory already has the hash.
func (n memberNames) choose(glob, release string) string {
	isFree := func(name string) bool { return !n.taken.Has(name) && cmp.Or(n.recorded[name], release) == release }
	plain := notInLabel.ReplaceAllString(strings.ToLower(glob+"/"+release), "-")
	hashed := withHash(plain, glob+"/"+release)
	// Another release can be named like this one with its hash.
	for !isFree(hashed) {
		hashed = withHash(plain, hashed)
	}
	_, hashedHasInventory := n.recorded[hashed]
	if isFree(plain) && len(validation.IsDNS1123Label(plain)) == 0 && (!hashedHasInventory || n.recorded[plain] == release) {
		return plain
	}
	return hashed
}

func withHash(name, seed string) string {
	hash := sha256.Sum256([]byte(seed))
	suffix := fmt.Sprintf("-%x", hash[:4])
	return strings.TrimRight(name[:min(len(name), validation.DNS1123LabelMaxLength-len(suffix))], "-") + suffix
}
