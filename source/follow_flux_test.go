package source

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

func resolvedTo(revision string) string {
	return "observedGeneration: 2, artifact: {revision: '" + revision + "'}"
}

func TestFollowFlux(t *testing.T) {
	h := newHomes(t)
	var (
		inFiles, fromFlux = config.Follow{Path: "set"}, config.Follow{Artifact: true}

		built = func(version, status string) string {
			return fluxObject("HelmChart", "ns-shop", chartAt(version), status)
		}
		inGit = helmRelease("chart: {spec: {chart: ./charts/shop, sourceRef: {kind: GitRepository, name: repo}}}")
		git   = func(spec, status string) string {
			return fluxObject("GitRepository", "repo", "url: 'GIT', "+spec, status)
		}
		inOCI = helmRelease("chartRef: {kind: OCIRepository, name: repo}")
		oci   = func(spec, status string) string {
			return fluxObject("OCIRepository", "repo", "url: 'oci://REGISTRY/charts/shop', "+spec, status)
		}
		served = func(digest string) string {
			return "observedGeneration: 2, artifact: {url: 'CHARTS/shop-1.0.0.tgz', revision: 1.0.0, digest: '" + digest + "'}"
		}
		inBucket = "chart: shop, sourceRef: {kind: Bucket, name: repo}"
		values   = coreObject("ConfigMap", "values", `data: {values.yaml: "{a: map, b: map, c: map}", word: path, number: "'1'", commas: "x,y"}`)
		patched  = func(patch string) string {
			return releaseAt("1.0.0", "postRenderers: [{kustomize: {patches: ["+patch+"]}}]")
		}
	)
	h.run(t, byRelease, map[string]followCase{
		"an exact version needs no status":          {objects: []string{chartRepo, releaseAt("1.0.0", "")}, crds: "olds xabc", version: "1.0.0"},
		"an exact version overtakes a stale status": {objects: []string{chartRepo, releaseAt("1.1.0", ""), built("1.0.0", resolvedTo("1.0.0"))}, crds: "news xabc", version: "1.1.0"},
		"a range is what Flux resolved":             {objects: []string{chartRepo, releaseAt("1.x", ""), built("1.x", resolvedTo("1.0.0"))}, crds: "olds xabc", version: "1.0.0"},
		"a range in files is the highest":           {objects: []string{chartRepo, releaseAt("1.x", "")}, with: inFiles, crds: "news xabc", version: "1.1.0"},
		"a range without a HelmChart waits":         {objects: []string{chartRepo, releaseAt("1.1", "")}, err: "HelmChart ns/ns-shop does not exist", is: ErrUnresolved},
		"a range without an artifact waits":         {objects: []string{chartRepo, releaseAt("1.x", ""), built("1.x", "")}, err: "has no artifact", is: ErrUnresolved},
		"a HelmChart of an earlier range is stale":  {objects: []string{chartRepo, releaseAt("1.1.x", ""), built("1.0.x", resolvedTo("1.0.0"))}, err: "earlier spec", is: ErrUnresolved},
		"a status of an earlier generation is stale": {objects: []string{chartRepo, releaseAt("1.x", ""), built("1.x", "observedGeneration: 1, artifact: {revision: 1.0.0}")},
			err: "older than its spec", is: ErrUnresolved},
		"a stalled HelmChart is stale": {objects: []string{chartRepo, releaseAt("1.x", ""), built("1.x", resolvedTo("1.0.0")+", conditions: [{type: Stalled, status: 'True'}]")},
			err: "is stalled", is: ErrUnresolved},
		"a HelmRepository can be a registry": {objects: []string{fluxObject("HelmRepository", "repo", "type: oci, url: 'oci://REGISTRY/charts'", ""), releaseAt("1.0.0", "")},
			crds: "olds xabc", version: "1.0.0"},
		"a missing release is named":    {objects: []string{chartRepo}, err: "HelmRelease ns/shop does not exist"},
		"a missing repository is named": {objects: []string{releaseAt("1.0.0", "")}, err: "HelmRepository ns/repo does not exist", is: ErrUnresolved},
		"a selector has to match":       {objects: []string{chartRepo, releaseAt("1.0.0", "")}, with: config.Follow{Selector: "team=a"}, err: "follow.selector"},
		"chartRef can be a HelmChart": {objects: []string{chartRepo, fluxObject("HelmChart", "own", chartAt("1.x"), resolvedTo("1.0.0")), helmRelease("chartRef: {kind: HelmChart, name: own}")},
			crds: "olds xabc", version: "1.0.0"},

		"an OCI tag needs no status":        {objects: []string{inOCI, oci("ref: {tag: 1.0.0}", "")}, crds: "olds xabc", version: "1.0.0"},
		"an OCI digest needs no status":     {objects: []string{inOCI, oci("ref: {digest: 'OLD_DIGEST', tag: 1.1.0}", "")}, crds: "olds xabc", version: "1.0.0"},
		"an OCI range is what Flux fetched": {objects: []string{inOCI, oci("ref: {semver: 1.x}", resolvedTo("1.0.0@OLD_DIGEST"))}, crds: "olds xabc", version: "1.0.0"},
		"latest waits for Flux":             {objects: []string{inOCI, oci("", "")}, err: "has no artifact", is: ErrUnresolved},
		"a tag waits for Flux to verify it": {objects: []string{inOCI, oci("ref: {tag: 1.0.0}, verify: {provider: cosign}", "")}, err: "has no artifact", is: ErrUnresolved},
		"a chart waits for Flux to verify it": {objects: []string{chartRepo, helmRelease("chart: {spec: {" + chartAt("1.0.0") + ", verify: {provider: cosign}}}"), built("1.0.0", resolvedTo("1.0.0"))},
			err: "earlier spec", is: ErrUnresolved},
		"a semverFilter in files is refused": {objects: []string{inOCI, oci("ref: {semver: 1.x, semverFilter: rc}", "")}, with: inFiles, err: "semverFilter", is: ErrUnfollowable},

		"a branch is at Flux's commit":    {objects: []string{inGit, git("ref: {branch: main}", resolvedTo("main@sha1:OLD_COMMIT"))}, crds: "olds xabc", version: "1.0.0"},
		"a branch in files is at its tip": {objects: []string{inGit, git("ref: {branch: main}", "")}, with: inFiles, crds: "news xabc", version: "1.1.0"},
		"a branch waits for Flux":         {objects: []string{inGit, git("ref: {branch: main}", "")}, err: "GitRepository ns/repo has no artifact", is: ErrUnresolved},
		"a Git tag needs no status":       {objects: []string{inGit, git("ref: {tag: v1.0.0, branch: main}", "")}, crds: "olds xabc", version: "v1.0.0"},
		"a Git range is at Flux's tag":    {objects: []string{inGit, git("ref: {semver: 1.x}", resolvedTo("v1.0.0@sha1:OLD_COMMIT"))}, crds: "olds xabc", version: "v1.0.0"},
		"submodules are refused":          {objects: []string{inGit, git("ref: {tag: v1.0.0}, recurseSubmodules: true", "")}, err: "follow.artifact", is: ErrUnfollowable},

		"values go over valuesFrom, and a later one over an earlier": {objects: []string{chartRepo, values, coreObject("Secret", "more", "data: {own: Yjogc2VjcmV0}"),
			releaseAt("1.0.0", "values: {c: inline}, valuesFrom: [{kind: ConfigMap, name: values}, {kind: Secret, name: more, valuesKey: own}]")}, crds: "olds xmapsecretinline", version: "1.0.0"},
		"a targetPath sets one value": {objects: []string{chartRepo, values, releaseAt("1.0.0",
			"valuesFrom: [{kind: ConfigMap, name: values, valuesKey: word, targetPath: a}, {kind: ConfigMap, name: values, valuesKey: number, targetPath: b}, "+
				"{kind: ConfigMap, name: values, valuesKey: commas, targetPath: unused, literal: true}]")}, crds: "olds xpath1c", version: "1.0.0"},
		"a nested targetPath wins over values": {objects: []string{chartRepo, coreObject("ConfigMap", "values", "data: {'on': 'true'}"), releaseAt("1.0.0",
			"values: {crds: {install: false}}, valuesFrom: [{kind: ConfigMap, name: values, valuesKey: 'on', targetPath: crds.install}]")}, crds: "olds xabc", version: "1.0.0"},
		"optional values may be missing": {objects: []string{chartRepo, releaseAt("1.0.0", "valuesFrom: [{kind: Secret, name: none, optional: true}]")}, crds: "olds xabc", version: "1.0.0"},
		"other values may not":           {objects: []string{chartRepo, releaseAt("1.0.0", "valuesFrom: [{kind: Secret, name: none}]")}, err: "Secret ns/none does not exist"},
		"nor may their key":              {objects: []string{chartRepo, values, releaseAt("1.0.0", "valuesFrom: [{kind: ConfigMap, name: values, valuesKey: typo}]")}, err: "has no key typo"},
		"valuesFiles replace the chart's own": {objects: []string{chartRepo, helmRelease("chart: {spec: {" + chartAt("1.0.0") + ", valuesFiles: [other.yaml]}}")},
			crds: "olds xother", version: "1.0.0"},
		"valuesFiles mark the resolved version": {objects: []string{chartRepo, helmRelease("chart: {spec: {" + chartAt("1.x") + ", valuesFiles: [values.yaml, other.yaml]}}"),
			fluxObject("HelmChart", "ns-shop", chartAt("1.x")+", valuesFiles: [values.yaml, other.yaml]", resolvedTo("1.0.0+2"))}, crds: "olds xotherbc", version: "1.0.0"},

		"an artifact is Flux's copy":            {objects: []string{chartRepo, releaseAt("1.x", ""), built("1.x", served("OLD_SUM"))}, with: fromFlux, crds: "olds xabc", version: "1.0.0"},
		"an artifact has to match its digest":   {objects: []string{chartRepo, releaseAt("1.x", ""), built("1.x", served("sha256:"+strings.Repeat("0", 64)))}, with: fromFlux, err: "as Flux's status says"},
		"an artifact waits even if it is exact": {objects: []string{chartRepo, releaseAt("1.1.0", ""), built("1.0.0", served("OLD_SUM"))}, with: fromFlux, err: "earlier spec", is: ErrUnresolved},
		"a Bucket needs the artifact":           {objects: []string{helmRelease("chart: {spec: {" + inBucket + "}}")}, err: "follow.artifact", is: ErrUnfollowable},
		"a Bucket works with it": {objects: []string{helmRelease("chart: {spec: {" + inBucket + "}}"), fluxObject("HelmChart", "ns-shop", inBucket, served("OLD_SUM"))},
			with: fromFlux, crds: "olds xabc", version: "1.0.0"},

		"another cluster is refused":               {objects: []string{chartRepo, releaseAt("1.0.0", "kubeConfig: {secretRef: {name: other}}")}, err: "another cluster", is: ErrUnfollowable},
		"values from earlier releases are refused": {objects: []string{chartRepo, releaseAt("1.0.0", "upgrade: {preserveValues: true}")}, err: "preserveValues", is: ErrUnfollowable},
		"a patch on CRDs has to parse":             {objects: []string{chartRepo, patched("{target: {kind: 'Custom.*'}, patch: x}")}, err: "postRenderers"},
		"so has one on everything":                 {objects: []string{chartRepo, patched("{target: {labelSelector: a=b}, patch: x}")}, err: "postRenderers"},
		"one on other kinds is not read": {objects: []string{chartRepo, patched("{target: {kind: Deployment}, patch: x}, {target: {name: web}, patch: x}, {patch: 'kind: Service'}")},
			crds: "olds xabc", version: "1.0.0"},
	})
}

