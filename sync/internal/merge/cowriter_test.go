package merge

import (
	"slices"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/inventory"
)

var besideHelm = Writer{Owner: owner, Adopting: true, CoWriter: &inventory.CoWriter{HelmRelease: "shop/widgets", Templated: true}}

func TestAnnotationsBesideARelease(t *testing.T) {
	const options = "argocd.argoproj.io/sync-options"
	for name, c := range map[string]struct{ key, rendered, live, want string }{
		"the chart's value is written as it is":       {options, "ServerSideApply=true", "Prune=false,Delete=false", "ServerSideApply=true"},
		"a value that only the release has stays":     {options, "", "Replace=true", "Replace=true"},
		"a mark is added where there is none":         {options, "", "", "Prune=false,Delete=false"},
		"the release's own annotation is not adopted": {"note", "", "theirs", "theirs"},
		"an unclaimed CRD is claimed for the release": {marks.HelmReleaseName, "", "", "widgets"},
		"another release's claim stays":               {marks.HelmReleaseName, "", "other", "other"},
		"a render cannot let a change through":        {marks.AllowChange, "0123", "", ""},
	} {
		live := liveCRD(withAnnotation(c.key, c.live), fieldsByManager{"helm": {"spec.versions", "metadata.annotations." + c.key}})
		if got := must(New(decoded(withAnnotation(c.key, c.rendered)), live, besideHelm)).Next.Annotations[c.key]; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAWriteBesideAReleaseIsDoneOnceItIsDisclaimed(t *testing.T) {
	live := liveCRD(widget, nil)
	written := must(New(decoded(widget), live, besideHelm))
	owned := []string{"spec.group", "spec.versions"}
	for path := range written.metadata.paths().All() {
		owned = append(owned, strings.TrimPrefix(path.String(), "."))
	}
	live.Labels, live.Annotations, live.ManagedFields = written.Next.Labels, written.Next.Annotations, fieldsByManager{us: owned, "helm": {"spec.group"}}.entries()
	if !must(New(decoded(widget), live, besideHelm)).Needed() {
		t.Error("a sync that was killed before it disclaimed would not be finished")
	}

	live.ManagedFields = must(Disclaim(live))
	want := []string{"metadata.annotations." + inventory.OwnerAnnotation, "metadata.labels." + inventory.SourceLabel}
	if got := fieldsOf(live.ManagedFields); !slices.Equal(got[us], want) || len(got["helm"]) != 1 {
		t.Errorf("the managers own %v, and crdsync should own only %v", got, want)
	}
	later := besideHelm
	if later.Adopting = false; must(New(decoded(widget), live, later)).Needed() {
		t.Error("it would be written again")
	}
	if !must(New(decoded(widget), live, Writer{Owner: owner})).Needed() {
		t.Error("crdsync would not take its fields back once the release has let go")
	}

	before := Fingerprint(live)
	if delete(live.Annotations, "helm.sh/resource-policy"); Fingerprint(live) == before {
		t.Error("the loss of a mark that nobody owns is not drift")
	}
}
