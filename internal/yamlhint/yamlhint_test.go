package yamlhint

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestFor(t *testing.T) {
	for text, want := range map[string]string{
		"a:\n\tb: c\n":                   "; indent with spaces, not tabs",
		"a:\u00a0b\r\nc: d\r\n":          "; " + noBreakSpace,
		"```yaml\na: b\n```\n":           "; remove the Markdown fence",
		"{\n  // why\n  \"a\": \"b\"\n}": "; a comment begins with #",
		"a: b\nc: [*.example.com]\n":     "; put quotes around a value that begins with * or >",
		"version: >=1.2\n":               "; put quotes around a value that begins with * or >",
		"a: b\nc: d\ne: f\ng: [h\n":      "",
	} {
		var node yaml.Node
		err := yaml.Unmarshal([]byte(text), &node)
		if err == nil {
			t.Errorf("%q parses", text)
		} else if got := For([]byte(text), err); got != want {
			t.Errorf("%q: %v: got %q, want %q", text, err, got, want)
		}
	}
}

func TestLocate(t *testing.T) {
	const before = "# ours\nsources:\n  - name: a\n    git: {url: a,\n      ref: b}\n\n  - name: b\n"
	for fault, want := range map[string]string{
		"   wave: 1\n":      "line 8: it does not fit",
		" wave: 1\r\n":      "line 8: it does not fit",
		"    - wave: 1\n":   "line 8: it does not fit",
		"    wave: 'a' b\n": "line 8: it does not fit",
		"    wave: a: b\n":  "line 8: mapping values",
	} {
		text := []byte(before + fault + "    prune: true\n")
		if err := Locate(text, yaml.Unmarshal(text, new(yaml.Node))); !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %q, want %q", fault, err, want)
		}
	}
}
