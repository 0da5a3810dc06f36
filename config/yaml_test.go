package config

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"helm.sh/helm/v3/pkg/chartutil"
)

const oneSource = "sources:\n- name: a\n  local: {path: x}\n"

func inline(values string) string {
	return oneSource + "  values:\n    " + strings.ReplaceAll(values, "\n", "\n    ")
}

func TestInlineValuesMeanWhatAValuesFileMeansToHelm(t *testing.T) {
	for name, values := range map[string]string{
		"a key below a merge wins":              "base: &base {a: 1}\nuse: {<<: *base, a: 2}",
		"a merge below a key wins":              "base: &base {a: 1}\nuse: {a: 2, <<: *base}",
		"the first of a merged list wins":       "use: {<<: [{a: 1}, {a: 2, b: 2}]}",
		"two merges both count":                 "use:\n  <<: {a: 1}\n  <<: {b: 2}",
		"keys in another case are other keys":   "base: &base {note: 1}\nuse: {<<: *base, NOTE: 2}",
		"a quoted << is an ordinary key":        "use: {'<<': {a: 1}}",
		"an empty value is null in every style": "a:\nb: {c: , d}",
		"text keeps its lines":                  "a: >\n  one\n    two\n\n  three\nb: |+\n\n   four\n\nc: five\n\n  six # seven",
		"scalars are those of YAML 1.1":         "a: [yes, 'no', 1.10, 0x10, 2020-01-02, 1:30, ~]\non: 2020-01-02T03:04:05Z",
	} {
		t.Run(name, func(t *testing.T) {
			want, err := chartutil.ReadValues([]byte(values))
			if err != nil {
				t.Fatal(err)
			}
			if diff := gocmp.Diff(Values(want), mustParse(t, inline(values)).Sources[0].Values); diff != "" {
				t.Errorf("(-Helm +inline):\n%s", diff)
			}
		})
	}
}

func TestOwnKeysComeBeforeMergedOnesAndThoseBeforeDefaults(t *testing.T) {
	cfg := mustParse(t, `defaults: {wave: 1, pruneLimit: 1, migrateRate: 1}
sources:
- &first {name: a, local: {path: x}, wave: 2, pruneLimit: 2, values: {shared: &shared {b: 1}}}
- {name: b, Wave: 3, values: {<<: *shared}, <<: [*first, *first]}`)
	got := cfg.Sources[1]
	if got.Name != "b" || got.Wave != 3 || got.PruneLimit != 2 || got.MigrateRate != 1 || !gocmp.Equal(got.Values, Values{"b": 1.0}) {
		t.Errorf("got %+v", got)
	}
}

func TestAnyValidJSONIsRead(t *testing.T) {
	for name, tc := range map[string]struct{ json, want string }{
		"an escaped slash":            {`"a": "b\/c"`, "b/c"},
		"an escaped emoji":            {`"a": "\ud83d\ude00"`, "😀"},
		"a backslash before a slash":  {`"a": "b\\/c"`, `b\/c`},
		"characters that YAML breaks": {"\"a\": \"b \u2028 \u0085\x7f\"", "b \u2028 \u0085\x7f"},
		"a colon on the next line":    {"\"a\"\n:\"b\"", "b"},
	} {
		t.Run(name, func(t *testing.T) {
			src := mustParse(t, "\ufeff"+`{"sources": [{"name": "a", "http": {"url": "https:\/\/example.com"}, "values": {`+tc.json+`}}]}`).Sources[0]
			if src.HTTP.URL != "https://example.com" || src.Values["a"] != tc.want {
				t.Errorf("got %q and %q, want %q", src.HTTP.URL, src.Values, tc.want)
			}
		})
	}
}

func TestErrorsGiveTheLineAndNoSecret(t *testing.T) {
	faultyLine := regexp.MustCompile(`line 5: |line 4: .*at this line or below`)
	for name, text := range map[string]string{
		"an alias without an anchor":    inline("password: *hunter2"),
		"an anchor that holds itself":   inline("password: &hunter2 [*hunter2]"),
		"a value that misfits its tag":  inline("password: !!int hunter2"),
		"an unknown tag handle":         inline("password: !hunter2!x y"),
		"a key that is a mapping":       inline("password: {{hunter2}}"),
		"a key that is null":            inline("~: hunter2"),
		"a merge of text":               inline("<<: hunter2"),
		"a colon without a space":       oneSource + "  auth:\n    {password:hunter2}",
		"an alias in place of a Secret": oneSource + "  auth:\n    secret: *hunter2",
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Parse([]byte(text), "crdsync.yaml")
			if message := fmt.Sprint(err); !faultyLine.MatchString(message) || strings.Contains(message, "hunter2") {
				t.Errorf("want the line and no secret; got: %s", message)
			}
		})
	}
}

func manySources(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "- {name: s%d, local: {path: x}}\n", i)
	}
	return "sources:\n" + text.String()
}

func TestCostlyConfigsAreRefused(t *testing.T) {
	long, many := strings.Repeat("x", 1<<20), "["+strings.Repeat("1,", 1000)+"]"
	for name, tc := range map[string]struct{ text, want string }{
		"long text with many aliases":      {inline("a: &a " + long + "\nb: [" + strings.Repeat("*a,", 300) + "]"), "16 MiB"},
		"long text in the defaults":        {"defaults: {values: {a: " + long + "}}\n" + manySources(300), "16 MiB"},
		"many values with many aliases":    {inline("a: &a " + many + "\nb: [" + strings.Repeat("*a,", 300) + "]"), "100000"},
		"many values in the defaults":      {"defaults: {exclude: " + many + "}\n" + manySources(300), "100000"},
		"too many values to begin parsing": {inline("a: [" + strings.Repeat("1,", 600_000) + "]"), "100000"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := Parse([]byte(tc.text), "crdsync.yaml"); !strings.Contains(fmt.Sprint(err), tc.want) {
				t.Errorf("want the limit of %s; got: %v", tc.want, err)
			}
		})
	}
}

func BenchmarkParse(b *testing.B) {
	for name, text := range map[string]string{
		"1000 sources":          "defaults: {values: {crds: {enabled: true}}}\n" + manySources(1000),
		"the most values":       inline("a: [" + strings.Repeat("1,", 99_000) + "]"),
		"the most aliased text": inline("a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 15) + "]"),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Parse([]byte(text), "crdsync.yaml"); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
