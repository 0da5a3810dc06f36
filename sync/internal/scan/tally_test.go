package scan

import (
	"fmt"
	"slices"
	"testing"
	"unique"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/crdsync/crdsync/report"
)

func TestNoPathGoesMissingFromAFullTally(t *testing.T) {
	tally := newTally(false)
	for i := range 10 * maxPaths {
		tally.add(fmt.Sprint(i), note{path: fmt.Sprint("spec.free.key", i)}, false)
	}
	tally.add("last", note{path: "spec.colour"}, false)
	if got, want := tally.Paths(), []string{"spec.*"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for i := range 10 * maxPaths {
		tally.add(fmt.Sprint(i), note{path: fmt.Sprintf("root%d.key", i)}, false)
	}
	if got := tally.Paths(); !slices.Equal(got, []string{"*"}) || tally.paths.Len() > 2*maxPaths+1 {
		t.Errorf("got %q, out of %d", got, tally.paths.Len())
	}
}

func TestEveryObjectComesOnceAndByNamespace(t *testing.T) {
	tally := newTally(true)
	for _, seen := range [][3]string{{"a-b/x", "spec.a", "helm"}, {"a/y", "spec.b", "helm"}, {"a/x", "spec.a", ""}, {"a/y", "spec.a", "argo\nhelm"}} {
		tally.add(seen[0], note{path: seen[1], managers: unique.Make(seen[2])}, true)
	}
	if diff := gocmp.Diff([]report.Affected{
		{Object: "a/x", Paths: []string{"spec.a"}},
		{Object: "a/y", Paths: []string{"spec.a", "spec.b"}, Managers: []string{"argo", "helm"}},
		{Object: "a-b/x", Paths: []string{"spec.a"}, Managers: []string{"helm"}},
	}, tally.Affected()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
