package render

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func kustomization(text string) files { return files{"kustomization.yaml": text} }

// The namespace keeps base from being a plain list, so kustomize itself builds it.
var base = kustomization("resources: [a.yaml]\nnamespace: x").with(files{"a.yaml": widget})

func TestKustomizationResult(t *testing.T) {
	source := base.under("base").with(kustomization("resources: [../base, b.yaml]\npatches: [{path: p.yaml}]").with(files{
		"b.yaml":      configMap,
		"unused.yaml": gadget,
		"p.yaml":      "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: widgets.example.com}\nspec: {scope: Cluster}",
	}).under("overlay"))
	result := scenario{files: source, req: Request{Path: "overlay"}, crds: "widget", has: []string{`"scope":"Cluster"`}}.run(t)
	expectEqual(t, "file", "base/a.yaml", result.CRDs[0].File)
	expectEqual(t, "skipped", 1, result.Skipped)
}

func TestKustomizations(t *testing.T) {
	const function = "apiVersion: example.com/v1\nkind: Maker\nmetadata:\n  name: m\n"
	scenarios{
		"files elsewhere in the source are read": {files: files{"k/kustomization.yml": "bases: [../a.yaml]", "a.yaml": widget}, req: Request{Path: "k"}, crds: "widget"},
		"components and built-in plugins work": {crds: "widget", has: []string{`"labels":{"a":"b"}`, `"annotations":{"c":"d"}`}, files: base.with(files{
			"kustomization.yaml":   "resources: [a.yaml]\ncomponents: [c]\ntransformers:\n- |\n  apiVersion: builtin\n  kind: AnnotationsTransformer\n  metadata: {name: t}\n  annotations: {c: d}\n  fieldSpecs: [{path: metadata/annotations, create: true}]",
			"c/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nlabels: [{pairs: {a: b}}]",
		})},
		"a missing resource is named":   {files: base.with(kustomization("resources: [a.yml]")), fails: []string{"kustomization.yaml", `did you mean "a.yaml"`}},
		"two entries run into one fail": {files: kustomization("resources:\n- ../../a\n - ../../b").under("x/y").with(kustomization("resources: [a.yaml]").with(files{"a.yaml": widget}).under("b")), req: Request{Path: "x/y"}, fails: []string{"ambiguous"}},
		"a missing patch is named":      {files: base.with(kustomization("patches: [{path: p.yaml}]")), fails: []string{"p.yaml is not in the source"}},
		"an unknown key is named":       {files: kustomization("resource: [a.yaml]"), fails: []string{"kustomization.yaml", `"resource"`}},
		"a repeated key has its line":   {files: base.with(files{"a.yaml": widget + "kind: X"}), fails: []string{"a.yaml: line 18"}},
		"a circle of bases is refused":  {files: kustomization("resources: [a]").with(files{"a/kustomization.yaml": "resources: [..]"}), fails: []string{"cycle"}},
		"no CRDs are an error":          {files: base.with(files{"a.yaml": configMap, "crds/a.yaml": widget}), fails: []string{"no CRDs", "set path to crds"}},
		"an exec plugin is not run":     {files: kustomization("generators: [g.yaml]").with(files{"g.yaml": function}), fails: []string{"plugin"}},
		"a KRM function is not run":     {files: kustomization("generators: [g.yaml]").with(files{"g.yaml": function + "  annotations:\n    config.kubernetes.io/function: 'exec: {path: ./make.sh}'"}), fails: []string{"plugin"}},
		"the helm program is never run": {files: kustomization("generators: [g.yaml]").with(files{"g.yaml": "apiVersion: builtin\nkind: HelmChartInflationGenerator\nmetadata: {name: g}\nname: c"}), fails: []string{"helmCharts"}},
	}.run(t)
}

