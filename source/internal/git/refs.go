package git

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/internal/suggest"
	"github.com/crdsync/crdsync/source/internal/version"
)

const (
	tagsPrefix  = "refs/tags/"
	headsPrefix = "refs/heads/"
)

var (
	fullHash  = regexp.MustCompile(`^(?i)[0-9a-f]{40}$`)
	shortHash = regexp.MustCompile(`^(?i)[0-9a-f]{7,39}$`)
)

// position is a commit, and how it was reached.
type position struct {
	// commit is a hash, or the beginning of one.
	commit string
	// object is what to ask the server for: an annotated tag, or else commit.
	object string
	tag    string
}

func atCommit(hash string) position {
	return position{commit: strings.ToLower(hash), object: strings.ToLower(hash)}
}

func (r remote) resolve(ctx context.Context, locator config.Git, commit string) (position, error) {
	switch {
	case commit != "" && !fullHash.MatchString(commit) && !shortHash.MatchString(commit):
		return position{}, fmt.Errorf("%q is not a commit", commit)
	case commit == "" && fullHash.MatchString(locator.Ref):
		return atCommit(locator.Ref), nil
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	s, err := r.connect(ctx)
	if err != nil {
		return position{}, err
	}
	if commit != "" {
		return pinned(s.refs, locator, commit), nil
	}
	return pick(s.refs, locator)
}

// pinned returns the commit, with the locator's tag if one still leads to it.
func pinned(refs *packp.AdvRefs, locator config.Git, commit string) position {
	at := atCommit(commit)
	others := func(name string, _ plumbing.Hash) bool {
		return !strings.HasPrefix(atRef(refs, name).commit, at.commit)
	}
	maps.DeleteFunc(refs.References, others)
	if tagged, err := pick(refs, locator); err == nil && tagged.tag != "" {
		return tagged
	}
	return at
}

func pick(refs *packp.AdvRefs, locator config.Git) (position, error) {
	switch {
	case locator.Version != "":
		return pickVersion(refs, locator)
	case locator.Ref != "" && locator.Ref != "HEAD":
		return pickRef(refs, locator)
	case refs.Head == nil:
		return position{}, fmt.Errorf("it has no default branch, so set ref%s", suggest.DidYouMean("main", namesUnder(refs, headsPrefix)))
	}
	return atCommit(refs.Head.String()), nil
}

func pickVersion(refs *packp.AdvRefs, locator config.Git) (position, error) {
	prefix := tagsPrefix + locator.TagPrefix
	versions, tags := namesUnder(refs, prefix), namesUnder(refs, tagsPrefix)
	switch {
	case len(tags) == 0:
		return position{}, errors.New("it has no tags to take a version from; set ref instead")
	case len(versions) == 0:
		return position{}, fmt.Errorf("no tag begins with tagPrefix %q; the nearest is %q", locator.TagPrefix, suggest.Nearest(locator.TagPrefix+locator.Version, tags))
	}
	// Registries write + as _, but Git tags may hold a +. So here v1.3.0_rc1 is not a
	// build of 1.3.0, and matches no range.
	versions = slices.DeleteFunc(versions, func(v string) bool { return strings.Contains(v, "_") && !semtag.Same(v, locator.Version) })
	if len(versions) == 0 {
		return position{}, fmt.Errorf("its tags have _, so version has to name one exactly%s", suggest.DidYouMean(locator.Version, namesUnder(refs, prefix)))
	}
	chosen, err := version.Select(locator.Version, versions)
	if err != nil {
		return position{}, err
	}
	return atRef(refs, prefix+chosen), nil
}

// pickRef looks in Git's own order, so a tag wins over a branch of its name.
func pickRef(refs *packp.AdvRefs, locator config.Git) (position, error) {
	for _, prefix := range []string{"", "refs/", tagsPrefix, headsPrefix, tagsPrefix + locator.TagPrefix} {
		if _, ok := refs.References[prefix+locator.Ref]; ok {
			return atRef(refs, prefix+locator.Ref), nil
		}
	}
	if shortHash.MatchString(locator.Ref) {
		return atCommit(locator.Ref), nil
	}
	names := append(namesUnder(refs, headsPrefix), namesUnder(refs, tagsPrefix)...)
	if strings.HasPrefix(locator.Ref, "refs/") {
		names = namesUnder(refs, "")
	}
	return position{}, fmt.Errorf("it has no branch or tag %q%s", locator.Ref, suggest.DidYouMean(locator.Ref, names))
}

func atRef(refs *packp.AdvRefs, name string) position {
	at := atCommit(refs.References[name].String())
	if commit, annotated := refs.Peeled[name]; annotated {
		at.commit = commit.String()
	}
	if tag, ok := strings.CutPrefix(name, tagsPrefix); ok {
		at.tag = tag
	}
	return at
}

func namesUnder(refs *packp.AdvRefs, prefix string) []string {
	var names []string
	for name := range refs.References {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			names = append(names, rest)
		}
	}
	slices.Sort(names)
	return names
}
