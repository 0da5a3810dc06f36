package render

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/crdsync/crdsync/internal/helmvalues"
)

type values = map[string]any

func when(condition, text string) string {
	return "{{ if " + condition + " }}\n" + text + "{{ end }}\n"
}

// showing returns a chart whose CRD has the result of a template as its title.
func showing(template string) files {
	return chart("c").with(files{"templates/a.yaml": definition("widget", "title: '"+template+"'")})
}

func title(text string) []string { return []string{`"title":"` + text + `"`} }

func TestChartResult(t *testing.T) {
	source := chart("c").with(files{
		"crds/a.yaml":             strings.TrimSpace(definition("widget", "description: '{{ .Values.x }} ${x}'")),
		"crds/b.yaml":             definition("both"),
		"crds/README.md":          "not: [yaml",
		"crds/kustomization.yaml": "kind: Kustomization\nresources: [a.yaml]",
		"crds/policy.yaml":        "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicy",
		"templates/b.yaml":        configMap + "---\n" + definition("both"),
		"templates/NOTES.txt":     definition("note"),
		"charts/s.tgz":            chart("s").with(files{"templates/c.yaml": gadget}).packed(),
	}).under("deploy/c")
	result := scenario{files: source, req: Request{Path: "deploy/c"}, crds: "both gadget widget", has: []string{"{{ .Values.x }} ${x}"}}.run(t)
	expectEqual(t, "chart", "c 1.2.3", result.ChartName+" "+result.ChartVersion)
	expectEqual(t, "skipped", 3, result.Skipped)
	expectEqual(t, "static", []string{"widgets.example.com"}, result.Static)
	expectEqual(t, "files", []string{"deploy/c/charts/s.tgz/templates/c.yaml", "deploy/c/crds/a.yaml"}, []string{result.CRDs[1].File, result.CRDs[2].File})
}

