package source

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/server"
)

// repositoryCase is a repository, and what a glob has to make of it.
type repositoryCase struct {
	files files
	// path is the folder to follow. The default is cluster.
	path string
	with config.Follow
	// members has, by the name of each member, its plurals. After "skipped: " or "failed: " comes a part of its message instead.
	members map[string]string
	// err is a part of the glob's own error.
	err string
}

// checkout makes a Git work tree of the files that are not empty. Its remote is the repository that stands for OWN.
func (h homes) checkout(t *testing.T, content files) string {
	t.Helper()
	all := files{".git/HEAD": "ref: refs/heads/topic\n", ".git/config": "[remote \"origin\"]\nurl = " + h.git.BaseURL() + "/own.git\n"}
	maps.Copy(all, content)
	for name, text := range all {
		if all[name] = strings.ReplaceAll(h.Replace(text), "OWN", h.git.BaseURL()+"/own"); text == "" {
			delete(all, name)
		}
	}
	return folder(t, all)
}

func (h homes) follow(t *testing.T, glob config.Follow, cases map[string]repositoryCase) {
	t.Helper()
	cacheDir := t.TempDir()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if c.path == "" {
				c.path = "cluster"
			}
			c.with.HelmRelease, c.with.Application, c.with.Path = glob.HelmRelease, glob.Application, filepath.Join(h.checkout(t, c.files), c.path)
			l := NewLoader(Options{CacheDir: cacheDir})
			members := l.Expand(t.Context(), []config.Source{{Name: "all", Follow: &c.with}})
			if c.err != "" {
				equal(t, "whether a secret is shown", strings.Contains(wantError(t, members[0].Err, c.err), "{secret"), false)
				return
			}
			got := map[string]string{}
			for _, member := range members {
				must(t, member.Err)
				name := strings.TrimPrefix(member.Name, "all-")
				got[name] = outcomeOf(t, l, member)
				// A message only has to hold what is wanted of it.
				if label, part, ok := strings.Cut(c.members[name], ": "); ok && strings.HasPrefix(got[name], label) && strings.Contains(got[name], part) {
					got[name] = c.members[name]
				}
			}
			equal(t, "the members", got, c.members)
		})
	}
}

func outcomeOf(t *testing.T, l *Loader, member Member) string {
	t.Helper()
	if member.NotFollowed != "" {
		return "skipped: " + member.NotFollowed
	}
	bundle, err := load(t.Context(), l, member.Source)
	switch member.Count(err) {
	case report.Releases{Found: 1, NotFollowed: 1}:
		return "skipped: " + err.Error()
	case report.Releases{Found: 1, Failed: 1}:
		return "failed: " + err.Error()
	case report.Releases{Found: 1, WithoutCRDs: 1}:
		return ""
	}
	var plurals []string
	for _, crd := range bundle.CRDs {
		plurals = append(plurals, crd.Names.Plural)
	}
	return strings.Join(plurals, " ")
}

func fluxKustomization(name, spec string) string {
	if !strings.Contains(spec, "sourceRef") {
		spec += ", sourceRef: {kind: GitRepository, name: flux-system}"
	}
	return fmt.Sprintf("---\n{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %s, namespace: flux-system}, spec: {%s}}\n", name, spec)
}

func inFluxSystem(object string) string {
	return "---\n" + strings.Replace(object, "namespace: ns", "namespace: flux-system", 1) + "\n"
}

func withoutNamespace(object string) string { return strings.Replace(object, ", namespace: ns", "", 1) }

// deploying returns a repository whose Kustomization apps has more of a spec, and deploys a release.
func deploying(spec, release string, more files) files {
	all := files{"cluster/apps.yaml": fluxKustomization("apps", "path: ./apps, "+spec), "apps/repo.yaml": chartRepo, "apps/release.yaml": release}
	maps.Copy(all, more)
	return all
}

func shop(outcome string) map[string]string { return map[string]string{"ns-shop": outcome} }