func TestAPlainListGivesWhatKustomizeGives(t *testing.T) {
	local := edit(definition("local"), "metadata:\n", "metadata:\n  annotations: {config.kubernetes.io/local-config: 'true'}\n")
	source := files{"k/b.yaml": gadget + "---\n" + local, "k/unused.yaml": definition("unused"), "base/no-extension": widget, "base/kustomization.yml": "resources: [no-extension]"}
	const list = "kind: Kustomization\nresources: [../base, ./b.yaml]\n"
	plain := scenario{files: source.with(kustomization(list).under("k")), req: Request{Path: "k"}, crds: "gadget widget"}
	built := plain
	built.files = source.with(kustomization(list + "namespace: x").under("k"))
	expectEqual(t, "CRDs", built.run(t).CRDs, plain.run(t).CRDs)
}

func TestRemoteBases(t *testing.T) {
	const org = "https://git.example.com/org"
	all := scenarios{}
	for entry, need := range map[string]Need{
		org + "/repo//config/crd?ref=v1":                   {GitURL: org + "/repo", GitRef: "v1"},
		org + "/repo/config/crd?version=v1&timeout=90":     {GitURL: org + "/repo", GitRef: "v1"},
		org + "/group/repo.git/config/crd":                 {GitURL: org + "/group/repo.git"},
		"git::" + org + "/project/_git/repo/config/crd":    {GitURL: org + "/project/_git/repo"},
		"github.com/org/repo/config/crd?ref=v1":            {GitURL: "https://github.com/org/repo", GitRef: "v1"},
		"git@git.example.com:org/repo.git//config/crd":     {GitURL: "git@git.example.com:org/repo.git"},
		"ssh://git@git.example.com:22/org/repo/config/crd": {GitURL: "ssh://git@git.example.com:22/org/repo"},
	} {
		source := kustomization("resources: ['" + entry + "']")
		allowed := Request{RemoteBases: []string{org, "github.com/org/repo", "git@git.example.com:", "ssh://git@git.example.com:22/"}}
		all[entry+" is fetched"] = scenario{files: source, req: allowed, remote: map[Need]files{need: base.under("config/crd")}, crds: "widget"}
		all[entry+" has to be allowed"] = scenario{files: source, fails: []string{"remoteBases"}}
	}
	for entry, problem := range map[string]string{
		org + "-other/repo":                           "remoteBases",
		"https://files.example.com.example.org/a/b":   "remoteBases",
		"https://files.example.com:x@example.org/a/b": "remoteBases",
		org + "/../other/repo":                        "plain URL",
		org + "/%2e%2e/other/a.yaml":                  "plain URL",
		"file://$OUTSIDE/repo":                        "outside the source",
	} {
		req := Request{RemoteBases: []string{org, "https://files.example.com", "file://"}}
		all[entry+" is refused"] = scenario{files: kustomization("components: ['" + entry + "']"), req: req, fails: []string{problem}}
	}
	req, repo, remoteBase := Request{RemoteBases: []string{org + "/"}}, Need{GitURL: org + "/repo"}, kustomization("resources: ['"+org+"/repo']")
	all["a remote file is fetched"] = scenario{files: kustomization("resources: ['" + org + "/a.yaml']"), req: req, remote: map[Need]files{{FileURL: org + "/a.yaml"}: {"download": widget}}, crds: "widget"}
	all["a URL that is no repository is a file"] = scenario{files: remoteBase, req: req, remote: map[Need]files{repo: nil, {FileURL: org + "/repo"}: {"download": widget}}, crds: "widget"}
	all["the base of a remote base has to be allowed"] = scenario{files: remoteBase, req: req, remote: map[Need]files{repo: kustomization("resources: ['https://example.org/a/b']")}, fails: []string{org + "/repo/kustomization.yaml", "remoteBases"}}
	all["a remote base stays in its repository"] = scenario{files: remoteBase, req: req, remote: map[Need]files{repo: kustomization("resources: [../a.yaml]").with(files{"../a.yaml": widget})}, fails: []string{"outside the source"}}
	all["a credential in a URL is not shown"] = scenario{files: kustomization("resources: ['https://me:hunter2@example.org/a.yaml?token=hunter2']"), fails: []string{"https://example.org/a.yaml"}, lacks: []string{"hunter2"}}
	all.run(t)
}

