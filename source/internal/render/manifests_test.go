package render

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/config"
)

func utf16(order unicode.Endianness, text string) string {
	return must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text))
}

func TestEveryFormGivesTheSameBytes(t *testing.T) {
	clean := definition("widget", "description: |", "  é <b> {x}", "  ---", "  ${x}", "nullable: yes", "maximum: 1.0", "example: 2020-01-02", "enum:", "- =", "- null")
	const want = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"widgets.example.com"},` +
		`"spec":{"group":"example.com","names":{"kind":"Kwidget","plural":"widgets"},"scope":"Namespaced","versions":[{"name":"v1","schema":{"openAPIV3Schema":` +
		`{"description":"é <b> {x}\n---\n${x}\n","enum":["=",null],"example":"2020-01-02","maximum":1,"nullable":true,"type":"object"}},"served":true,"storage":true}]}}`
	asJSON, crlf := string(must(yaml.YAMLToJSON([]byte(clean)))), edit(clean, "\n", "\r\n")
	metadata := func(lines string) string { return edit(clean, "metadata:\n", "metadata:\n"+lines) }
	built := files{"kustomization.yaml": "resources: [a.yaml]\nnamespace: x"}
	for name, source := range map[string]files{
		"a clean file":                    {"a.yaml": clean},
		"a .YML file in a subfolder":      {"x/y/a.YML": clean},
		"CRLF":                            {"a.yaml": "---\r\n" + crlf + "---\r\n"},
		"a byte-order mark":               {"a.yaml": "\ufeff" + clean},
		"joined files with marks":         {"a.yaml": "\ufeff" + configMap + "---\n\ufeff" + clean},
		"UTF-16, little-endian":           {"a.yaml": utf16(unicode.LittleEndian, crlf)},
		"UTF-16, big-endian":              {"a.yaml": utf16(unicode.BigEndian, clean)},
		"JSON":                            {"a.json": asJSON},
		"JSON objects one after another":  {"a.json": `{"apiVersion":"v1","kind":"Secret"}` + "\n\t" + asJSON},
		"a List":                          {"a.yaml": "apiVersion: v1\nkind: List\nitems:\n- " + edit(clean, "\n", "\n  ")},
		"a list from the API server":      {"a.json": `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinitionList","items":[{` + `"metadata"` + strings.SplitN(asJSON, `"metadata"`, 2)[1] + "]}"},
		"comment-only documents":          {"a.yaml": "# top\n---\n# nothing\n--- # here\n" + clean + "...\n---\n"},
		"a directive":                     {"a.yaml": "%YAML 1.1\n---\n" + clean},
		"no final newline":                {"a.yaml": strings.TrimSpace(clean)},
		"the same CRD twice":              {"a.yaml": clean + "---\n" + clean, "b.json": asJSON},
		"a key repeated with its value":   {"a.yaml": edit(clean, "  scope: Namespaced\n", "  scope: Namespaced\n  scope: \"Namespaced\"\n")},
		"anchors and a merge key":         {"a.yaml": edit(clean, "served: true", "<<: {served: &t true}", "storage: true", "storage: *t")},
		"what a cluster adds":             {"a.yaml": metadata("  creationTimestamp: null\n  namespace: x\n  uid: u\n  labels: {}\n") + "status: {storedVersions: null}\n"},
		"nulls":                           {"a.yaml": metadata("  annotations:\n") + "        required:\n        default: null\n  conversion: null\n"},
		"in crds/":                        chart("c").with(files{"crds/a.yaml": clean}),
		"in crds/ as UTF-16":              {"Chart.yaml": utf16(unicode.LittleEndian, chart("c")["Chart.yaml"]), "crds/a.yaml": utf16(unicode.LittleEndian, crlf)},
		"in templates/":                   chart("c").with(files{"templates/a.yaml": "{{ if true -}}\r\n" + crlf + "{{ end }}"}),
		"as a hook":                       chart("c").with(files{"templates/a.yaml": metadata("  annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: '1', helm.sh/hook-delete-policy: x}\n")}),
		"in a subchart":                   chart("c").with(chart("s").with(files{"crds/a.yaml": clean}).under("charts/s")),
		"in a packaged subchart":          chart("c").with(files{"charts/s.tgz": chart("s").with(files{"templates/a.yaml": clean}).packed()}),
		"in an unpacked archive":          chart("c").with(files{"templates/a.yaml": "{{- /* x */ -}}\n" + clean}).under("c"),
		"in a kustomization":              built.with(files{"a.yaml": clean}),
		"in a plain kustomization":        {"kustomization.yaml": "resources: [a.yaml, b.json]", "a.yaml": clean, "b.json": asJSON},
		"in a kustomization, as UTF-16":   {"kustomization.yaml": utf16(unicode.LittleEndian, "resources: [a.yaml]\r\nnamespace: x\r\n"), "a.yaml": utf16(unicode.LittleEndian, crlf)},
		"through a kustomize JSON patch":  {"a.yaml": clean, "kustomization.yaml": "resources: [a.yaml]\npatches: [{target: {name: .*}, patch: '- {op: add, path: /status, value: {}}'}]"},
		"with kustomize's build metadata": {"a.yaml": clean, "kustomization.yaml": "resources: [a.yaml]\nnamespace: x\nbuildMetadata: [originAnnotations, transformerAnnotations]"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := scenario{files: source, crds: "widget", has: []string{want}}.run(t)
			expectEqual(t, "digest", fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(want))), result.CRDs[0].Digest)
			expectEqual(t, "duplicates", nil, result.Duplicates)
			expectEqual(t, "unknown fields", nil, result.CRDs[0].UnknownFields)
		})
	}
}

