//go:build tools

package render

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/source/internal/render/helm"
	"github.com/crdsync/crdsync/test/corpus"
)

// wantAsHelmTemplate holds a render against the CRDs that a real Helm prints, byte for byte in their canonical form.
func wantAsHelmTemplate(t *testing.T, program, chart string, req Request) {
	t.Helper()
	req = withDefaults(req)
	home := files{"values.yaml": string(must(yaml.Marshal(req.Values)))}.write(t)
	template := exec.CommandContext(t.Context(), program, "template", req.ReleaseName, chart, "--include-crds", "--skip-schema-validation",
		"--namespace", req.Namespace, "--kube-version", req.KubeVersion, "--values", filepath.Join(home, "values.yaml"))
	var stderr strings.Builder
	template.Env, template.Stderr = []string{"HOME=" + home}, &stderr
	printed, err := template.Output()
	if err != nil {
		t.Fatalf("%s: %v: %s", program, err, stderr.String())
	}
	check(t, os.WriteFile(filepath.Join(home, "printed.yaml"), printed, 0o600))
	contents := func(req Request) map[string]string {
		result, err := Run(t.Context(), req)
		check(t, err)
		all := map[string]string{}
		for _, crd := range result.CRDs {
			all[crd.Name] = string(content(req, crd))
		}
		return all
	}
	expectEqual(t, "the CRDs", contents(Request{Root: home, Path: "printed.yaml", OutDir: t.TempDir()}), contents(req))
}

func TestChartsRenderAsInHelm(t *testing.T) {
	showing := func(name, expression string) string {
		return definition(name, "description: {{ "+expression+" | toString | quote }}")
	}
	nulls := chart("c", "dependencies: [{name: sub, version: 1.2.3}, {name: sub, version: 1.2.3, alias: other}]").with(files{
		"values.yaml":            "{a: null, b: {c: null, d: 1, e: {f: null}}, list: [null, {g: null}], global: {h: null}, sub: {i: null, j: {k: null}}}",
		"templates/crd.yaml":     showing("widget", "toJson .Values") + "{{ if not (hasKey .Values.b \"c\") }}\n---\n" + gadget + "{{ end }}",
		"charts/sub/Chart.yaml":  chart("sub")["Chart.yaml"],
		"charts/sub/values.yaml": "{i: 1, j: {k: 2, l: null}, m: null, global: {h: 3, o: null}}",
	})
	for name, c := range map[string]struct {
		files  files
		values map[string]any
		// The releases of Helm 3 differ among themselves in the nulls of a subchart.
		onlyHelm4 bool
	}{
		"new functions": {onlyHelm4: true, values: map[string]any{"given": "{{ mustToYaml .Values.a }}"}, files: chart("c").with(files{
			"values.yaml": "{a: {b: c}, own: '{{ .Values.a | mustToToml }}', mustToYaml: key}", "file.txt": "{{mustToYaml .Values.a}}",
			"templates/_helpers.tpl": `{{ define "unused" }}{{ mustToYaml . }}{{ end }}`,
			"templates/crd.yaml": definition("widget", "title: mustToYaml", "description: {{ list (mustToYaml .Values.a) (mustToJson .Values.a) "+
				`(tpl .Values.own .) (tpl .Values.given .) (tpl (.Files.Get "file.txt") .) .Values.mustToYaml "mustToYaml" | toJson | quote }}`),
		})},
		"Helm's version": {files: chart("c").with(files{"templates/crd.yaml": showing("widget", "(semver .Capabilities.HelmVersion.Version).Major") +
			`{{ if semverCompare ">=4.0.0-0" .Capabilities.HelmVersion.Version }}` + "\n---\n" + gadget + "{{ end }}"})},
		"a null default":                {files: chart("c").with(files{"values.yaml": "{a: null, b: {c: null}}", "templates/crd.yaml": showing("widget", "toJson .Values")})},
		"null defaults":                 {onlyHelm4: true, files: nulls},
		"null defaults under values":    {onlyHelm4: true, files: nulls, values: map[string]any{"a": 1, "b": map[string]any{"e": map[string]any{"x": 1}}, "sub": map[string]any{"x": 1}}},
		"null defaults and null values": {onlyHelm4: true, files: nulls, values: map[string]any{"a": nil, "b": map[string]any{"c": nil, "d": nil}, "other": map[string]any{"m": nil, "i": nil}}},
		"values in two documents":       {files: chart("c").with(files{"values.yaml": "a: 1\n---\nb: 2", "templates/crd.yaml": showing("widget", "toJson .Values")})},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			req := Request{Root: c.files.write(t), Values: c.values, OutDir: t.TempDir()}
			wantAsHelmTemplate(t, "helm", req.Root, req)
			if req.Command = (&helm.Command{HelmVersion: "v3.19.0"}); !c.onlyHelm4 {
				wantAsHelmTemplate(t, "helm3", req.Root, req)
			}
		})
	}
}

func TestCorpusChartsRenderAsInHelm4(t *testing.T) {
	for _, entry := range corpus.Sample(t) {
		isCurrent := true
		for _, crd := range entry.CRDs {
			isCurrent = isCurrent && !strings.HasSuffix(crd.APIVersion, "v1beta1")
		}
		if entry.Type == "chart" && isCurrent {
			t.Run(entry.Name+" "+entry.Version, func(t *testing.T) {
				t.Parallel()
				wantAsHelmTemplate(t, "helm", entry.File, corpusRequest(t, entry))
			})
		}
	}
}