const (
	anyRelease = "target: {group: helm.toolkit.fluxcd.io, name: shop}"
	toNew      = "patch: '- {op: replace, path: /spec/chart/spec/version, value: 1.1.0}'"
	fromSecret = "interval: 1h, postBuild: {substituteFrom: [{kind: Secret, name: settings}]}"
)

var (
	anyHelmRelease = config.Follow{HelmRelease: "*/*"}
	oldRelease     = releaseAt("1.0.0", "")
)

func TestAFolderOfPlainManifests(t *testing.T) {
	t.Parallel()
	h := newHomes(t)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(h.Replace(chartRepo + "\r\n---\r\n" + oldRelease))
	must(t, err)
	h.git.Run("branch", "old", "v1.0.0")
	plain := func(content files) files { return under("cluster", content) }
	h.follow(t, anyHelmRelease, map[string]repositoryCase{
		"folders are entered, and other files passed over": {members: shop("olds xabc"), files: plain(files{
			"a/repo.yml": chartRepo, "b/c/release.yaml": oldRelease, "chart/templates/map.yaml": "kind: ConfigMap\n{{ end }}", ".hidden/release.yaml": releaseAt("1.1.0", "")})},
		"UTF-16 is read":         {files: plain(files{"all.yaml": wide}), members: shop("olds xabc")},
		"one file is read":       {files: files{"built": chartRepo + "\n---\n" + oldRelease, "other.yaml": releaseAt("1.1.0", "")}, path: "built", members: shop("olds xabc")},
		"a login may be missing": {files: plain(files{"repo.yaml": strings.Replace(chartRepo, "url:", "secretRef: {name: none}, url:", 1), "release.yaml": oldRelease}), members: shop("olds xabc")},
		"no release is an error": {files: plain(files{"repo.yaml": chartRepo}), err: "matches HelmRelease */*"},
		"so is a mistyped kind":  {files: plain(files{"release.yaml": strings.Replace(oldRelease, "HelmRelease", "helmrelease", 1)}), err: "write HelmRelease"},
		"so is a missing name":   {files: plain(files{"apps.yaml": fluxKustomization("", "path: apps")}), err: "a Kustomization has no metadata.name"},
		"so is a name that kustomize panics at": {err: "cluster/kustomization.yaml: kustomize cannot build it",
			files: plain(files{"kustomization.yaml": "{namespace: ns, resources: [a.yaml]}", "a.yaml": strings.Replace(oldRelease, "name: shop", "name: 'a, b'", 1)})},
		"so is a mistyped path":      {files: plain(files{"repo.yaml": chartRepo}), path: "clutser", err: "did you mean"},
		"so is a release's syntax":   {files: plain(files{"release.yaml": oldRelease + "}"}), err: "release.yaml: line 1"},
		"a version has to be quoted": {files: plain(files{"repo.yaml": chartRepo, "release.yaml": strings.Replace(oldRelease, "'1.0.0'", "1.10", 1)}), members: shop("failed: put quotes around")},
		"two copies are ambiguous": {files: plain(files{"repo.yaml": chartRepo, "a.yaml": oldRelease, "b.yaml": releaseAt("1.1.0", "")}),
			members: shop("failed: between cluster/a.yaml and cluster/b.yaml")},
		"outside Git, a chart is fetched": {members: shop("olds xabc"), files: files{".git/HEAD": "", ".git/config": "", "cluster/all.yaml": inFluxSystem(fluxObject("GitRepository", "flux-system", "url: 'GIT', ref: {branch: old}", "")) + "---\n" + helmRelease("chart: {spec: {chart: charts/shop, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}")}},
		"outside Git, a path may lead nowhere": {
			files:   files{".git/HEAD": "", ".git/config": "", "cluster/all.yaml": chartRepo + "\n---\n" + oldRelease + "\n" + fluxKustomization("apps", "path: ./apps")},
			members: map[string]string{"ns-shop": "olds xabc", "kustomization-flux-system-apps": "skipped: follow.path is in none"}},
	})
}

