package source

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

const shopChart = "repoURL: 'CHARTS', chart: shop, targetRevision: "

func app(name, spec string) string { return "---\n" + application(name, spec, "") + "\n" }

func applicationSet(generators, source, name string) string {
	return fmt.Sprintf("{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: set, namespace: ns}, "+
		"spec: {generators: [%s], template: {metadata: {name: %s}, spec: {destination: {name: in-cluster}, source: {%s}}}}}", generators, name, source)
}

func TestAnAppOfApps(t *testing.T) {
	t.Parallel()
	h := newHomes(t)
	h.git.Commit(merged(under("charts/shop", echoChart("1.1.0", "news")), files{"apps/shop.yaml": app("shop", "source: {"+shopChart+"1.0.0}")}))
	child := app("shop", "source: {"+shopChart+"1.1.0}")
	root := func(source string, more files) files {
		return merged(files{"cluster/root.yaml": app("root", "source: {repoURL: 'OWN', path: apps, "+source+"}"), "apps/shop.yaml": child}, more)
	}
	both := func(outcome string) map[string]string { return map[string]string{"ns-root": "", "ns-shop": outcome} }
	parentChart := files{"apps/Chart.yaml": "{apiVersion: v2, name: apps, version: 1.0.0}", "apps/shop.yaml": "", "apps/templates/shop.yaml": app("shop", "source: {"+shopChart+"'{{ .Values.version }}'}")}
	fleet := files{"cluster/all.yaml": app("hub", "source: {"+shopChart+"1.0.0}") + app("shop", "source: {"+shopChart+"1.1.0}, destination: {name: edge}") +
		app("far", "source: {"+shopChart+"1.0.0}, destination: {server: 'https://far.example.com/'}")}
	h.follow(t, config.Follow{Application: "*/*"}, map[string]repositoryCase{
		"in a folder":       {files: root("targetRevision: HEAD", nil), members: both("news xabc")},
		"that holds itself": {files: root("targetRevision: main", files{"cluster/root.yaml": "", "apps/root.yaml": app("root", "source: {repoURL: 'GIT/mirror', path: apps}")}), path: "apps", members: both("news xabc")},
		"without a remote":  {files: root("targetRevision: HEAD", files{".git/config": ""}), members: both("news xabc")},
		"in a chart":        {files: root("helm: {valueFiles: [/env.yaml]}", merged(parentChart, files{"env.yaml": "version: 1.1.0"})), members: both("news xabc")},
		"whose template fails": {files: root("targetRevision: HEAD", merged(parentChart, files{"apps/templates/shop.yaml": `{{ fail "no" }}` + child})),
			members: map[string]string{"ns-root": "", "application-ns-root": "skipped: a template that may make releases fails"}},
		"in a kustomization that it patches": {members: both("olds xabc"), files: root(
			"kustomize: {patches: [{target: {kind: Application}, patch: '- {op: replace, path: /spec/source/targetRevision, value: 1.0.0}'}]}", files{"apps/kustomization.yaml": "resources: [shop.yaml]"})},
		"in another repository": {files: files{"cluster/root.yaml": app("root", "source: {repoURL: 'GIT', path: apps}"), "apps/shop.yaml": child},
			members: map[string]string{"ns-root": "skipped: deploys further releases"}},
		"values come from the work tree": {members: shop("olds xeditedbc"), files: files{"env.yaml": "a: edited",
			"cluster/shop.yaml": app("shop", "sources: [{"+shopChart+"1.0.0, helm: {valueFiles: [$own/env.yaml]}}, {repoURL: 'OWN', ref: own}]")}},
		"but not for a tag": {members: shop("olds xabc"), files: merged(under("charts/shop", echoChart("2.0.0", "edited")), files{
			".git/config": "[remote \"origin\"]\nurl = GIT", "cluster/shop.yaml": app("shop", "source: {repoURL: 'GIT', path: charts/shop, targetRevision: v1.0.0}")})},

		"nor for another branch than the one that is tracked": {members: map[string]string{"ns-shop": "news xabc", "ns-own": "edited xabc"}, files: merged(under("charts/shop", echoChart("2.0.0", "edited")), files{
			".git/config": "[remote \"origin\"]\nurl = GIT", "cluster/shop.yaml": app("shop", "source: {repoURL: 'GIT', path: charts/shop, targetRevision: main}") +
				app("own", "source: {repoURL: 'GIT', path: charts/shop, targetRevision: topic}")})},
		"a chart in a kustomization has its CRDs off": {members: map[string]string{"ns-root": "skipped: one of its helmCharts has some"}, files: root("targetRevision: HEAD", files{
			"apps/kustomization.yaml": "helmCharts: [{name: shop, version: 1.0.0, repo: 'CHARTS', valuesInline: {crds: {install: false}}}]"})},
		"a hub may know itself by any name": {with: config.Follow{Destinations: &config.Destinations{"edge"}, OnlyDestinations: true}, members: shop("news xabc"), files: files{
			"cluster/root.yaml": app("root", "source: {repoURL: 'OWN', path: apps}, destination: {name: hub}"), "apps/all.yaml": fleet["cluster/all.yaml"]}},
		"other destinations are named": {files: fleet, members: map[string]string{"ns-hub": "olds xabc", "ns-shop": "skipped: follow.destinations", "ns-far": "skipped: follow.destinations"}},
		"or followed": {files: fleet, with: config.Follow{Destinations: &config.Destinations{"edge", "https://FAR.example.com"}},
			members: map[string]string{"ns-hub": "olds xabc", "ns-shop": "news xabc", "ns-far": "olds xabc"}},
		"a destination that is still a template is not left out": {with: config.Follow{Destinations: &config.Destinations{"edge"}, OnlyDestinations: true},
			files: files{"cluster/a.yaml": app("shop", "source: {"+shopChart+"1.0.0}, destination: {server: '{{.url}}'}")}, members: shop("skipped: {{.url}}")},
		"or a spoke's alone": {files: fleet, with: config.Follow{Destinations: &config.Destinations{"edge"}, OnlyDestinations: true}, members: shop("news xabc")},
	})
}

