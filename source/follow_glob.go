package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/follow"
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

// Expand puts each glob's matches in its place, sorted by name. A release is
// left to a source that names it exactly, or else to the first glob. Without a
// glob it makes no request.
func (l *Loader) Expand(ctx context.Context, sources []config.Source) []Member {
	names, followed := map[string]bool{}, map[follow.Ref]bool{}
	for _, src := range sources {
		if names[src.Name] = true; src.Follow != nil {
			followed[follow.RefOf(src.Follow)] = true
		}
	}
	var members []Member
	for _, src := range sources {
		if !IsGlob(src) {
			members = append(members, Member{Source: src})
			continue
		}
		matches, err := l.matches(ctx, src)
		if err != nil {
			members = append(members, Member{Source: src, Err: err})
		}
		first := len(members)
		for _, release := range matches {
			if !followed[release] {
				member := memberOf(src, release, names)
				members, followed[release], names[member.Name] = append(members, member), true, true
			}
		}
		slices.SortFunc(members[first:], func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	}
	return members
}

func (l *Loader) matches(ctx context.Context, glob config.Source) ([]follow.Ref, error) {
	reader, err := l.followReader(glob.Follow)
	if err != nil {
		return nil, err
	}
	if glob.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, glob.Timeout)
		defer cancel()
	}
	return reader.Matches(ctx, follow.RefOf(glob.Follow), glob.Follow.Selector)
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]`)

// memberOf adds a hash to a name that is too long or taken. Matches come oldest
// first, so a new release never takes the name of one that has an inventory.
func memberOf(glob config.Source, release follow.Ref, taken map[string]bool) Member {
	member, reference := Member{Source: glob, Pattern: glob.Name}, release.Namespace+"/"+release.Name
	member.Follow = &config.Follow{HelmRelease: reference, Path: glob.Follow.Path, Artifact: glob.Follow.Artifact}
	if release.Kind == follow.Application {
		member.Follow.HelmRelease, member.Follow.Application = "", reference
	}
	member.Name = notInLabel.ReplaceAllString(strings.ToLower(glob.Name+"/"+reference), "-")
	if taken[member.Name] || len(validation.IsDNS1123Label(member.Name)) > 0 {
		hash := sha256.Sum256([]byte(glob.Name + "/" + reference))
		suffix := fmt.Sprintf("-%x", hash[:4])
		member.Name = strings.TrimRight(member.Name[:min(len(member.Name), validation.DNS1123LabelMaxLength-len(suffix))], "-") + suffix
	}
	return member
}
