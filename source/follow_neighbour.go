package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crdsync/crdsync/internal/helmvalues"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/source/internal/fetch"
	"github.com/crdsync/crdsync/source/internal/follow"
)

// remedy is a step that stops the neighbour from writing some CRDs.
type remedy struct {
	step  string
	stops sets.Set[string]
	// deletes has the CRDs that the neighbour then deletes, unless they are annotated to be kept.
	deletes sets.Set[string]
}

// deployed is the CRDs that the neighbour writes from a part, by their origin.
type deployed struct {
	manifests, static, templated sets.Set[string]
	// deletable has the CRDs that the neighbour deletes when the chart stops rendering them.
	deletable sets.Set[string]
}

// neighbour works out what a followed release writes, and what stops it.
type neighbour struct {
	*Loader
	release     follow.Ref
	kubeVersion string
}

// noteNeighbourWrites sets NeighbourWrites on those of the source's CRDs, sorted
// by name, that the release writes too. It gives no step that would delete a CRD
// which the source does not ship, and so does not protect.
func (l *Loader) noteNeighbourWrites(ctx context.Context, f *followed, crds []CRD, kubeVersion string) {
	shipped := sets.New[string]()
	for _, crd := range crds {
		shipped.Insert(crd.Name)
	}
	remedies, complete := neighbour{l, f.release, kubeVersion}.remedies(ctx, f.parts, shipped)
	for _, r := range remedies {
		unkept := marks.Unkept{CRDs: possibleNames(r.deletes.Difference(shipped)), Annotation: marks.KeepFromHelm}
		if f.release.Kind == follow.Application {
			unkept.Annotation = marks.KeepFromArgoCD
		}
		for i, crd := range crds {
			if !r.stops.Has(crd.Name) || crd.NeighbourWrites != "" {
				continue
			}
			advice := fmt.Sprintf("Once this source is Ready, %s.", r.step)
			switch unkept.ListedAt = cmp.Or(unkept.ListedAt, crd.Name); {
			case !complete && len(r.deletes) > 0:
				advice = "Not all of its CRDs can be rendered here, and taking them out of it may delete one that this source does not protect. " +
					"Before anything else, annotate each CRD that it deploys with " + unkept.Annotation
			case len(unkept.CRDs) > 0:
				advice = unkept.Advice(crd.Name)
			}
			crds[i].NeighbourWrites = fmt.Sprintf("The %s also writes the CRD, without crdsync's checks. %s", f.release, advice)
		}
	}
}

// possibleNames drops invalid CRD names, so that a chart cannot put its own text into a suggested command.
func possibleNames(names sets.Set[string]) []string {
	return slices.DeleteFunc(sets.List(names), func(name string) bool { return len(validation.IsDNS1123Subdomain(name)) > 0 })
}

// remedies returns the steps, the most exact first. complete is false if the
// release may have CRDs that they know nothing of.
func (n neighbour) remedies(ctx context.Context, parts []followedPart, shipped sets.Set[string]) (remedies []remedy, complete bool) {
	complete = true
	manifests, static, templated, deletable := sets.New[string](), sets.New[string](), sets.New[string](), sets.New[string]()
	for _, part := range parts {
		unfiltered := part.theirs.resolved.settings
		unfiltered.Include, unfiltered.Exclude = nil, nil
		theirs, err := n.deploys(ctx, part, unfiltered)
		if err == nil {
			remedies = append(remedies, n.switches(ctx, part, unfiltered, theirs, shipped)...)
		} else {
			// The source's filters or values may be just what makes the chart render here.
			complete = false
			theirs, _ = n.deploys(ctx, part, part.theirs.resolved.settings)
		}
		manifests, static, templated = manifests.Union(theirs.manifests), static.Union(theirs.static), templated.Union(theirs.templated)
		deletable = deletable.Union(theirs.deletable)
	}
	skip := "set install.crds and upgrade.crds to Skip in it"
	if n.release.Kind == follow.Application {
		skip = "set helm.skipCrds: true in it"
	}
	return append(remedies,
		remedy{step: "switch the CRDs off in its values, and on in this source's values", stops: templated, deletes: deletable},
		remedy{step: skip, stops: static, deletes: static.Intersection(deletable)},
		remedy{step: "give it a locator of its own, and then take the CRD out of what the release deploys", stops: manifests},
	), complete
}