func TestApplicationSets(t *testing.T) {
	t.Parallel()
	h := newHomes(t)
	const (
		versions = "{list: {elements: [{name: a, version: 1.0.0}, {name: b, version: 1.1.0}]}}"
		folders  = "{git: {repoURL: 'OWN', revision: HEAD, directories: [{path: apps/left, exclude: true}, {path: 'apps/*'}]}}"
		configs  = "{git: {repoURL: 'OWN', files: [{path: 'envs/*.yaml'}], values: {word: '%s'}}}"
	)
	repository := func(set string) files {
		return files{
			"cluster/set.yaml": set, "apps/One_1/crd.yaml": crd("ones"), "apps/left/crd.yaml": crd("lefts"), "apps/.hidden/crd.yaml": crd("hiddens"), "apps/README.md": "Apps",
			"envs/a/config.yaml": "chart: {version: 1.0.0}", "envs/deep/b/config.yaml": "- chart: {version: 1.1.0}\r\n",
		}
	}
	goTemplate := func(set, more string) string {
		return strings.Replace(set, "spec: {generators", "spec: {goTemplate: true, goTemplateOptions: [missingkey=error], "+more+"generators", 1)
	}
	byVersion := map[string]string{"ns-a": "olds xabc", "ns-b": "news xabc"}
	h.charts.Add(server.Chart(t, "sets", "1.0.0", files{"templates/set.yaml": "{{ toYaml .Values.set }}"}))
	h.follow(t, config.Follow{Application: "*/*"}, map[string]repositoryCase{
		"a list": {files: repository(applicationSet(versions, shopChart+"'{{version}}'", "'{{ name }}'")), members: byVersion},
		"with a selector": {members: map[string]string{"ns-b": "news xabc"},
			files: repository(applicationSet(strings.Replace(versions, "{list", "{selector: {matchLabels: {name: b}}, list", 1), shopChart+"'{{version}}'", "'{{name}}'"))},
		"with a template of its own": {members: map[string]string{"ns-a": "news xabc"}, files: repository(applicationSet(
			"{list: {elements: [{name: a}], template: {metadata: {}, spec: {source: {repoURL: '', targetRevision: 1.1.0}}}}}", shopChart+"1.0.0", "'{{name}}'"))},
		"folders": {files: repository(applicationSet(folders, "repoURL: 'OWN', path: '{{path}}'", "'{{path[0]}}-{{path.basenameNormalized}}'")), members: map[string]string{"ns-apps-one-1": "ones"}},
		"folders under Go templates": {members: map[string]string{"ns-apps-one": "ones"},
			files: repository(goTemplate(applicationSet(folders, "repoURL: 'OWN', path: '{{ .path.path }}'", "'{{ index .path.segments 0 }}-{{ slugify 4 .path.basename }}'"), ""))},
		"folders of another repository": {members: map[string]string{"ns-shop": "olds xabc"}, files: repository(applicationSet(
			"{git: {repoURL: 'GIT', revision: v1.0.0, directories: [{path: 'charts/*'}]}}", "repoURL: 'GIT', targetRevision: v1.0.0, path: '{{path}}'", "'{{path.basename}}'"))},
		"files":                 {files: repository(applicationSet(fmt.Sprintf(configs, "{{path.basename}}"), shopChart+"'{{chart.version}}'", "'{{values.word}}'")), members: byVersion},
		"the files of a folder": {files: repository(applicationSet("{git: {repoURL: 'OWN', files: [{path: ./envs}]}}", shopChart+"'{{chart.version}}'", "'{{path.basename}}'")), members: byVersion},
		"files with a templatePatch": {members: map[string]string{"ns-a": "olds xabc", "ns-b": "news xbbc"}, files: repository(goTemplate(
			applicationSet(fmt.Sprintf(configs, "{{ .path.basename }}"), shopChart+"'{{ .chart.version }}'", "'{{ .values.word }}'"),
			"templatePatch: 'spec: {source: {helm: {valuesObject: {a: {{ .values.word }} }}}}', "))},
		"a matrix whose second part reads the first": {members: map[string]string{"ns-deep-b": "news xabc"}, files: repository(goTemplate(applicationSet(
			"{matrix: {generators: [{list: {elements: [{env: deep}]}}, {git: {repoURL: 'OWN', pathParamPrefix: at, files: [{path: 'envs/{{ .env }}/**/config.yaml'}]}}]}}",
			shopChart+"'{{ .chart.version }}'", "'{{ .env }}-{{ .at.path.basename }}'"), ""))},
		"in the values of a chart that deploys itself": {path: "apps/argo", members: map[string]string{"ns-argo": "", "ns-one-1": "ones"}, files: merged(repository(""), files{
			"apps/argo/Chart.yaml":  "{apiVersion: v2, name: argo, version: 0.0.0, dependencies: [{name: sets, version: 1.0.0, repository: 'CHARTS'}]}",
			"apps/argo/values.yaml": "sets: {set: " + strings.ReplaceAll(applicationSet(folders, "repoURL: 'OWN', path: '{{path}}'", "'{{path.basenameNormalized}}'"), "OWN", "GIT/mirror") + "}"})},

		"any other generator is named": {files: repository(applicationSet(versions+", {clusters: {}}", shopChart+"'{{version}}'", "'{{name}}'")),
			members: merged(byVersion, files{"applicationset-ns-set": "skipped: its clusters generator"})},
		"and so is a set that is empty": {files: repository(applicationSet(strings.Replace(folders, "apps/*", "app/*", 1), shopChart+"1.0.0", "a")), err: "generates no Application"},
		"also in a matrix":              {files: repository(applicationSet("{matrix: {generators: ["+versions+", {scmProvider: {}}]}}", shopChart+"1.0.0", "a")), err: "its scmProvider generator"},
		"a template that fails":         {files: repository(goTemplate(applicationSet(versions, shopChart+"1.0.0", "'{{ .absent }}'"), "")), err: `"absent"`},
		"a matrix without bound": {err: "more than 10000", files: repository(applicationSet(
			fmt.Sprintf("{matrix: {generators: [%[1]s, %[1]s]}}", "{list: {elements: ["+strings.Repeat("{a: b}, ", 200)+"]}}"), shopChart+"1.0.0", "a"))},
	})
}