// demandPassword makes a server private.
func demandPassword(s *server.Server, password string) {
	s.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, given, _ := r.BasicAuth(); given != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func TestFollowUsesFluxsSecretUnlessTheSourceHasAuth(t *testing.T) {
	charts := server.NewChartRepo(t)
	charts.Add(chart(t, "1.0.0", "olds"))
	demandPassword(charts.Server, "open-sesame")
	objects := func(password string) []string {
		return []string{
			fluxObject("HelmRepository", "repo", "url: '"+charts.URL+"', secretRef: {name: login}", ""), releaseAt("1.0.0", ""),
			coreObject("Secret", "login", "stringData: {username: me, password: "+password+"}"),
		}
	}
	l, src := following(t, byRelease, objects("open-sesame")...)
	wantCRDs(t, l, src, "olds")

	l, src = following(t, byRelease, objects("outdated")...)
	wantFailure(t, l, src, "401", "Secret ns/login")
	src.Auth = &config.Auth{Dir: folder(t, files{"username": "me", "password": "open-sesame"})}
	wantCRDs(t, l, src, "olds")
}

func TestASecretsValuesCannotBeGuessedFromTheInputs(t *testing.T) {
	h := newHomes(t)
	inputs := func(uid, password string) string {
		secret := strings.Replace(coreObject("Secret", "values", "stringData: {values.yaml: 'password: "+password+"'}"), "namespace: ns", "namespace: ns, uid: "+uid, 1)
		l, src := following(t, byRelease, h.Replace(chartRepo), secret, releaseAt("1.0.0", "valuesFrom: [{kind: Secret, name: values}]"))
		return resolve(t, l, src).Inputs
	}
	actual := inputs("unknown", "hunter2")
	equal(t, "the inputs of the same Secret", inputs("unknown", "hunter2"), actual)
	equal(t, "whether a right guess without the UID matches", inputs("guessed", "hunter2") == actual, false)
	equal(t, "whether another value matches", inputs("unknown", "hunter3") == actual, false)
}

func TestAnArtifactThatHangsNamesTheNetworkPolicy(t *testing.T) {
	h := newHomes(t)
	ctx, cancel := context.WithCancel(t.Context())
	h.charts.Intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		cancel()
		<-r.Context().Done()
	})
	l, src := following(t, config.Follow{HelmRelease: "ns/shop", Artifact: true}, h.Replace(chartRepo), releaseAt("1.0.0", ""), h.Replace(fluxObject(
		"HelmChart", "ns-shop", chartAt("1.0.0"), "observedGeneration: 2, artifact: {url: 'CHARTS/shop-1.0.0.tgz', digest: 'OLD_SUM', revision: 1.0.0}")))
	_, err := load(ctx, l, src)
	wantError(t, err, "NetworkPolicies", "9090")
}