func TestCharts(t *testing.T) {
	withSubchart := func(keys string) files {
		return chart("c", "dependencies: [{name: s, version: 1.x, "+keys+"}]").with(files{"crds/a.yaml": widget}).
			with(chart("s").with(files{"crds/b.yaml": gadget, "templates/c.yaml": definition("thing")}).under("charts/s"))
	}
	valuesFiles := showing("{{ .Values.m.a }}{{ .Values.m.b }}{{ .Values.m.c }}{{ .Values.m.d }}").
		with(files{"values.yaml": "m: {a: 0, b: 0, c: 0, d: 0}", "one.yaml": "m: {b: 1, c: 1, d: 1}", "two.yaml": "m: {c: 2, d: 2}"})
	large := definition("widget", "description: "+strings.Repeat("x", 6<<20))
	scenarios{
		"a packaged chart is rendered":       {files: files{"d/c-1.2.3.tgz": showing("x").packed()}, req: Request{Path: "d/c-1.2.3.tgz"}, crds: "widget"},
		"an archive has to be a chart":       {files: files{"c.tgz": "text"}, req: Request{Path: "c.tgz"}, fails: []string{"c.tgz is not a packaged chart"}},
		"a subchart is on by its condition":  {files: withSubchart("condition: s.enabled"), req: Request{Values: values{"s": values{"enabled": true}}}, crds: "gadget thing widget"},
		"a subchart is off by its condition": {files: withSubchart("alias: t, condition: t.enabled"), req: Request{Values: values{"t": values{"enabled": false}}}, crds: "widget"},
		"a subchart is off by its tag":       {files: withSubchart("tags: [extra]"), req: Request{Values: values{"tags": values{"extra": false}}}, crds: "widget"},
		".helmignore is honoured":            {files: showing("x").with(files{".helmignore": "old/\r\n*.tmp\r\n", "crds/old/a.yaml": gadget, "x.tmp": "-> nowhere"}), crds: "widget"},
		"the release is known":               {files: showing("{{ .Release.Name }} {{ .Release.Namespace }} {{ .Release.IsInstall }}"), req: Request{ReleaseName: "r", Namespace: "n"}, crds: "widget", has: title("r n true")},
		"numbers keep their types":           {files: showing("{{ kindOf .Values.i }} {{ kindOf (first .Values.f) }} {{ .Values.i }}"), req: Request{Values: values{"i": int64(9007199254740993), "f": []any{2.0}}}, crds: "widget", has: title("int64 float64 9007199254740993")},
		"null removes a default":             {files: showing(`{{ hasKey .Values "a" }}`).with(files{"values.yaml": "a: 1"}), req: Request{Values: values{"a": nil}}, crds: "widget", has: title("false")},
		"values files merge beneath values":  {files: valuesFiles, req: Request{ChartValuesFiles: []string{"one.yaml", "two.yaml"}, Values: values{"m": values{"d": 3}}}, crds: "widget", has: title("0123")},
		"a values file has to exist":         {files: valuesFiles, req: Request{ChartValuesFiles: []string{"once.yaml"}}, fails: []string{"once.yaml", `did you mean "one.yaml"`}},
		"unless that is allowed":             {files: valuesFiles, req: Request{ChartValuesFiles: []string{"no/once.yaml", "two.yaml"}, IgnoreMissingValuesFiles: true}, crds: "widget", has: title("0022")},
		"a values schema is not validated":   {files: showing("x").with(files{"values.schema.json": `{"$ref":"file://$OUTSIDE/none.json","required":["a"]}`}), crds: "widget"},
		"lookup finds nothing":               {files: chart("c").with(files{"templates/a.yaml": when(`not (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "widgets.example.com")`, widget)}), crds: "widget"},
		"the server's version is known":      {files: showing("{{ .Capabilities.KubeVersion.Version }} {{ .Capabilities.KubeVersion.Minor }}"), req: Request{KubeVersion: "v1.34.3-eks-1"}, crds: "widget", has: title("v1.34.3 34")},
		"only built-in APIs are there":       {files: showing(`{{ range list "example.com/v1" "apiextensions.k8s.io/v1beta1" "policy/v1beta1" "v1" "apps/v1/Deployment" "apiextensions.k8s.io/v1" }}{{ $.Capabilities.APIVersions.Has . }} {{ end }}`), crds: "widget", has: title("false false false true true true ")},
		"kubeVersion can be met":             {files: chart("c", "kubeVersion: '>=1.30.0'").with(files{"crds/a.yaml": widget}), req: Request{KubeVersion: "v1.30.1-gke.1"}, crds: "widget"},
		"kubeVersion has to be met":          {files: chart("c", "kubeVersion: '>=1.30.0'").with(files{"crds/a.yaml": widget}), req: Request{KubeVersion: "v1.29.0"}, fails: []string{"requires Kubernetes >=1.30.0, not v1.29.0"}},
		"a library chart is refused":         {files: chart("c", "type: library"), fails: []string{"library chart"}},
		"a file over Helm's cap is read":     {files: chart("c").with(files{"crds/a.yaml": large}), crds: "widget"},
		"so it is in a packaged subchart":    {files: chart("c").with(files{"charts/s.tgz": chart("s").with(files{"crds/a.yaml": large}).packed()}), crds: "widget"},
		"a marker may lose its line break":   {files: chart("c").with(files{"templates/a.yaml": "---\n{{- if true -}}\n" + widget + "---\n{{- end -}}\n" + gadget}), crds: "gadget widget"},
		"a broken file in crds/ fails":       {files: showing("x").with(files{"crds/b.yaml": gadget + "\tx"}), fails: []string{"crds/b.yaml: line 1"}},
		"a template's broken CRD fails":      {files: showing("'"), fails: []string{"the output of templates/a.yaml: line 18"}},
		"a template's other output need not": {files: showing("x").with(files{"templates/b.yaml": configMap + "data: ["}), crds: "widget"},
	}.run(t)
}

// Packaging turns subcharts from archives into folders, which the parent's patterns would match.
func TestHelmignoreSparesThePackagedChart(t *testing.T) {
	const repo = "https://charts.example.com"
	packaged := chart("c").with(files{".helmignore": "crds/"}).with(chart("s").with(files{"crds/a.yaml": widget}).under("charts/s"))
	remote := map[Need]files{{ChartRepo: repo, Chart: "c", Version: "1.2.3"}: packaged}
	scenarios{
		"as the source":        {files: packaged, req: Request{Packaged: true}, crds: "widget"},
		"as an archive":        {files: files{"c.tgz": packaged.packed()}, req: Request{Path: "c.tgz"}, crds: "widget"},
		"as a dependency":      {files: chart("top", "dependencies: [{name: c, version: 1.2.3, repository: '"+repo+"'}]"), remote: remote, crds: "widget"},
		"as one of helmCharts": {files: kustomization("helmCharts: [{name: c, version: 1.2.3, includeCRDs: true, repo: '" + repo + "'}]"), remote: remote, crds: "widget"},
	}.run(t)
}