// switches returns a remedy for each value that a render shows to switch shipped CRDs off.
func (n neighbour) switches(ctx context.Context, part followedPart, s settings, theirs deployed, shipped sets.Set[string]) (remedies []remedy) {
	written := theirs.templated.Intersection(shipped)
	if len(written) == 0 {
		return nil
	}
	for _, guess := range n.likelyCRDToggles(ctx, part.theirs) {
		trial := s
		trial.Values = guess.flip(s.Values)
		left, err := n.deploys(ctx, part, trial)
		if err != nil {
			continue
		}
		remedies = append(remedies, remedy{
			step:    fmt.Sprintf("set %s to %t in its values, and to %t in this source's values", guess, !guess.value, guess.value),
			stops:   written.Difference(left.templated).Difference(left.static),
			deletes: theirs.deletable.Difference(left.deletable),
		})
		if written = written.Difference(remedies[len(remedies)-1].stops); len(written) == 0 {
			break
		}
	}
	return remedies
}

// deploys renders a part as the neighbour would with these settings.
func (n neighbour) deploys(ctx context.Context, part followedPart, s settings) (deployed, error) {
	d := deployed{sets.New[string](), sets.New[string](), sets.New[string](), sets.New[string]()}
	rev, err := part.base.with(s)
	if err != nil {
		return d, err
	}
	rev.Version = "" // The bundle then has a version only if it is a chart.
	bundle, err := n.Render(ctx, rev, cmp.Or(part.KubeVersion, n.kubeVersion))
	if errors.Is(err, ErrNoCRDs) {
		return d, nil
	} else if err != nil {
		return d, err
	}
	static := sets.New(bundle.Static...)
	for _, crd := range bundle.CRDs {
		switch {
		case bundle.Version == "":
			d.manifests.Insert(crd.Name)
		case !static.Has(crd.Name):
			d.templated.Insert(crd.Name)
		case !part.SkipsCRDs:
			d.static.Insert(crd.Name)
		}
	}
	// Helm never deletes what came from crds/. To Argo CD those are objects like any other.
	if d.deletable = d.templated; n.release.Kind == follow.Application {
		d.deletable = d.templated.Union(d.static)
	}
	return d, nil
}

// Each guess at the value that switches CRDs off costs a render.
const maxSwitchGuesses = 4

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

func (l *Loader) likelyCRDToggles(ctx context.Context, rev *Revision) []toggle {
	var defaults map[string]any
	// Without the defaults there are fewer guesses, and the advice is still true.
	files, _ := l.readFiles(ctx, rev, func(chart fetch.Tree) string { return path.Join(chart.Path, "values.yaml") }, "the chart's values")
	for _, file := range files {
		defaults, _ = helmvalues.Parse(file.Data)
	}
	guesses := slices.DeleteFunc(toggles(helmvalues.Merge(defaults, rev.resolved.settings.Values), nil), func(t toggle) bool {
		return !aboutCRDs.MatchString(t.String()) || t.value == negated.MatchString(t.String())
	})
	slices.SortFunc(guesses, func(a, b toggle) int { return cmp.Or(len(a.path)-len(b.path), slices.Compare(a.path, b.path)) })
	return guesses[:min(len(guesses), maxSwitchGuesses)]
}

// flip returns the values with the toggle the other way.
func (t toggle) flip(values map[string]any) map[string]any {
	flipped := map[string]any{}
	_ = unstructured.SetNestedField(flipped, !t.value, t.path...) // It cannot fail on an empty map.
	return helmvalues.Merge(values, flipped)
}