func TestManifests(t *testing.T) {
	const broken = "steps: [\n"
	scenarios{
		"one file of any name is read": {files: files{"download": widget + "---\n" + gadget}, req: Request{Path: "download"}, crds: "gadget widget"},
		"only the path is read":        {files: files{"a/x.yaml": widget, "b/x.yaml": gadget}, req: Request{Path: "./a/"}, crds: "widget"},
		"files without a CRD need not parse": {crds: "widget", files: files{
			"a.yaml": widget, "ci.yml": broken, "README.md": gadget, "t.yaml": "name: {{ .Values.x }}\n", "twice.yaml": "a: 1\na: 2\n",
			"policy.yaml": "# kind: CustomResourceDefinition\ntarget:\n  kind: CustomResourceDefinition\n" + broken,
		}},
		"dot-folders are left out": {files: files{"a.yaml": widget, ".git/b.yaml": gadget, ".#a.yaml": "-> editor.lock"}, crds: "widget"},
		"a ConfigMap mount is read once": {crds: "widget", files: files{
			"..old/a.yaml": gadget, "..new/a.yaml": widget, "..data": "-> ..new", "a.yaml": "-> ..data/a.yaml",
		}},
		"a file with a CRD has to parse":       {files: files{"a.yaml": gadget, "d/b.yaml": configMap + "---\n" + widget + "\tx: 1\n"}, fails: []string{"d/b.yaml: line 2"}},
		"so do its other documents":            {files: files{"b.yaml": widget + "---\n" + broken}, fails: []string{"b.yaml: line 19"}},
		"so does JSON with a CRD":              {files: files{"a.yaml": gadget, "b.json": `{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition",`}, fails: []string{"b.json: line 1"}},
		"so does the one file that is named":   {files: files{"ci.yml": broken}, req: Request{Path: "ci.yml"}, fails: []string{"ci.yml: line 1"}},
		"a file that is not UTF-8 is named":    {files: files{"a.yaml": definition("widget", "description: caf\xe9 au lait")}, fails: []string{"a.yaml", "save the file as UTF-8"}},
		"a key with two values fails":          {files: files{"a.yaml": gadget + "---\n" + definition("widget", "type: string")}, fails: []string{"a.yaml: line 36", `"type" is repeated`}},
		"so it does in JSON":                   {files: files{"a.json": "{\"kind\":\"CustomResourceDefinition\",\"apiVersion\":\"apiextensions.k8s.io/v1\",\n\"a\":1,\n\"a\":2}"}, fails: []string{"a.json: line 3"}},
		"a missing --- fails":                  {files: files{"a.yaml": widget + configMap}, fails: []string{"a.yaml: line 18", "---"}},
		"a chart's template points to it":      {files: chart("c").with(files{"templates/a.yaml": "{{ if .Values.x }}\n" + widget}).under("charts/c"), fails: []string{`set path to its chart, "charts/c"`}},
		"v1beta1 is never skipped":             {files: files{"a.yaml": gadget, "b.yaml": edit(widget, "io/v1", "io/v1beta1")}, fails: []string{"b.yaml", "widgets.example.com", "apiextensions.k8s.io/v1beta1"}},
		"v1beta1 can be excluded":              {files: files{"a.yaml": gadget, "b.yaml": edit(widget, "io/v1", "io/v1beta1")}, req: Request{Exclude: []string{"widgets.*"}}, crds: "gadget"},
		"a mistyped apiVersion is not skipped": {files: files{"a.yaml": gadget, "b.yaml": edit(widget, "apiextensions", "apiextension")}, fails: []string{"b.yaml", "apiVersion"}},
		"a mistyped kind is not skipped":       {files: files{"a.yaml": gadget, "b.yaml": edit(widget, "Definition", "Definitn")}, fails: []string{"b.yaml", "kind"}},
		"a CRD needs a name":                   {files: files{"a.yaml": edit(widget, "  name: widgets.example.com\n", "")}, fails: []string{"a.yaml", "metadata.name"}},
		"a wrong type is named":                {files: files{"a.yaml": definition("widget", "properties: {a: {required: true}}")}, fails: []string{"a.yaml", "spec.versions[0].schema.openAPIV3Schema.properties.a.required is a boolean, but has to be a list"}},
		"an unquoted label is named":           {files: files{"a.yaml": edit(widget, "metadata:\n", "metadata:\n  labels: {v: 1.10}\n")}, fails: []string{"metadata.labels.v", "quote it"}},
		"a fraction is no integer":             {files: files{"a.yaml": definition("widget", "maxLength: 1.5")}, fails: []string{"maxLength", "integer"}},
		"explicit zeroes are kept":             {files: files{"a.yaml": widget + "    additionalPrinterColumns: [{priority: 0}]\n  preserveUnknownFields: false\n"}, crds: "widget", has: []string{`"priority":0`, `"preserveUnknownFields":false`}},
		"each form of a union passes":          {files: files{"a.yaml": definition("widget", "additionalProperties: true", "items: [{additionalProperties: {items: {}}}]", "dependencies: {a: [b], c: {}}", "properties: {p: }")}, crds: "widget", has: []string{`"properties":{"p":{}}`}},
		"free data is kept exactly":            {files: files{"a.yaml": definition("widget", "default: {a: null, b: [9007199254740993, 18446744073709551615], stray: {}}")}, crds: "widget", has: []string{`{"a":null,"b":[9007199254740993,18446744073709551615],"stray":{}}`}},
		"a missing path suggests another":      {files: files{"config/crd/a.yaml": widget}, req: Request{Path: "config/crds"}, fails: []string{`did you mean "config/crd"`}},
		"a path without CRDs suggests another": {files: files{"config/crd/a.yaml": widget, "deploy/a.yaml": configMap}, req: Request{Path: "deploy"}, fails: []string{"no CRDs", "set path to config/crd"}},
		"an empty source has no CRDs":          {files: files{}, fails: []string{"no CRDs"}},
		"include and exclude choose":           {files: files{"a.yaml": widget, "b.yaml": gadget, "c.yaml": definition("thing")}, req: Request{Include: []string{"*dgets.*"}, Exclude: []string{"g*"}}, crds: "widget"},
		"filters that leave none are an error": {files: files{"a.yaml": widget}, req: Request{Include: []string{"widgets"}}, fails: []string{"no CRDs", "widgets.example.com", "include"}},
		"an error cannot steer a terminal":     {files: files{"a.yaml": edit(widget, "io/v1", "io/v2", "widgets.example.com", `"w\e[2J"`)}, fails: []string{"a.yaml"}, lacks: []string{"\x1b"}},
	}.run(t)
}