func TestAChartWithoutCRDsSaysWhy(t *testing.T) {
	switched := func(condition, defaults string) files {
		return chart("c").with(files{"templates/a.yaml": when(condition, widget), "values.yaml": defaults})
	}
	subchart := chart("s").with(files{"crds/a.yaml": widget}).under("charts/s")
	scenarios{
		"the value that works is named":  {files: switched("or .Values.installCRDs .Values.crds.install", "installCRDs: false\ncrds: {annotate: false, install: false, keep: true}"), fails: []string{"no CRDs", "crds.install=true"}},
		"whatever it is called":          {files: switched(".Values.types", "types: false\nother: false"), fails: []string{"no CRDs", "types=true"}},
		"or if it has no default":        {files: switched(".Values.types", ""), fails: []string{"no CRDs", "types=true"}},
		"or if it has to be turned off":  {files: switched("not .Values.skipCRDs", "skipCRDs: true"), fails: []string{"no CRDs", "skipCRDs=false"}},
		"a subchart's condition":         {files: chart("c", "dependencies: [{name: s, version: 1.x, condition: s.enabled}]").with(subchart).with(files{"values.yaml": "s: {enabled: false}"}), fails: []string{"no CRDs", "s.enabled=true"}},
		"files that a Job applies":       {files: chart("c").with(files{"files/a.yaml": widget}), fails: []string{"no CRDs", "set path to files"}},
		"an archive that a Job applies":  {files: chart("c").with(files{"files/crds.tar.bz2": "x"}), fails: []string{"no CRDs", "packed in files/crds.tar.bz2"}},
		"another chart of the same repo": {files: chart("c").under("c").with(subchart), req: Request{Path: "c"}, fails: []string{"no CRDs", "set path to charts/s"}},
	}.run(t)
}

func TestFailingTemplates(t *testing.T) {
	const required = `{{ required "set a password" .Values.password }}`
	base := chart("c").with(files{"crds/a.yaml": gadget})
	many := showing("x")
	for i := range 30 {
		many[fmt.Sprintf("templates/%d.yaml", i)] = required
	}
	scenarios{
		"one without a CRD is left out":      {files: showing(`{{ include "name" . }}`).with(files{"templates/b.yaml": `{{ define "name" }}kept{{ end }}` + required, "templates/c.yaml": "{{ .Values.no.such }}", "templates/NOTES.txt": `{{ fail "x" }}`}), crds: "widget", has: title("kept")},
		"so is one in an aliased subchart":   {files: base.with(chart("c", "dependencies: [{name: s, version: 1.x, alias: a}, {name: s, version: 1.x, alias: b}]")).with(chart("s").with(files{"templates/x.yaml": required}).under("charts/s")), crds: "gadget"},
		"so are many":                        {files: many, crds: "widget"},
		"one with a CRD fails":               {files: base.with(showing(required)), fails: []string{"c/templates/a.yaml:18:", "set a password"}},
		"so does one that includes a CRD":    {files: base.with(files{"templates/_h.tpl": `{{ define "a" }}{{ template "b" . }}{{ end }}{{ define "b" }}` + widget + "{{ end }}", "templates/a.yaml": required + `{{ include "a" . }}`}), fails: []string{"set a password"}},
		"even by a computed name":            {files: base.with(files{"templates/_h.tpl": `{{ define "ab" }}` + widget + "{{ end }}", "templates/a.yaml": required + `{{ include (print "a" "b") . }}`}), fails: []string{"set a password"}},
		"so does one that reads a CRD":       {files: base.with(files{"files/a.yaml": widget, "templates/a.yaml": required + `{{ .Files.Get "files/a.yaml" }}`}), fails: []string{"set a password"}},
		"so does one with a CRD in a value":  {files: base.with(files{"templates/a.yaml": required + `{{ range .Values.extra }}{{ . }}{{ end }}`}), req: Request{Values: values{"extra": []any{widget}}}, fails: []string{"set a password"}},
		"or one in crds/ that Helm skips":    {files: base.with(files{"crds/b.tpl": widget, "templates/a.yaml": required + `{{ .Files.Get "crds/b.tpl" }}`}), fails: []string{"set a password"}},
		"so does one that sets values":       {files: base.with(files{"templates/a.yaml": when(".Values.on", widget), "templates/z.yaml": required + `{{ $_ := set $.Values "on" true }}`}), fails: []string{"set a password"}},
		"or that replaces them":              {files: base.with(files{"templates/a.yaml": when(".Values.on", widget), "templates/z.yaml": required + `{{ $_ := set $ "Values" (dict "on" true) }}`}), fails: []string{"set a password"}},
		"or that merges into them":           {files: base.with(files{"templates/a.yaml": when(".Values.on", widget), "templates/z.yaml": required + `{{ $_ := merge .Values (dict "on" true) }}`}), fails: []string{"set a password"}},
		"or that has a helper set them":      {files: base.with(files{"templates/a.yaml": when(".Values.on", widget), "templates/_h.tpl": `{{ define "init" }}{{ $_ := set .Values "on" true }}{{ end }}`, "templates/z.yaml": required + `{{ include "init" . }}`}), fails: []string{"set a password"}},
		"but not one that only copies them":  {files: base.with(files{"templates/z.yaml": required + `{{ $_ := set (dict) "on" .Values.on }}`}), crds: "gadget"},
		"with no CRD left it is shown":       {files: chart("c").with(files{"templates/a.yaml": required}), fails: []string{"c/templates/a.yaml:1:", "set a password"}},
		"one that does not parse fails":      {files: base.with(files{"templates/a.yaml": "\n{{ end }}"}), fails: []string{"c/templates/a.yaml:2"}},
		"a subchart's values are not quoted": {files: base.with(chart("c", "dependencies: [{name: s, version: 1.x}]")).with(chart("s").under("charts/s")), req: Request{Values: values{"s": "hunter2"}}, fails: []string{"type mismatch on s"}, lacks: []string{"hunter2"}},
		"an error does not quote values":     {files: showing("{{ tpl .Values.password . }}"), req: Request{Values: values{"password": "hunter2\"{{"}}, fails: []string{"templates/a.yaml"}, lacks: []string{"hunter2"}},
	}.run(t)
}

