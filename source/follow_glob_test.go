package source

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/config"
)

func TestExpand(t *testing.T) {
	var objects []string
	for i, reference := range []string{"a-b/c", "a/b-c", "a/dotted.name", "b/" + strings.Repeat("long", 20), "b/named", "b/plain"} {
		namespace, name, _ := strings.Cut(reference, "/")
		objects = append(objects, fmt.Sprintf("{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: "+
			"{name: %s, namespace: %s, labels: {team: %s}, creationTimestamp: '202%d-01-01T00:00:00Z'}}", name, namespace, namespace, 9-i))
	}
	l, _ := following(t, byRelease, objects...)
	glob := func(name, reference, selector string) config.Source {
		return config.Source{Name: name, Follow: &config.Follow{HelmRelease: reference, Selector: selector}}
	}
	for name, c := range map[string]struct {
		sources []config.Source
		want    []string
	}{
		"names are DNS labels, and the older release keeps a contested one": {[]config.Source{glob("all", "a*/*", "")},
			[]string{"all-a-b-c a/b-c all", "all-a-b-c-HASH a-b/c all", "all-a-dotted-name a/dotted.name all"}},
		"a long name is shortened": {[]config.Source{glob("all", "b/l*", "")},
			[]string{"all-b-" + strings.Repeat("long", 12) + "-HASH b/" + strings.Repeat("long", 20) + " all"}},
		"a selector narrows": {[]config.Source{glob("all", "*/*", "team=a-b")}, []string{"all-a-b-c a-b/c all"}},
		"a release is left to the source that names it, and else to the first glob": {
			[]config.Source{glob("first", "b/[np]*", ""), glob("own", "b/named", ""), glob("second", "b/p*", "")},
			[]string{"first-b-plain b/plain first", "own b/named "}},
		"a source keeps its name": {[]config.Source{glob("all", "b/p*", ""), glob("all-b-plain", "x/y", "")}, []string{"all-b-plain-HASH b/plain all", "all-b-plain x/y "}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, member := range l.Expand(t.Context(), c.sources) {
				must(t, member.Err)
				got = append(got, hashSuffix.ReplaceAllString(member.Name, "-HASH")+" "+member.Follow.HelmRelease+" "+member.Pattern)
			}
			equal(t, "the members", got, c.want)
		})
	}
	t.Run("a glob that cannot be listed stands for itself", func(t *testing.T) {
		members := newLoader(t).Expand(t.Context(), []config.Source{glob("all", "*/*", ""), glob("own", "b/named", "")})
		wantError(t, members[0].Err, "needs a cluster")
		equal(t, "the names", members[0].Name+" "+members[1].Name, "all own")
		must(t, members[1].Err)
	})
}

func TestTheNameOfAMatch(t *testing.T) {
	const plain, hashed = "all-a-b-c", "all-a-b-c-bba18d6b"
	type releases = map[string]string
	for name, c := range map[string]struct {
		taken    []string
		recorded releases
		want     string
	}{
		"a free name has no hash":                            {want: plain},
		"a taken name gets one":                              {taken: []string{plain}, want: hashed},
		"so does that of another release's inventory":        {recorded: releases{plain: "a-b/c"}, want: hashed},
		"an inventory that names no release is kept":         {recorded: releases{plain: ""}, want: plain},
		"the hash stays while its inventory does":            {recorded: releases{hashed: "a/b-c"}, want: hashed},
		"it also stays if no inventory names a release":      {recorded: releases{plain: "", hashed: ""}, want: hashed},
		"an inventory that names the release comes first":    {recorded: releases{plain: "a/b-c", hashed: ""}, want: plain},
		"a release that is named like the hash is not taken": {recorded: releases{hashed: "a/b-c-bba18d6b"}, want: plain},
		"a hash that is taken is replaced":                   {taken: []string{plain, hashed}, want: withHash(plain, hashed)},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, "the name", memberNames{sets.New(c.taken...), c.recorded}.choose("all", "a/b-c"), c.want)
		})
	}
}

var hashSuffix = regexp.MustCompile(`-[0-9a-f]{8}$`)

func TestReads(t *testing.T) {
	l, src := following(t, config.Follow{HelmRelease: "*/shop"},
		fluxObject("HelmRepository", "repo", "secretRef: {name: login}, certSecretRef: {name: tls}", ""),
		releaseAt("1.0.0", "valuesFrom: [{kind: ConfigMap, name: plain}, {kind: Secret, name: hidden}, {kind: Secret, name: hidden, valuesKey: other}]"))
	want := func(l *Loader, complete bool, lines ...string) {
		t.Helper()
		reads, gotComplete := l.Reads(t.Context(), src)
		var got []string
		for _, r := range reads {
			got = append(got, fmt.Sprintf("%s %s/%s %s", r.Resource.Resource, r.Namespace, r.Name, strings.Join(r.Verbs, ",")))
		}
		equal(t, "the reads", got, lines)
		equal(t, "whether they are complete", gotComplete, complete)
	}
	var flux []string
	for _, resource := range []string{"helmreleases", "helmcharts", "helmrepositories", "gitrepositories", "ocirepositories"} {
		flux = append(flux, resource+" / get,list,watch")
	}
	values := []string{"configmaps ns/plain get", "secrets ns/hidden get"}
	want(l, true, slices.Concat(flux, values, []string{"secrets ns/login get", "secrets ns/tls get"})...)
	want(newLoader(t), false, flux...)

	src.Auth = &config.Auth{Secret: "own"}
	own := "secrets crdsync-system/own get"
	want(l, true, slices.Concat([]string{own}, flux, values)...)
	src.Follow = &config.Follow{Application: "argocd/*"}
	want(newLoader(t), true, own, "applications argocd/ get,list,watch")
	src.Follow.Path = "anywhere"
	want(newLoader(t), true, own)
}
