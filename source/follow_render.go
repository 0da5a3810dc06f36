package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/follow"
	"github.com/crdsync/crdsync/source/internal/render/helm"
)

// Each guess at the value that switches CRDs off costs a render.
const maxSwitchGuesses = 4

// renderFollowed renders each part. Where two ship a CRD the later wins, as in Argo CD.
func (l *Loader) renderFollowed(ctx context.Context, f *followed, kubeVersion string) (*Bundle, error) {
	var (
		whole  Bundle
		noCRDs error
		byName = map[string]CRD{}
	)
	for i, part := range f.parts {
		bundle, err := l.renderPart(ctx, f.release, part, cmp.Or(part.KubeVersion, kubeVersion))
		switch {
		case errors.Is(err, ErrNoCRDs):
			if noCRDs == nil || i == f.main {
				noCRDs = err
			}
			continue
		case err != nil:
			return nil, follow.About(f.release, err)
		case i == f.main:
			whole.Version = bundle.Version
		}
		whole.Skipped += bundle.Skipped
		whole.Duplicates, whole.Static = append(whole.Duplicates, bundle.Duplicates...), append(whole.Static, bundle.Static...)
		for _, crd := range bundle.CRDs {
			crd.NeighbourWrites = cmp.Or(crd.NeighbourWrites, byName[crd.Name].NeighbourWrites)
			byName[crd.Name] = crd
		}
	}
	if len(byName) == 0 {
		return nil, follow.About(f.release, noCRDs)
	}
	whole.Version = cmp.Or(whole.Version, f.parts[f.main].ours.Version)
	whole.CRDs = slices.SortedFunc(maps.Values(byName), func(a, b CRD) int { return cmp.Compare(a.Name, b.Name) })
	return &whole, nil
}

func (l *Loader) renderPart(ctx context.Context, release follow.Ref, part followedPart, kubeVersion string) (*Bundle, error) {
	ours, err := l.Render(ctx, part.ours, kubeVersion)
	if err = cmp.Or(err, part.Refusal()); err != nil {
		return nil, err
	}
	// Without the revision's own version, only a chart has one.
	unversioned := *part.theirs
	unversioned.Version = ""
	theirs, err := l.Render(ctx, &unversioned, kubeVersion)
	if errors.Is(err, ErrNoCRDs) {
		return ours, nil
	} else if err != nil {
		// The source's values may be just what makes the chart render here.
		return ours, ctx.Err()
	}
	remedies := l.remedies(ctx, release, part, theirs, kubeVersion)
	for i, crd := range ours.CRDs {
		if remedy := remedies[crd.Name]; remedy != "" {
			ours.CRDs[i].NeighbourWrites = fmt.Sprintf("The %s also writes the CRD, without crdsync's checks. Once this source is Ready, %s.", release, remedy)
		}
	}
	return ours, ctx.Err()
}

// remedies returns, for each CRD that the neighbour writes, what stops it.
func (l *Loader) remedies(ctx context.Context, release follow.Ref, part followedPart, theirs *Bundle, kubeVersion string) map[string]string {
	remedies, templated := map[string]string{}, []string{}
	for _, crd := range theirs.CRDs {
		switch {
		case theirs.Version == "":
			remedies[crd.Name] = "take the CRD out of what it deploys, and give this source a locator of its own"
		case !slices.Contains(theirs.Static, crd.Name):
			templated = append(templated, crd.Name)
			remedies[crd.Name] = "switch the CRDs off in its values, and on in this source's values"
		case part.SkipsCRDs:
		case release.Kind == follow.Application:
			remedies[crd.Name] = "set helm.skipCrds: true in it"
		default:
			remedies[crd.Name] = "set install.crds and upgrade.crds to Skip in it"
		}
	}
	if len(templated) == 0 {
		return remedies
	}
	for _, guess := range l.likelySwitches(ctx, part.theirs) {
		for _, name := range l.switchedOff(ctx, part.theirs, guess, templated, kubeVersion) {
			remedies[name] = fmt.Sprintf("set %s to %t in its values, and to %t in this source's values", guess, !guess.value, guess.value)
			templated = slices.DeleteFunc(templated, func(other string) bool { return other == name })
		}
		if len(templated) == 0 {
			break
		}
	}
	return remedies
}

// toggle is a boolean among a chart's values.
type toggle struct {
	path  []string
	value bool
}

func (t toggle) String() string { return strings.Join(t.path, ".") }

func toggles(values map[string]any, parent []string) (found []toggle) {
	for key, value := range values {
		switch at := append(slices.Clip(parent), key); value := value.(type) {
		case bool:
			found = append(found, toggle{at, value})
		case map[string]any:
			found = append(found, toggles(value, at)...)
		}
	}
	return found
}

var (
	aboutCRDs = regexp.MustCompile(`(?i)crd|customresource`)
	negated   = regexp.MustCompile(`(?i)skip|omit|disable`)
)

func (l *Loader) likelySwitches(ctx context.Context, rev *Revision) []toggle {
	var defaults map[string]any
	// Without the defaults there are fewer guesses, and the advice is still true.
	files, _ := l.readFiles(ctx, rev, func(chart fetch.Tree) string { return path.Join(chart.Path, "values.yaml") }, "the chart's values")
	for _, file := range files {
		defaults, _ = helm.ParseValues(file.Data)
	}
	guesses := slices.DeleteFunc(toggles(helm.MergeValues(defaults, rev.resolved.settings.Values), nil), func(t toggle) bool {
		return !aboutCRDs.MatchString(t.String()) || t.value == negated.MatchString(t.String())
	})
	slices.SortFunc(guesses, func(a, b toggle) int { return cmp.Or(len(a.path)-len(b.path), slices.Compare(a.path, b.path)) })
	return guesses[:min(len(guesses), maxSwitchGuesses)]
}

// switchedOff returns those of the CRDs that a render lacks once a toggle is flipped.
func (l *Loader) switchedOff(ctx context.Context, rev *Revision, t toggle, crds []string, kubeVersion string) []string {
	flipped := map[string]any{t.path[len(t.path)-1]: !t.value}
	for _, key := range slices.Backward(t.path[:len(t.path)-1]) {
		flipped = map[string]any{key: flipped}
	}
	s := rev.resolved.settings
	s.Values = helm.MergeValues(s.Values, flipped)
	trial, err := rev.with(s)
	if err != nil {
		return nil
	}
	switch left, err := l.Render(ctx, trial, kubeVersion); {
	case errors.Is(err, ErrNoCRDs):
		return slices.Clone(crds)
	case err != nil:
		return nil
	default:
		return slices.DeleteFunc(slices.Clone(crds), func(name string) bool {
			return slices.ContainsFunc(left.CRDs, func(crd CRD) bool { return crd.Name == name })
		})
	}
}