func TestKustomizeNeverReachesTheNetwork(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the child asked for %s", r.URL) }))
	t.Cleanup(server.Close)
	url := server.URL + "/p.yaml"
	patched := base.with(kustomization("resources: [a.yaml]\npatches: [{path: '" + url + "', target: {name: .*}}]"))
	scenarios{
		"a patch has to be allowed":          {files: patched, fails: []string{"remoteBases"}},
		"so has a generator's file":          {files: kustomization("configMapGenerator: [{name: c, files: ['" + url + "']}]"), fails: []string{"remoteBases"}},
		"so has a plugin's":                  {files: kustomization("transformers: [t.yaml]").with(files{"t.yaml": "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: t}\npath: " + url}), fails: []string{"remoteBases"}},
		"the parent fetches what is allowed": {files: patched, req: Request{RemoteBases: []string{server.URL}}, remote: map[Need]files{{FileURL: url}: {"p": "- {op: add, path: /spec/scope, value: Cluster}"}}, crds: "widget", has: []string{"Cluster"}},
	}.run(t)
}

func TestHelmCharts(t *testing.T) {
	c := showing("{{ .Release.Name }} {{ .Release.Namespace }} {{ .Values.a }}{{ .Values.b }}{{ .Values.c }}").with(files{
		"values.yaml": "{a: 0, b: 0, c: 0}", "crds/b.yaml": gadget, "templates/empty.yaml": "", "templates/c.yaml": configMap,
		"templates/hook.yaml": edit(definition("hook"), "metadata:\n", "metadata:\n  annotations: {helm.sh/hook: pre-install}\n"),
	})
	local := func(keys string) files {
		return c.under("charts/c").with(files{"one.yaml": "{a: 1, b: 1}", "three.yaml": "c: 3"}).with(kustomization("helmCharts: [{name: c, " + keys + "}]"))
	}
	const repo, both = "https://charts.example.com", "valuesFile: one.yaml, valuesInline: {b: 2, c: 2}"
	remote := kustomization("namespace: k\nlabels: [{pairs: {from: kustomize}}]\nhelmCharts: [{name: c, repo: '" + repo + "', version: 1.2.3, includeCRDs: true}]")
	scenarios{
		"a chart is fetched and transformed": {files: remote, remote: map[Need]files{{ChartRepo: repo, Chart: "c", Version: "1.2.3"}: c}, crds: "gadget hook widget", has: append(title("release-name k 000"), `"from":"kustomize"`)},
		"a copy is preferred":                {files: remote.with(c.under("charts/c-1.2.3/c")), crds: "gadget hook widget"},
		"crds/ needs includeCRDs":            {files: local("releaseName: r, namespace: ns, skipHooks: true"), crds: "widget", has: title("r ns 000")},
		"skipTests leaves out only tests":    {files: local("skipTests: true").with(files{"charts/c/templates/test.yaml": edit(definition("test"), "metadata:\n", "metadata:\n  annotations: {helm.sh/hook: 'post-install, test'}\n")}), crds: "hook widget"},
		"nameTemplate is refused":            {files: local("nameTemplate: x"), fails: []string{"nameTemplate", "releaseName"}},
		"inline values override":             {files: local(both + ", additionalValuesFiles: [three.yaml]"), crds: "hook widget", has: title("release-name default 123")},
		"inline values merge":                {files: local(both + ", valuesMerge: merge"), crds: "hook widget", has: title("release-name default 112")},
		"inline values replace":              {files: local(both + ", valuesMerge: replace"), crds: "hook widget", has: title("release-name default 022")},
		"includeCRDs is suggested":           {files: kustomization("helmGlobals: {chartHome: .}\nhelmCharts: [{name: c}]").with(chart("c").with(files{"crds/a.yaml": widget}).under("c")), fails: []string{"no CRDs", "includeCRDs"}},
	}.run(t)
}