func TestTheRepositoryIsBuiltAsFluxDoes(t *testing.T) {
	t.Parallel()
	bare := files{"apps/repo.yaml": withoutNamespace(chartRepo), "apps/release.yaml": withoutNamespace(oldRelease)}
	overlay := files{
		"base/kustomization.yaml": "resources: [repo.yaml, release.yaml]", "base/repo.yaml": chartRepo, "base/release.yaml": oldRelease,
		"prod/kustomization.yaml": "{resources: [../base], patches: [{path: patch.yaml}]}", "prod/patch.yaml": helmRelease("chart: {spec: {version: 1.1.0}}"),
		"cluster/apps.yaml": fluxKustomization("apps", "path: ./prod"),
	}
	nested := deploying("interval: 1h", "", merged(bare, files{
		"cluster/apps.yaml": fluxKustomization("all", `path: ./parents, patches: [{target: {kind: Kustomization}, patch: "- {op: add, path: /spec/patches, value: [{`+anyRelease+", "+toNew+`}]}"}]`),
		"parents/ks.yaml":   fluxKustomization("apps", "path: ./apps, targetNamespace: ns"),
	}))
	generated := func(copies string) files {
		return merged(overlay, files{"cluster/apps.yaml": fluxKustomization("apps", "path: ./live, sourceRef: {kind: ExternalArtifact, name: apps}") +
			"---\n{apiVersion: source.extensions.fluxcd.io/v1beta1, kind: ArtifactGenerator, metadata: {name: all, namespace: flux-system}, " +
			"spec: {sources: [{alias: mono, kind: GitRepository, name: flux-system}], artifacts: [{name: apps, copy: [" + copies + "]}]}}"})
	}
	other := func(spec string) files {
		return deploying("interval: 1h", oldRelease, files{"more/release.yaml": strings.Replace(oldRelease, "name: shop", "name: more", 1), "cluster/other.yaml": inFluxSystem(fluxObject("GitRepository", "other", spec, "")) + fluxKustomization("other", "path: ./more, sourceRef: {kind: GitRepository, name: other}")})
	}
	elsewhere := map[string]string{"ns-shop": "olds xabc", "kustomization-flux-system-other": "skipped: another repository, branch or tag"}
	optedOut := other("url: 'GIT'")
	optedOut["cluster/other.yaml"] = strings.ReplaceAll(optedOut["cluster/other.yaml"], "flux-system}, spec", "flux-system, annotations: {crdsync.dev/follow: disabled}}, spec")
	newHomes(t).follow(t, anyHelmRelease, map[string]repositoryCase{
		"a path starts at the top":                {files: deploying("interval: 1h", oldRelease, nil), members: shop("olds xabc")},
		"an overlay patches its base":             {files: overlay, members: shop("news xabc")},
		"also from the top":                       {files: overlay, path: ".", members: shop("news xabc")},
		"a Kustomization patches":                 {files: deploying("patches: [{"+anyRelease+", "+toNew+"}]", oldRelease, nil), members: shop("news xabc")},
		"and gives a namespace":                   {files: deploying("targetNamespace: ns", "", bare), members: shop("olds xabc")},
		"a parent patches its children's patches": {files: nested, members: shop("news xabc")},
		"and so it does from the top":             {files: nested, path: ".", members: shop("news xabc")},
		"a component": {members: shop("news xabc"), files: deploying("components: [../newer]", oldRelease, files{
			"newer/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches: [{" + anyRelease + ", " + toNew + "}]"})},
		"generated values": {members: shop("olds xmapsecretc"), files: deploying("targetNamespace: ns", releaseAt("1.0.0", "valuesFrom: [{kind: ConfigMap, name: a}, {kind: Secret, name: b}]"), files{
			"apps/a.yaml": "a: map", "apps/b.yaml": "b: secret",
			"apps/names.yaml": "nameReference: [{kind: ConfigMap, version: v1, fieldSpecs: [{kind: HelmRelease, path: spec/valuesFrom/name}]}]",
			"apps/kustomization.yaml": "{resources: [repo.yaml, release.yaml], configurations: [names.yaml], configMapGenerator: [{name: a, namespace: ns, files: [values.yaml=a.yaml]}], " +
				"secretGenerator: [{name: b, files: [values.yaml=b.yaml], options: {disableNameSuffixHash: true}}]}"})},
		"the bootstrap's Kustomization deploys itself": {members: shop("olds xabc"), files: deploying("interval: 1h", oldRelease, files{
			"cluster/flux-system/kustomization.yaml": "resources: [sync.yaml]",
			"cluster/flux-system/sync.yaml":          fluxKustomization("flux-system", "path: ./cluster") + inFluxSystem(fluxObject("GitRepository", "flux-system", "url: 'GIT/mirror'", ""))})},
		"what .sourceignore names is not read": {files: deploying("interval: 1h", oldRelease, files{".sourceignore": "/apps/ci.yaml", "apps/ci.yaml": "jobs: {}", "apps/.sops.yaml": "rules: []"}), members: shop("olds xabc")},
		"an ArtifactGenerator copies":          {files: generated("{from: '@mono/base/', to: '@artifact/'}, {from: '@mono/prod/**', to: '@artifact/live/'}"), members: shop("news xabc")},
		"it can exclude and rename": {members: shop("olds xabc"), files: generated(
			"{from: '@mono/base/**', to: '@artifact/live/', exclude: [kustomization.yaml, repo.yaml]}, {from: '@mono/base/repo.yaml', to: '@artifact/live/other.yaml'}")},
		"its merge is not guessed": {files: generated("{from: '@mono/base/**', to: '@artifact/live/', strategy: Merge}"), err: "the strategy Merge"},
		"a chart in the repository is read from the work tree": {members: shop("edited xoutsidebc"), files: deploying("interval: 1h",
			helmRelease("chart: {spec: {chart: charts/shop, valuesFiles: [charts/shop/values.yaml, env.yaml], sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}"),
			merged(under("charts/shop", echoChart("2.0.0", "edited")), files{"env.yaml": "a: outside"}))},

		"a second source of this repository":       {files: other("url: 'OWN.git/', ref: {branch: main}"), members: map[string]string{"ns-shop": "olds xabc", "ns-more": "olds xabc"}},
		"another repository is named":              {files: other("url: 'GIT'"), members: elsewhere},
		"so is a tag of this one":                  {files: other("url: 'OWN', ref: {tag: v1}"), members: elsewhere},
		"also without a remote":                    {files: merged(other("url: 'GIT'"), files{".git/config": ""}), members: elsewhere},
		"or with the same path as this one":        {members: elsewhere, files: merged(other("url: 'GIT'"), files{"cluster/other.yaml": strings.Replace(other("url: 'GIT'")["cluster/other.yaml"], "./more", "./cluster", 1)})},
		"the one source that only the cluster has": {files: deploying("sourceRef: {kind: GitRepository, name: home}", oldRelease, nil), members: shop("olds xabc")},
		"but not one of two": {err: "GitRepository flux-system/home does not exist", files: deploying("sourceRef: {kind: GitRepository, name: home}", oldRelease, files{
			"cluster/b.yaml": fluxKustomization("b", "path: apps, sourceRef: {kind: GitRepository, name: team}")})},
		"a submodule that is not checked out": {err: "takes apps/platform from another repository", files: deploying("interval: 1h", oldRelease, files{
			".gitmodules": "[submodule \"a\"]\npath = apps/platform\nurl = GIT", "cluster/git.yaml": inFluxSystem(fluxObject("GitRepository", "flux-system", "url: 'OWN', recurseSubmodules: true", ""))})},
		"a ResourceSet is named": {members: map[string]string{"ns-shop": "olds xabc", "resourceset-ns-set": "skipped: ResourceSet"}, files: deploying("interval: 1h", oldRelease, files{
			"apps/set.yaml": "{apiVersion: fluxcd.controlplane.io/v1, kind: ResourceSet, metadata: {name: set, namespace: ns}, spec: {resources: [" + oldRelease + "]}}"})},
		"so is a chart of releases": {members: shop("skipped: deploys further releases"), files: deploying("interval: 1h",
			helmRelease("chart: {spec: {chart: all, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}"),
			files{"all/Chart.yaml": "{apiVersion: v2, name: all, version: 1.0.0}", "all/templates/a.yaml": oldRelease})},
		"a literal is not quoted":     {err: "KEY=VALUE", files: deploying("interval: 1h", "", files{"apps/kustomization.yaml": "secretGenerator: [{name: s, literals: ['a={secret', b]}]"})},
		"and so is one that opts out": {files: optedOut, members: merged(elsewhere, files{"kustomization-flux-system-other": "skipped: crdsync.dev/follow"})},
		"a remote base has to be allowed": {members: map[string]string{"ns-shop": "olds xabc", "kustomization-flux-system-far": "skipped: remoteBases"},
			files: deploying("interval: 1h", oldRelease, files{"cluster/far.yaml": fluxKustomization("far", "path: far"), "far/kustomization.yaml": "resources: ['CHARTS/a.yaml']"})},

		"two that deploy each other": {err: "deploy each other", files: files{
			"cluster/a.yaml": fluxKustomization("a", "path: a"), "a/b.yaml": fluxKustomization("b", "path: b"), "b/a.yaml": fluxKustomization("a", "path: a")}},
		"copies without end": {err: "builds the same folder again", files: files{
			"cluster/a.yaml": fluxKustomization("a", "path: cluster, namePrefix: x") + fluxKustomization("b", "path: cluster, namePrefix: z")}},
		"bases that hold each other": {files: deploying("interval: 1h", "", files{"apps/kustomization.yaml": "resources: [../b]", "b/kustomization.yaml": "resources: [../apps]"}), err: "cycle"},
		"a patch that cannot be read is not quoted": {err: "PatchTransformer: unable to parse SM or JSON patch", files: deploying("components: [../broken]", oldRelease, files{
			"broken/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches: [{target: {kind: Secret}, patch: '[{secret'}]"})},
		"a path outside":         {files: files{"cluster/a.yaml": fluxKustomization("a", "path: ../../etc")}, err: "outside the source"},
		"a base outside":         {files: deploying("interval: 1h", "", files{"apps/kustomization.yaml": "resources: [../../other]"}), err: "outside the source"},
		"a link outside":         {files: files{"cluster/a.yaml": fluxKustomization("a", "path: out"), "out": server.Link("..")}, err: "leaves the source"},
		"a path that is missing": {files: files{"cluster/a.yaml": fluxKustomization("a", "path: clustr")}, err: `did you mean "cluster"`},
	})
}

