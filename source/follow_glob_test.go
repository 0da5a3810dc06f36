package source

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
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

func TestFollowPath(t *testing.T) {
	charts := server.NewChartRepo(t)
	charts.Add(chart(t, "1.10.0", "olds"))
	repo, release := strings.ReplaceAll(chartRepo, "CHARTS", charts.URL), releaseAt("1.10.0", "")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(repo + "\r\n---\r\n" + release)
	must(t, err)
	bare := func(object string) string { return strings.Replace(object, ", namespace: ns", "", 1) }
	underFlux := func(spec, release string) files {
		return files{"repo.yaml": repo, "release.yaml": release,
			"flux.yaml": "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps}, spec: {" + spec + "}}"}
	}
	for name, c := range map[string]struct {
		files files
		err   string
	}{
		"folders are entered, and other files passed over": {files: files{
			"a/repo.yml": repo, "b/c/release.yaml": release, "chart/templates/map.yaml": "kind: ConfigMap\n{{ end }}", ".git/release.yaml": release}},
		"UTF-16 is read":                       {files: files{"all.yaml": wide}},
		"a kustomization gives the namespace":  {files: files{"kustomization.yaml": "namespace: ns", "a/repo.yaml": bare(repo), "release.yaml": bare(release)}},
		"a login may be missing":               {files: files{"repo.yaml": strings.Replace(repo, "url:", "secretRef: {name: none}, url:", 1), "release.yaml": release}},
		"a missing release is named":           {files{"repo.yaml": repo}, "HelmRelease ns/shop does not exist under follow.path"},
		"a release that does not parse is not": {files{"release.yaml": release + "}"}, "release.yaml: line 1"},
		"an unquoted version is explained":     {files{"repo.yaml": repo, "release.yaml": strings.Replace(release, "'1.10.0'", "1.10", 1)}, "put quotes around"},
		"two copies are ambiguous":             {files{"repo.yaml": repo, "base.yaml": release, "overlay.yaml": release}, "base.yaml and overlay.yaml"},
		"a patch is not ignored": {files{"repo.yaml": repo, "release.yaml": release, "kustomization.yaml": "patches: [{target: {kind: HelmRelease}, patch: x}]"},
			"kustomize build"},
		"nor is one of Flux's":             {underFlux("patches: [{target: {kind: HelmRelease}, patch: x}]", release), "flux.yaml patches"},
		"nor is a variable":                {underFlux("postBuild: {}", releaseAt("1.10.0", "values: {install: '${CRDS:=false}'}")), "postBuild in flux.yaml"},
		"what cannot apply is passed over": {files: underFlux("postBuild: {}, targetNamespace: ns, patches: [{target: {kind: Deployment}, patch: x}]", release)},
		"encrypted values are not used": {files{"repo.yaml": repo, "release.yaml": releaseAt("1.10.0", "valuesFrom: [{kind: Secret, name: values}]"),
			"secret.yaml": coreObject("Secret", "values", "data: {values.yaml: 'ENC[x]'}, sops: {}")}, "SOPS"},
	} {
		t.Run(name, func(t *testing.T) {
			src := config.Source{Name: "followed", Follow: &config.Follow{HelmRelease: "ns/shop", Path: folder(t, c.files)}}
			if c.err != "" {
				wantFailure(t, newLoader(t), src, c.err)
			} else {
				wantCRDs(t, newLoader(t), src, "olds")
			}
		})
	}
	t.Run("a namespace that Flux may give is not guessed", func(t *testing.T) {
		src := config.Source{Name: "followed", Follow: &config.Follow{HelmRelease: "default/shop", Path: folder(t, underFlux("targetNamespace: ns", bare(release)))}}
		wantFailure(t, newLoader(t), src, "flux.yaml has a targetNamespace")
	})
	t.Run("one file is read, and again when it changes", func(t *testing.T) {
		l, dir := newLoader(t), folder(t, files{"built": repo + "\n---\n" + release, "other.yaml": release})
		src := config.Source{Name: "followed", Follow: &config.Follow{HelmRelease: "ns/shop", Path: dir + "/built"}}
		wantCRDs(t, l, src, "olds")
		charts.Add(chart(t, "1.11.0", "news"))
		server.WriteFiles(t, dir, files{"built": repo + "\n---\n" + releaseAt("1.11.0", "")})
		wantCRDs(t, l, src, "news")
	})
}