func TestCABundle(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, public, private))
	encode := func(der []byte) string {
		return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	with := func(name, bundle string) string {
		return definition(name) + "  conversion:\n    webhook:\n      clientConfig:\n        url: u\n        caBundle: " + bundle + "\n"
	}
	const removed, generated = `"clientConfig":{"url":"u"}`, `{{ (genCA "x" 1).Cert | b64enc }}`
	fixed := encode(certificate)
	both := chart("c").with(files{"templates/a.yaml": with("widget", fixed), "templates/b.yaml": with("gadget", generated)})
	all := scenarios{
		"a certificate in a manifest stays":        {files: files{"a.yaml": with("widget", fixed)}, crds: "widget", has: []string{fixed}},
		"a chart's stays unless it is made anew":   {files: both, crds: "gadget widget", has: []string{fixed, removed}},
		"and so it is for a kustomization's chart": {files: both.under("charts/c").with(files{"kustomization.yaml": "helmCharts: [{name: c}]"}), crds: "gadget widget", has: []string{fixed, removed}},
	}
	for _, placeholder := range []string{"", `""`, "Cg==", "${CA_BUNDLE}", encode([]byte("no certificate"))} {
		all["the placeholder "+placeholder+" goes"] = scenario{files: files{"a.yaml": with("widget", placeholder)}, crds: "widget", has: []string{removed}}
	}
	all.run(t)
}

