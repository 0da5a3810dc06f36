package ownership

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/inventory"
)

const crd = "widgets.example.com"

func always(string) bool { return true }
func never(string) bool  { return false }

func ships(name string) Source {
	return Source{Name: name, Ships: always, Recorded: never, Active: true}
}
func lacks(name string) Source {
	return Source{Name: name, Ships: never, Recorded: never, Active: true}
}

func with(s Source, change func(*Source)) Source {
	change(&s)
	return s
}

func unmarked(uid types.UID) metav1.Object { return &metav1.ObjectMeta{Name: crd, UID: uid} }

func markedFor(namespace, source string) metav1.Object {
	return &metav1.ObjectMeta{
		Name: crd, Labels: map[string]string{inventory.SourceLabel: source},
		Annotations: map[string]string{inventory.OwnerAnnotation: inventory.Owner{Namespace: namespace, Source: source}.ID()},
	}
}

func TestOf(t *testing.T) {
	var (
		me, mine, foreign = ships("me"), Verdict{}, Verdict{Foreign: true}
		recorded          = map[string]inventory.Entry{crd: {UID: "recorded"}}
		departed          = map[string]inventory.Entry{crd: {UID: "recorded", Departure: &inventory.Departure{}}}
		observed          = with(ships("a"), func(s *Source) { s.Active = false })
		unlisted          = with(lacks("all"), func(s *Source) { s.Unknown, s.Unlisted = true, true })
	)
	for name, c := range map[string]struct {
		live         metav1.Object
		sources      []Source
		owns, shares map[string]inventory.Entry
		repair       bool
		want         Verdict
	}{
		"a new CRD is its only source's":                       {sources: []Source{lacks("a"), me}, want: mine},
		"a new CRD is the first's in the file":                 {sources: []Source{ships("a"), me}, want: Verdict{Other: "a"}},
		"a later source in the file does not get it":           {sources: []Source{me, ships("a")}, want: mine},
		"an observed source does not get it":                   {sources: []Source{observed, me}, want: mine},
		"a deleted CRD stays with the source that recorded it": {sources: []Source{ships("a"), me}, owns: recorded, want: mine},
		"that holds for another source too": {
			sources: []Source{me, with(ships("a"), func(s *Source) { s.Recorded = always })}, want: Verdict{Other: "a"},
		},
		"a deleted CRD that had left the source is anyone's": {sources: []Source{ships("a"), me}, owns: departed, want: Verdict{Other: "a"}},

		"a CRD without marks is foreign":                       {live: unmarked("other"), sources: []Source{me}, want: foreign},
		"one that only lost its marks is known by its UID":     {live: unmarked("recorded"), sources: []Source{me}, owns: recorded, want: mine},
		"one that was created anew is foreign":                 {live: unmarked("other"), sources: []Source{me}, owns: recorded, want: foreign},
		"a foreign CRD is for the first in the file to adopt":  {live: unmarked("other"), sources: []Source{ships("a"), me}, want: Verdict{Other: "a"}},
		"the present owner wins over the first in the file":    {live: markedFor("ns", "me"), sources: []Source{ships("a"), me}, want: mine},
		"a CRD stays with an owner that still ships it":        {live: markedFor("ns", "a"), sources: []Source{me, ships("a")}, want: Verdict{Other: "a"}},
		"it moves once its owner has let it go":                {live: markedFor("ns", "a"), sources: []Source{lacks("a"), me}, want: mine},
		"it moves to the first that ships it":                  {live: markedFor("ns", "a"), sources: []Source{lacks("a"), ships("b"), me}, want: Verdict{Other: "b"}},
		"an owner that left the config makes it foreign":       {live: markedFor("ns", "a"), sources: []Source{me}, want: foreign},
		"the same name in another namespace is another owner":  {live: markedFor("elsewhere", "me"), sources: []Source{me}, want: foreign},
		"it stays with a match of a glob that was not listed":  {live: markedFor("ns", "all-shop-a"), sources: []Source{unlisted, me}, want: Verdict{Other: "all"}},
		"a name that only begins like the glob's is no match":  {live: markedFor("ns", "allies"), sources: []Source{unlisted, me}, want: foreign},
		"a repair never takes back a CRD that has moved away":  {live: markedFor("ns", "a"), sources: []Source{lacks("a"), me}, repair: true, want: Verdict{Other: "a"}},
		"a repair takes over a shared CRD that its owner left": {live: markedFor("ns", "a"), sources: []Source{lacks("a"), me}, repair: true, shares: recorded, want: mine},
		"it stays with an owner that cannot be rendered": {
			live: markedFor("ns", "a"), sources: []Source{with(lacks("a"), func(s *Source) { s.Unknown = true }), me}, want: Verdict{Other: "a"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inv := &inventory.Inventory{Owner: inventory.Owner{Namespace: "ns", Source: "me"}, CRDs: c.owns, Shared: c.shares}
			if got := Of(Claimant{Inventory: inv, Sources: c.sources, Repair: c.repair}, crd, c.live); got != c.want {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
}