func merged(base, more files) files {
	all := maps.Clone(base)
	maps.Copy(all, more)
	return all
}

func TestVariablesAndValuesThatOnlyTheClusterHas(t *testing.T) {
	t.Parallel()
	h := newHomes(t)
	h.charts.Add(chart(t, "0.1.0", "statics"))
	h.charts.Add(server.Chart(t, "shop", "0.2.0", files{"templates/a.yaml": "{{ with .Values.crds }}{{ if .more }}\n" + crd("mores") + "{{ end }}{{ end }}"}))
	settings := func(kind, rest string) files {
		return files{"cluster/more.yaml": fluxKustomization("settings", "path: settings"), "settings/all.yaml": inFluxSystem(coreObject(kind, "settings", rest))}
	}
	const secretValues = "valuesFrom: [{kind: Secret, name: values%s}]"
	h.follow(t, anyHelmRelease, map[string]repositoryCase{
		"a variable in place": {files: deploying("postBuild: {substitute: {V: 1.1.0}}", releaseAt("${V}", "values: {a: '${A:=default}'}"), nil), members: shop("news xdefaultbc")},
		"one that another Kustomization deploys": {members: shop("news xabc"),
			files: deploying("postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}", releaseAt("${V}", ""), settings("ConfigMap", "data: {V: 1.1.0}"))},
		"one that becomes a boolean": {files: deploying("postBuild: {substitute: {CRDS: 'false'}}", releaseAt("1.0.0", "values: {crds: {install: '${CRDS}'}}"), nil), members: shop("olds")},
		"without postBuild it stays": {files: deploying("interval: 1h", releaseAt("${V:=1.0.0}", ""), nil), members: shop("failed: ${V:=1.0.0}")},
		"an optional Secret may be absent": {members: shop("news xabc"),
			files: deploying("postBuild: {substitute: {A: a}, substituteFrom: [{kind: Secret, name: none, optional: true}]}", releaseAt("${V:=1.1.0}", ""), nil)},

		"an unknown version fails":         {files: deploying(fromSecret, releaseAt("${V:=1.0.0}", ""), nil), members: shop("failed: the variable V, perhaps from the Secret flux-system/settings")},
		"so does a value that a CRD reads": {files: deploying(fromSecret, releaseAt("1.0.0", "values: {crds: {install: '${CRDS}'}}"), nil), members: shop("failed: depend on crds.install")},
		"any other value does not":         {files: deploying(fromSecret, releaseAt("1.0.0", "values: {ingress: {hosts: ['shop.${DOMAIN}']}}"), nil), members: shop("olds xabc")},
		"an encrypted variable is unknown": {files: deploying(fromSecret, releaseAt("${V}", ""), settings("Secret", "stringData: {V: x}, sops: {}")), members: shop("failed: encrypted with SOPS")},
		"one that its Secret lacks is not": {files: deploying(fromSecret, releaseAt("${V:=1.1.0}", ""), settings("Secret", "stringData: {W: x}, sops: {}")), members: shop("news xabc")},
		"a Secret's variable stays out of errors": {members: shop("failed: cannot be substituted"),
			files: deploying(fromSecret, releaseAt("1.0.0", "values: {a: '${A}'}"), settings("Secret", "stringData: {A: '*secret'}"))},

		"missing values cannot change crds/": {files: deploying("interval: 1h", releaseAt("0.1.0", fmt.Sprintf(secretValues, "")), nil), members: shop("statics")},
		"they can change a template":         {files: deploying("interval: 1h", releaseAt("1.0.0", fmt.Sprintf(secretValues, "")), nil), members: shop("failed: depend on a, b, c and crds.install")},
		"unless the release sets all that it reads": {members: shop("olds x123"),
			files: deploying("interval: 1h", releaseAt("1.0.0", fmt.Sprintf(secretValues, "")+", values: {a: 1, b: 2, c: 3, crds: {install: true}}"), nil)},
		"or they go to another path":   {files: deploying("interval: 1h", releaseAt("1.0.0", fmt.Sprintf(secretValues, ", targetPath: auth.password")), nil), members: shop("olds xabc")},
		"and not to one that it reads": {files: deploying("interval: 1h", releaseAt("1.0.0", fmt.Sprintf(secretValues, ", targetPath: a")), nil), members: shop("failed: depend on a,")},
		"a table can get more keys":    {files: deploying("interval: 1h", releaseAt("0.2.0", fmt.Sprintf(secretValues, "")+", values: {crds: {keep: true}}"), nil), members: shop("failed: depend on crds,")},
	})

	t.Run("the values that the message asks for mend it", func(t *testing.T) {
		root := h.checkout(t, deploying(fromSecret, releaseAt("1.0.0", "values: {a: '${A}'}, "+fmt.Sprintf(secretValues, "")), nil))
		src := config.Source{Name: "shop", Follow: &config.Follow{HelmRelease: "ns/shop", Path: root + "/cluster"}}
		wantFailure(t, newLoader(t), src, "a copy of this source that names the release, and set each in its values")
		src.Values = config.Values{"a": "1", "b": "2", "c": "3", "crds": map[string]any{"install": true}}
		wantCRDs(t, newLoader(t), src, "olds", "x123")
	})
}