func TestStrayKeysAreDroppedAndReported(t *testing.T) {
	text := edit(definition("widget", "properties:", "  stray: {type: array, stray: 1, items: {Stray: 1}}"), "metadata:\n", "stray: 1\nmetadata:\n  stray: 1\n")
	result := scenario{files: files{"a.yaml": text}, crds: "widget", has: []string{`"stray":{"items":{},"type":"array"}`}}.run(t)
	const property = "spec.versions[0].schema.openAPIV3Schema.properties.stray"
	expectEqual(t, "paths", []string{"metadata.stray", property + ".items.Stray", property + ".stray", "stray"}, result.CRDs[0].UnknownFields)
}

func TestDuplicates(t *testing.T) {
	source := files{"a.yaml": widget, "b.yaml": widget, "c.yaml": definition("widget", "title: other"), "d.yaml": gadget, "e.yaml": definition("gadget", "title: other")}
	result := scenario{files: source, req: Request{Exclude: []string{"gadgets.*"}}, crds: "widget", lacks: []string{"other"}}.run(t)
	expectEqual(t, "duplicates", []Duplicate{{Name: "widgets.example.com", Files: []string{"a.yaml", "c.yaml"}}}, result.Duplicates)
}

func TestPatches(t *testing.T) {
	source := files{"a.yaml": definition("widget", "default: {big: 9007199254740993, none: null, text: 'yes'}"), "b.yaml": gadget}
	const data = `"default":{"big":9007199254740993,"none":null,"text":"yes"}`
	patch := func(target, text string) Request {
		return Request{Patches: []config.Patch{{Target: config.PatchTarget{Name: target}, Patch: text}}}
	}
	scenarios{
		"a JSON patch changes its targets alone": {files: source, req: patch("w*", "- {op: add, path: /spec/names/shortNames, value: [w]}"), crds: "gadget widget", has: []string{data, `"plural":"widgets","shortNames":["w"]`, `"plural":"gadgets"}`}},
		"a merge patch changes every target":     {files: source, req: patch("*", "metadata: {name: any, labels: {a: b}}\nspec: {scope: null}"), crds: "gadget widget", has: []string{data, `{"a":"b"},"name":"gadgets`, `{"a":"b"},"name":"widgets`}, lacks: []string{"scope"}},
		"a merge patch can name its CRD":         {files: source, req: patch("", "metadata: {name: gadgets.example.com}\nspec: {scope: Cluster}"), crds: "gadget widget", has: []string{`"gadgets"},"scope":"Cluster"`, `"widgets"},"scope":"Namespaced"`}},
		"a merge patch can delete its CRD":       {files: source, req: patch("g*", "$patch: delete"), crds: "widget"},
		"a merge patch can replace an object":    {files: source, req: patch("*", "spec: {names: {$patch: replace, kind: Only}}"), crds: "gadget widget", has: []string{`"names":{"kind":"Only"}`}},
		"a patch can repair a wrong type":        {files: files{"a.yaml": definition("widget", "required: true")}, req: patch("*", "[{op: remove, path: /spec/versions/0/schema/openAPIV3Schema/required}]"), crds: "widget"},
		"a target may match nothing":             {files: source, req: patch("x*", "spec: {scope: Cluster}"), crds: "gadget widget", lacks: []string{"Cluster"}},
		"a named CRD has to exist":               {files: source, req: patch("", "metadata: {name: gadget.example.com}"), fails: []string{"patches[0]", `did you mean "gadgets.example.com"`}},
		"a JSON patch needs a target":            {files: source, req: patch("", "[{op: remove, path: /spec}]"), fails: []string{"patches[0]", "target.name"}},
		"a patch has to apply":                   {files: source, req: patch("w*", "[{op: remove, path: /spec/nothing}]"), fails: []string{"a.yaml", "patches[0] does not apply"}},
		"a patch has to be one":                  {files: source, req: patch("*", "patch.yaml"), fails: []string{"patches[0]", "strategic merge patch"}},
	}.run(t)
}