func TestPostRenderersPatchWhatTheTemplatesEmit(t *testing.T) {
	charts := server.NewChartRepo(t)
	hook := strings.Replace(crd("hooks"), "metadata:", "metadata:\n  annotations: {helm.sh/hook: pre-install}", 1)
	charts.Add(server.Chart(t, "shop", "1.0.0", merged(echoChart("1.0.0", "olds"), files{"templates/hook.yaml": hook, "templates/map.yaml": coreObject("ConfigMap", "a", "")})))
	const (
		shortName = "{target: {kind: CustomResourceDefinition}, patch: '- {op: add, path: /spec/names/shortNames, value: [patched]}'}"
		byName    = `{patch: "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: ns}}\n---\n` +
			`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: xabc.example.com}, %s}"}`
	)
	for name, c := range map[string]struct{ spec, want string }{
		"crds/ is left alone":          {"postRenderers: [{kustomize: {patches: [" + shortName + "]}}]", "hooks[patched] olds[] xabc[patched]"},
		"so are hooks, if it says so":  {"postRenderStrategy: nohooks, postRenderers: [{kustomize: {patches: [" + shortName + "]}}]", "hooks[] olds[] xabc[patched]"},
		"a patch can delete":           {"postRenderers: [{kustomize: {patches: [" + fmt.Sprintf(byName, "$patch: delete") + "]}}]", "hooks[] olds[]"},
		"the later post-renderer wins": {"postRenderers: [{kustomize: {patches: [" + shortName + "]}}, {kustomize: {patches: [" + fmt.Sprintf(byName, "spec: {names: {shortNames: [later]}}") + "]}}]", "hooks[patched] olds[] xabc[later]"},
	} {
		l, src := following(t, byRelease, strings.ReplaceAll(chartRepo, "CHARTS", charts.URL), releaseAt("1.0.0", c.spec))
		bundle, err := load(t.Context(), l, src)
		must(t, err)
		var got []string
		for _, crd := range bundle.CRDs {
			got = append(got, fmt.Sprintf("%s%s", crd.Names.Plural, crd.Names.ShortNames))
		}
		equal(t, name, strings.Join(got, " "), c.want)
	}
}