func TestCRDsThatAreSwitchedOff(t *testing.T) {
	t.Parallel()
	h := newHomes(t)
	templated := merged(echoChart("0.1.0", ""), files{"crds/crd.yaml": "", "templates/extra.yaml": "{{ if .Values.experimentalCRDs }}\n" + crd("extras") + "{{ end }}"})
	h.charts.Add(server.Chart(t, "shop", "0.1.0", templated))
	h.charts.Add(server.Chart(t, "shop", "0.2.0", files{"README.md": crd("examples"), "templates/a.yaml": coreObject("ConfigMap", "a", "")}))
	const off = "values: {crds: {install: false}}"
	switchOn := config.Follow{SwitchOnCRDs: true}
	h.follow(t, anyHelmRelease, map[string]repositoryCase{
		"they are reported":            {files: deploying("interval: 1h", releaseAt("0.1.0", off), nil), members: shop("skipped: set the value crds.install=true")},
		"or switched on":               {files: deploying("interval: 1h", releaseAt("0.1.0", off), nil), with: switchOn, members: shop("xabc")},
		"also beside crds/":            {files: deploying("interval: 1h", releaseAt("1.0.0", off), nil), with: switchOn, members: shop("olds xabc")},
		"optional ones stay off":       {files: deploying("interval: 1h", releaseAt("0.1.0", ""), nil), with: switchOn, members: shop("xabc")},
		"a chart without any is quiet": {files: deploying("interval: 1h", releaseAt("0.2.0", off), nil), members: shop("")},
	})
}

