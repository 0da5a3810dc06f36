package helmrepo

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const block = `apiVersion: v1
entries:
  first:
  - description: |
      shop:
      - version: 9.0.0
    version: 1.0.0
# a comment
  shop:
  - urls:
    - a/shop.tgz

    version: 1.10
  - {version: 2.0.0, urls: [gone.tgz], removed: true}
  shop-extras:
  - {version: 3.0.0, urls: [extras.tgz]}
generated: today
`

func TestReadIndex(t *testing.T) {
	for name, index := range map[string]string{
		"as Helm writes it":             block,
		"with CRLF and a mark":          "\ufeff---\r\n" + strings.ReplaceAll(block, "\n", "\r\n"),
		"with indented lists":           "entries:\n    \"shop\":\n        - version: '1.10'\n          urls: [a/shop.tgz]\n    other: []\n",
		"as JSON":                       `{"apiVersion": "v1", "entries": {"a": [], "shop": [null, {"version": "1.10", "urls": ["a\/shop.tgz"]}]}}`,
		"in flow style":                 "{entries: {shop: [{version: 1.10, urls: [a/shop.tgz]}]}}",
		"with anchors across charts":    "entries:\n  a:\n  - urls: &u [a/shop.tgz]\n  shop:\n  - urls: *u\n    version: 1.10\n",
		"beside a chart that is broken": "entries:\n  a:\n  - description: \"\x01\n  shop:\n  - {version: 1.10, urls: [a/shop.tgz]}\n",
		"too large to parse whole":      strings.Replace(block, "  shop:\n  - urls", manyCharts(4000)+"  shop:\n  - urls", 1),
	} {
		t.Run(name, func(t *testing.T) {
			got, err := readIndex(strings.NewReader(index), "shop")
			if diff := cmp.Diff([]entry{{Version: "1.10", URLs: []string{"a/shop.tgz"}}}, got); err != nil || diff != "" {
				t.Errorf("error %v; entries (-want +got):\n%s", err, diff)
			}
			if _, err := readIndex(strings.NewReader(index), "shpo"); err == nil || !strings.Contains(err.Error(), `did you mean "shop"?`) {
				t.Errorf("for a mistyped chart: %v", err)
			}
		})
	}
	for _, page := range []string{"", "<html>Sign in</html>", `{"message": "sign in"}`} {
		if _, err := readIndex(strings.NewReader(page), "shop"); err == nil || !strings.Contains(err.Error(), "not the index") {
			t.Errorf("for %q: %v", page, err)
		}
	}
}

func TestReadIndexRefusesWhatWouldFillMemory(t *testing.T) {
	for _, index := range []string{
		"entries:\n  shop: [" + strings.Repeat("a,", 1<<20) + "]",
		"entries:\n  shop:\n" + strings.Repeat("  -\n", 1<<20),
		"entries:\n  shop:\n  - " + strings.Repeat("a", int(maxParsed)),
		"entries:\n  shop: [&a {version: " + strings.Repeat("1", 1<<20) + "}" + strings.Repeat(", *a", 300) + "]",
	} {
		if _, err := readIndex(strings.NewReader(index), "shop"); !errors.Is(err, errTooLarge) {
			t.Errorf("for %.30q: %v", index, err)
		}
	}
}

func manyCharts(count int) string {
	var text strings.Builder
	versions := strings.Repeat("  - version: 1.0.0\n    description: "+strings.Repeat("x", 200)+"\n", 20)
	for i := range count {
		fmt.Fprintf(&text, "  chart-%d:\n%s", i, versions)
	}
	return text.String()
}

func TestChartURL(t *testing.T) {
	repo := &url.URL{Scheme: "https", Host: "example.com", Path: "/stable", RawQuery: "key=1"}
	for ref, want := range map[string]string{
		"a.tgz":                     "https://example.com/stable/a.tgz?key=1",
		"../a.tgz?own=2":            "https://example.com/a.tgz?own=2",
		"https://example.org/a.tgz": "https://example.org/a.tgz",
		"//example.org/a.tgz":       "https://example.org/a.tgz",
	} {
		if got, err := chartURL(repo, ref); err != nil || got.String() != want {
			t.Errorf("chartURL(%q) = %v, %v; want %s", ref, got, err, want)
		}
	}
}

func BenchmarkReadIndex(b *testing.B) {
	index := strings.TrimSuffix(block, "generated: today\n") + manyCharts(20_000)
	b.SetBytes(int64(len(index)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := readIndex(strings.NewReader(index), "shop"); err != nil {
			b.Fatal(err)
		}
	}
}
