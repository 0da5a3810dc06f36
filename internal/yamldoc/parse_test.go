package yamldoc

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v3/pkg/chartutil"
	"sigs.k8s.io/yaml"
)

func decode(t *testing.T, text []byte) any {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

func TestValuesAreThoseThatKubectlSends(t *testing.T) {
	documents := []string{
		"a: &x {b: 1}\nc: *x",
		"a: &x {b: 1, c: 1}\nd: {<<: *x, b: 2}\ne: {b: 2, <<: *x}\nf: {<<: [{b: 3}, *x]}",
		"{on: 1, 'off': 2, 3: 3, 1.5: 4, 0x10: 5, 2020-01-02: 6, '<<': 7, =: 8}",
		"a: >\n  folded\n  text\n\nb: |-\n  ---\n  x\n",
	}
	for _, scalar := range strings.Split(`y Y yes YES yEs n No on OFF True tRUE 'yes' "no" ~ null Null nULL '' = << 0 -0 +1 007 08 0o17 0x1F 0b11 -0b11 1_000 `+
		`1.0 1.10 .5 -.5 1. 1e3 1E+3 1e21 1e-7 1:30 1.2.3 9223372036854775807 18446744073709551615 2020-01-02 2020-01-02T03:04:05Z 2020-1-2 .x -x`, " ") {
		documents = append(documents, "a: "+scalar)
	}
	for _, tagged := range []string{"!!str 1", "!!str yes", "!!int '1'", "!!float 1", "!!bool yes", "!!null ''", "!!binary aGk=", "!custom 1", "!!timestamp 2020-01-02"} {
		documents = append(documents, "a: "+tagged)
	}
	for _, document := range documents {
		want, err := yaml.YAMLToJSON([]byte(document))
		if err != nil {
			t.Fatalf("%s: %v", document, err)
		}
		got, err := Parse([]byte(document))
		if diff := cmp.Diff([]any{decode(t, want)}, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-kubectl +ours):\n%s", document, err, diff)
		}
		expectHelmsValues(t, document)
	}
}

// expectHelmsValues compares Values with Helm, on text that both accept.
func expectHelmsValues(t *testing.T, text string) {
	t.Helper()
	documents, err := Settings([]byte(text))
	if err != nil {
		t.Fatalf("%.100q: %v", text, err)
	}
	want, err := chartutil.ReadValues([]byte(text))
	got, fault := Values(documents[0])
	if diff := cmp.Diff(want.AsMap(), got); err != nil || fault != nil || diff != "" {
		t.Errorf("%.100q: %v, %v (-Helm +ours):\n%s", text, err, fault, diff)
	}
}

func TestNodesOfKustomizeAreTypedAsByKubectl(t *testing.T) {
	const text = "{a: [yes, 'no', off, yep, n, 1.0, 2020-01-02, ~], on: 1, 2: 3}"
	nodes, err := Nodes([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	want, _ := Parse([]byte(text))
	got, err := FromNode(nodes[0])
	if diff := cmp.Diff(want, []any{got}); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestJSON(t *testing.T) {
	for name, text := range map[string]string{
		"escapes":               `{"a": "\ud83d\ude00 \/ \u0000"}`,
		"a list":                `["\/"]`,
		"line breaks of YAML's": "{\"a\": \"b \u2028 \u0085 \u2029 c\"}",
		"a long key":            `{"` + strings.Repeat("k", 2000) + `": 1}`,
		"tabs":                  "{\n\t\"a\"\n\t:\t[true, false, null, -1.5, \"yes\", {\"<<\": 1}]\n}",
	} {
		got, err := Parse([]byte(text))
		if diff := cmp.Diff([]any{decode(t, []byte(text))}, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestAnyTextSurvivesAsJSONAndAsYAML(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	alphabet := []rune("a \"\\/\n\r\t\x00\x1b\x7f\u0085\u00a0é\u2028\u2029\ufeff\ufffd\uffff😀#:-")
	for range 500 {
		text := make([]rune, random.IntN(12))
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		want := []any{map[string]any{string(text): string(text)}}
		encoded := AppendJSON(nil, want[0])
		asYAML, err := Parse(append([]byte("---\n"), encoded...))
		if err != nil || !cmp.Equal(want, asYAML) || !cmp.Equal(want[0], decode(t, encoded)) {
			t.Fatalf("%q became %s: %v", string(text), encoded, err)
		}
	}
}

func TestFaults(t *testing.T) {
	for name, test := range map[string]struct {
		text, want string
		overLimit  bool
	}{
		"lines count from the top of the file": {"a: 1\n---\nb: 1\n---\nc: 1\nc: 2", "line 6: the key", false},
		"two spellings of a key are one key":   {"yes: 1\n'true': 2", "line 2: the key", false},
		"a key after a merge is set once":      {"<<: {a: 1}\na: 2\na: 3", "line 3: the key", false},
		"a merge takes mappings":               {"<<: 1", "line 1: <<", false},
		"infinity is not JSON":                 {"a: .inf", "line 1: a number", false},
		"an alias cannot hold itself":          {"a: &a [*a]", "nesting", true},
		"long text cannot be multiplied":       {"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 20) + "]", "line 2: aliases", true},
		"nor can a long key":                   {"a: &a\n  ? " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 20) + "]", "line 3: aliases", true},
		"nesting past the parser's own limit":  {strings.Repeat("[", 20000), "nesting", true},
		"nesting in JSON":                      {strings.Repeat(`{"a":`, 20000), "nesting", true},
	} {
		if _, err := Parse([]byte(test.text)); err == nil || !strings.Contains(err.Error(), test.want) || IsOverLimit(err) != test.overLimit {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"a: &a [1, yes]\n---\n<<: {b: 1.0}", `{"a": [null]}{"b": 1e3}`, "%YAML 1.1\n---\r\n? a\n...\n", "\xff\xfea\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		documents, _ := Parse(data) // Most inputs are refused, which is fine.
		for _, document := range documents {
			if encoded := AppendJSON(nil, document); !json.Valid(encoded) {
				t.Errorf("%q became %s, which is not JSON", data, encoded)
			}
		}
	})
}

func TestNoBreakSpaceInValues(t *testing.T) {
	for text, refused := range map[string]bool{
		"crds:\n  enabled:\u00a0true\n":   true,
		"crds:\u00a0\n  enabled: true\n":  true,
		"note: \"Note:\u00a0quoted\"\n":   false,
		"note: |\n  Note:\u00a0a block\n": false,
	} {
		if _, err := Settings([]byte(text)); refused != (err != nil && strings.Contains(err.Error(), "no-break space")) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