func TestFilesAreBuiltAgainOnlyWhenTheyChange(t *testing.T) {
	t.Parallel()
	h, l := newHomes(t), newLoader(t)
	root := h.checkout(t, deploying("interval: 1h", oldRelease, nil))
	src := config.Source{Name: "shop", Follow: &config.Follow{HelmRelease: "ns/shop", Path: root + "/cluster"}}
	built := func() *repository {
		found, err := l.repositoryOf(t.Context(), src)
		must(t, err)
		return found
	}
	first := built()
	equal(t, "whether it is built again", built() != first, false)
	server.WriteFiles(t, root, files{"apps/release.yaml": releaseAt("1.1.0", "")})
	wantCRDs(t, l, src, "news", "xabc")
	server.WriteFiles(t, root, files{"apps/kustomization.yaml": "resources: [repo.yaml]"})
	_, err := load(t.Context(), l, src)
	equal(t, "whether the release is gone", errors.Is(err, ErrGone), true)
	must(t, os.Remove(filepath.Join(root, "apps/kustomization.yaml")))
	wantCRDs(t, l, src, "news", "xabc")
}

func TestVerifyInAFileIsNamed(t *testing.T) {
	t.Parallel()
	h := newHomes(t)
	for verify, want := range map[string]bool{"verify: {provider: cosign}": true, "interval: 1h": false} {
		l, src := following(t, config.Follow{HelmRelease: "ns/shop", Path: "set"}, helmRelease("chartRef: {kind: OCIRepository, name: repo}"),
			h.Replace(fluxObject("OCIRepository", "repo", "url: 'oci://REGISTRY/charts/shop', ref: {tag: 1.0.0}, "+verify, "")))
		equal(t, "whether it is named", strings.Contains(wantCRDs(t, l, src, "olds", "xabc").CRDs[0].NotVerified, "OCIRepository ns/repo"), want)
	}
}