func TestDependencies(t *testing.T) {
	const repo = "https://charts.example.com"
	needing := func(repository string) files {
		return chart("c", "dependencies: [{name: s, version: ^1.0.0, repository: '"+repository+"'}]")
	}
	sub := chart("s").with(files{"crds/a.yaml": widget})
	from := func(repo, version string) map[Need]files {
		return map[Need]files{{ChartRepo: repo, Chart: "s", Version: version}: sub}
	}
	lock := func(version string) files {
		return files{"Chart.lock": "dependencies: [{name: s, version: " + version + ", repository: '" + repo + "'}]"}
	}
	scenarios{
		"one is fetched by its range":     {files: needing("oci://example.com/charts"), remote: from("oci://example.com/charts", "^1.0.0"), crds: "widget"},
		"or at its locked version":        {files: needing(repo).with(lock("1.2.3")), remote: from(repo, "1.2.3"), crds: "widget"},
		"or from requirements.yaml":       {files: files{"Chart.yaml": "name: c\nversion: 1.0.0", "requirements.yaml": "dependencies: [{name: s, version: 1.x, repository: '" + repo + "'}]"}, remote: from(repo, "1.x"), crds: "widget"},
		"once for two aliases":            {files: chart("c", "dependencies: [{name: s, alias: a, version: 1.x, repository: &r '"+repo+"'}, {name: s, alias: b, version: 1.x, repository: *r}]"), remote: from(repo, "1.x"), crds: "widget"},
		"a stale lock is refused":         {files: needing(repo).with(lock("0.9.0")), fails: []string{"dependency s of c", "helm dependency update"}},
		"a vendored one is not fetched":   {files: needing(repo).with(files{"charts/s-1.2.3.tgz": sub.packed()}), crds: "widget"},
		"file:// is read from the source": {files: needing("file://../s").under("c").with(sub.under("s")), req: Request{Path: "c"}, crds: "widget"},
		"with what that one lacks":        {files: chart("top", "dependencies: [{name: c, version: 1.x, repository: 'file://./c'}]").with(needing(repo).under("c")), remote: from(repo, "^1.0.0"), crds: "widget"},
		"at a version that fits":          {files: needing("file://s").with(files{"s/Chart.yaml": "name: s\nversion: 2.0.0"}), fails: []string{"s 2.0.0", "^1.0.0"}},
		"but not in a circle":             {files: needing("file://."), fails: []string{"depend on itself"}},
		"a repository alias is refused":   {files: needing("@stable"), fails: []string{"dependency s of c", "write the URL"}},
	}.run(t)

	t.Run("a failed fetch keeps its error", func(t *testing.T) {
		req := scenario{files: needing(repo), remote: map[Need]files{{ChartRepo: repo, Chart: "s", Version: "^1.0.0"}: nil}}.request(t)
		if _, err := Run(t.Context(), req); !errors.Is(err, errNotThere) {
			t.Errorf("got %v, want %v", err, errNotThere)
		}
	})
}

func TestReadValues(t *testing.T) {
	const clean = "# comment\na: {b: yes, c: 1}\nd: 2020-01-02\ne: |\n  x\nf: null\n"
	want := values{"a": values{"b": true, "c": 1.0}, "d": "2020-01-02", "e": "x\n", "f": nil}
	for name, text := range map[string]string{
		"clean":             clean,
		"a mark and CRLF":   "\ufeff" + edit(clean, "\n", "\r\n"),
		"UTF-16":            utf16(unicode.LittleEndian, clean),
		"a repeated key":    "d: first\n" + clean,
		"several documents": "a: {b: true, c: 2}\n---\n" + edit(clean, "b: yes, ", ""),
	} {
		expectEqual(t, name, want, must(helmvalues.Parse([]byte(text))))
	}
	expectEqual(t, "an empty file", values{}, must(helmvalues.Parse([]byte("# nothing"))))
	for _, text := range []string{"hunter2", "- hunter2", "a: *hunter2", "a: !!int hunter2", "a: !!bool hunter2", "a: \"hunter2", "a: hunter2: x", "{[hunter2]: x}"} {
		if _, err := helmvalues.Parse([]byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want an error without the value", text, err)
		}
	}
}

func TestCostlyValuesAreRefused(t *testing.T) {
	aliased := "---\na: &a '" + strings.Repeat("x ", 1<<19) + "'\nb: [" + strings.Repeat("*a,", 10) + "]\n"
	for name, text := range map[string]string{
		"aliases of aliases":               aliasBomb(),
		"long text with many aliases":      edit(aliased, "b: [", "b: ["+strings.Repeat("*a,", 300)),
		"documents that each pass alone":   aliased + aliased,
		"too many values to begin parsing": "a: [" + strings.Repeat("1,", 1<<20) + "]",
	} {
		if _, err := helmvalues.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), "more than the limit") {
			t.Errorf("%s: got %v, want a limit", name, err)
		}
	}
}

func TestDefaultKubeVersionIsClientGos(t *testing.T) {
	minor := regexp.MustCompile(`k8s.io/client-go v0\.(\d+)\.`).FindSubmatch(must(os.ReadFile("../../../go.mod")))[1]
	expectEqual(t, "version", fmt.Sprintf("v1.%s.0", minor), DefaultKubeVersion)
}
