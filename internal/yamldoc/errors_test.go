package yamldoc

import (
	"fmt"
	"strings"
	"testing"
)

func TestSyntaxErrorsNameTheirCause(t *testing.T) {
	for text, want := range map[string]string{
		"a:\n\tb: c\n":                   "indent with spaces, not tabs",
		"a:\u00a0b\r\nc: d\r\n":          noBreakSpace,
		"```yaml\na: b\n```\n":           "remove the Markdown fence",
		"{\n  // why\n  \"a\": \"b\"\n}": "a comment begins with #",
		"a: b\nc: [*.example.com]\n":     "put quotes around a value that begins with * or >",
		"paths: [spec.ports[*].name]\n":  "put quotes around a path that has [*]",
		"a: *\r\n":                       "put quotes around a value that begins with * or >",
		"version: >=1.2\n":               "put quotes around a value that begins with * or >",
		"password: *s3cr.t\n":            "put quotes around a value that begins with * or >",
		"a: b\nc: d\ne: f\ng: [h\n":      "did not find expected ',' or ']'",
	} {
		if _, err := Parse([]byte(text)); !strings.HasSuffix(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestSyntaxErrorsGiveTheFaultyLine(t *testing.T) {
	const before = "---\n# ours\n---\nsources:\n  - name: a\n    git: {url: a,\n      ref: b}\n\n  - name: b\n"
	for fault, want := range map[string]string{
		"   wave: 1\n":      "line 10: it does not fit",
		" wave: 1\r\n":      "line 10: it does not fit",
		"    - wave: 1\n":   "line 10: it does not fit",
		"    wave: 'a' b\n": "line 10: it does not fit",
		"    wave: a: b\n":  "line 10: mapping values",
		"    wave: *a\n":    "line 10: an alias has no anchor",
	} {
		if _, err := Settings([]byte(before + fault + "    prune: true\n")); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", fault, err, want)
		}
	}
}
