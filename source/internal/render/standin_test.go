package render

import (
	"testing"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// holders are the ways in which a source takes in a file, which is widgets.yaml in each. They all have gadget too.
func holders(content string) map[string]files {
	both := files{"gadgets.yaml": gadget, "widgets.yaml": content}
	const resources = "resources: [gadgets.yaml, widgets.yaml]"
	return map[string]files{
		"crds/":                   chart("c").with(both.under("crds")),
		"templates/":              chart("c").with(both.under("templates")),
		"a packaged subchart":     chart("c").with(files{"charts/s.tgz": chart("s").with(both.under("crds")).packed()}),
		"a folder":                both,
		"a plain kustomization":   both.with(files{"kustomization.yaml": resources}),
		"a built kustomization":   both.with(files{"kustomization.yaml": resources + "\nnamespace: x"}),
		"a kustomization's chart": chart("c").with(both.under("crds")).under("charts/c").with(files{"kustomization.yaml": "helmCharts: [{name: c, includeCRDs: true}]"}),
	}
}

func TestAStandInForAManifestIsAnError(t *testing.T) {
	all := scenarios{}
	for what, content := range map[string]string{
		"a path":                "../../config/crd/private.yaml",
		"a file's name":         "private.yaml\n",
		"a Git LFS pointer":     "version https://git-lfs.github.com/spec/v1\noid sha256:private\nsize 12\n",
		"UTF-16 without a mark": must(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(widget)),
		"UTF-32":                must(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewEncoder().String(widget)),
		"compressed bytes":      files{"a.yaml": widget}.packed(),
	} {
		for where, source := range holders(content) {
			all[what+" in "+where] = scenario{files: source, fails: []string{"widgets.yaml"}}
		}
	}
	const link = "../../config/crd"
	templated := chart("c").with(files{"templates/a.yaml": gadget})
	all.run(t)
	scenarios{
		"bare text in crds/":            {files: holders("Not Found")["crds/"], fails: []string{"crds/widgets.yaml", "only text"}},
		"a path in place of crds":       {files: templated.with(files{"crds": link}), fails: []string{"crds holds only a path", "restore the link"}},
		"or of a folder in it":          {files: templated.with(chart("s").with(files{"crds/more": link}).under("charts/s")), fails: []string{"charts/s/crds/more"}},
		"or of a folder of manifests":   {files: files{"a.yaml": gadget, "more": link}, fails: []string{"more holds only a path"}},
		"a link in a packaged subchart": {files: holders("-> ../../widgets.yaml")["a packaged subchart"], fails: []string{"charts/s.tgz", "crds/widgets.yaml", "helm package"}},
		"a path that a template reads is not quoted": {
			files: templated.with(files{"templates/b.yaml": configMap + "---\n{{ .Files.Get \"b.yaml\" }}", "b.yaml": "../private.yaml"}),
			fails: []string{"templates/b.yaml"}, lacks: []string{"private"},
		},
	}.run(t)
}

func TestHarmlessFilesAreNoStandIns(t *testing.T) {
	all := scenarios{}
	for what, content := range map[string]string{"nothing": "", "comments": "# See ../widgets.yaml\n---\n# and/or\n", "another object": configMap + "data: {path: ../a.yaml}\n"} {
		for where, source := range holders(content) {
			all[what+" in "+where] = scenario{files: source, crds: "gadget"}
		}
	}
	beside := files{"a.yaml": gadget, "README.md": "../README.md", "OWNERS": "* @acme/team\n", "VERSION": "1.2", "logo.png": "\x89PNG\x00", "._a.yaml": "\x00\x05\x16\x07\xff"}
	all["other files in crds/"] = scenario{files: chart("c").with(beside.under("crds")).with(files{"LICENSE": "../../LICENSE"}), crds: "gadget"}
	all["another link in a packaged subchart"] = scenario{crds: "gadget", files: chart("c").with(files{
		"charts/s.tgz": chart("s").with(files{"crds/a.yaml": gadget, "LICENSE": "-> ../LICENSE"}).packed(),
	})}
	all["other files in a folder"] = scenario{files: beside.with(files{"version.json": `"1.2"`, "paths.yaml": "- ../a.yaml", "notes.yaml": "To do"}), crds: "gadget"}
	all.run(t)
}
