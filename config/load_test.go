package config

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/report"
)

const example = `namespace: platform
interval: 1m
limits: {download: 1Gi, files: 10}
admission: {mode: warn, exclude: ["*.cilium.io"]}
defaults: {migrate: true, exclude: [skipped.*]}
sources:
  - name: gateway-api
    git: {url: https://example.com/gateway-api, version: 1.10, path: config/crd}
    migrate: false
    pruneAfter: 0
  - name: metrics
    wave: 1
    interval: 1h
    oci: {url: oci://example.com/charts/metrics, version: 0.24.5}
    values: {crds: {enabled: yes, replicas: 2, tag: "1.10"}}
    valuesFiles: [values/metrics.yaml]
    adopt: true
    exclude: []
    allow: [Downgrade, {code: DataLoss, crd: "agents.*", version: 0.24.x}]
`

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	cfg, err := Parse([]byte(text), "/etc/crdsync/crdsync.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestParse(t *testing.T) {
	want := Default()
	want.Namespace, want.Interval, want.Limits.Download, want.Limits.Files = "platform", time.Minute, 1<<30, 10
	want.Admission = Admission{Mode: Warn, Exclude: []string{"*.cilium.io"}}
	gateway, metrics := want.NewSource(), want.NewSource()
	gateway.Name, gateway.Exclude, gateway.PruneAfter = "gateway-api", []string{"skipped.*"}, 0
	gateway.Git = &Git{URL: "https://example.com/gateway-api", Version: "1.10", Path: "config/crd"}
	metrics.Name, metrics.Wave, metrics.Interval, metrics.Migrate = "metrics", 1, time.Hour, true
	metrics.OCI = &OCI{URL: "oci://example.com/charts/metrics", Version: "0.24.5"}
	metrics.Values = Values{"crds": map[string]any{"enabled": true, "replicas": 2.0, "tag": "1.10"}}
	metrics.ValuesFiles, metrics.Adopt, metrics.Exclude = []string{"/etc/crdsync/values/metrics.yaml"}, Adopt{"*"}, []string{}
	metrics.Allow = []Allow{{Code: report.Downgrade}, {Code: report.DataLoss, CRD: "agents.*", Version: "0.24.x"}}
	want.Sources = []Source{gateway, metrics}

	if diff := gocmp.Diff(want, mustParse(t, example)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestParseHoweverItWasSaved(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(example)
	if err != nil {
		t.Fatal(err)
	}
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(example) }
	for name, text := range map[string]string{
		"CRLF":                     replace("\n", "\r\n"),
		"a byte-order mark":        "\ufeff" + example,
		"UTF-16":                   utf16,
		"comments and markers":     "# ours\n---\n" + replace("\n", " # why\n") + "---\n# end\n",
		"keys in another case":     replace("sources:", "Sources:", "valuesFiles", "valuesfiles", "url:", "URL:", "migrate: false", "Migrate: false"),
		"values in another case":   replace("Downgrade", "downgrade", "DataLoss", "DATALOSS", "adopt: true", "adopt: Yes", "1h", "1H", "agents.*", "Agents.*"),
		"quoted scalars":           replace("1.10,", `"1.10",`, "wave: 1", `wave: "1"`, "migrate: true", `migrate: "true"`),
		"a lone list item":         replace("[values/metrics.yaml]", "values/metrics.yaml"),
		"the flag's form of allow": replace(`{code: DataLoss, crd: "agents.*", version: 0.24.x}`, `"DataLoss:agents.*:0.24.x"`),
		"an anchor and a merge":    replace("defaults: {", "defaults: &all {", "    wave: 1\n", "    wave: 1\n    <<: *all\n"),
		"an empty key":             replace("    wave: 1\n", "    wave: 1\n    patches:\n"),
	} {
		t.Run(name, func(t *testing.T) {
			if diff := gocmp.Diff(mustParse(t, example), mustParse(t, text)); diff != "" {
				t.Errorf("(-clean +variant):\n%s", diff)
			}
		})
	}
	t.Run("a followed release in another case", func(t *testing.T) {
		if got := mustParse(t, "sources: [{name: a, follow: {helmRelease: Keda/KEDA-*}}]").Sources[0].Follow.HelmRelease; got != "keda/keda-*" {
			t.Errorf("it follows %q", got)
		}
	})
	t.Run("JSON with tabs", func(t *testing.T) {
		cfg := mustParse(t, "{\n\t\"$schema\": \"x\",\n\t\"sources\": [{\"name\": \"a\", \"git\": {\"url\": \"git@example.com:a.git\", \"version\": 1.10}}]\n}")
		if got := cfg.Sources[0].Git.Version; got != "1.10" {
			t.Errorf("the version is %q", got)
		}
	})
}

func TestParseRefuses(t *testing.T) {
	source := func(keys string) string { return "sources:\n  - name: a\n    local: {path: x}\n    " + keys }
	locator := func(keys string) string { return "sources:\n  - name: a\n    " + keys }
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 10; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	for name, tc := range map[string]struct{ text, want string }{
		"an unknown key":                {source("prunne: true"), `line 4: sources[0].prunne: unknown key "prunne"; did you mean "prune"?`},
		"an unknown nested key":         {locator("git: {url: https://a/b, vesrion: 1}"), `line 3: sources[0].git.vesrion: unknown key "vesrion"; did you mean "version"?`},
		"a key like no other":           {source("zzzzzzzz: 1"), "the nearest valid key is"},
		"a locator's key on the source": {source("version: 1"), "belongs under the locator"},
		"an unknown default":            {"defaults: {migrat: true}\nsources: []", `line 1: defaults.migrat`},
		"a repeated key":                {source("wave: 1\n    Wave: 2"), "line 5: sources[0].wave: the key is set twice"},
		"an unknown mode":               {"admission: {mode: audit}\nsources: []", `line 1: admission.mode: "audit" is not a mode; choose deny or warn`},
		"repeated sources":              {"sources: []\nsources: []", "set twice"},
		"an empty file":                 {"# nothing\n", "the file is empty"},
		"no sources":                    {"interval: 1m", `"sources" is missing`},
		"two documents":                 {"sources: []\n---\nsources: []", "line 3: a second YAML document"},
		"a wrong indentation":           {source("wave: 1\n   prune: true"), "line 5: it does not fit"},
		"tabs":                          {"sources:\n\t- name: a", "indent with spaces"},
		"a no-break space":              {source("values:\n      enabled:\u00a0true"), "line 5: replace the no-break space"},
		"an unquoted glob":              {source("adopt: [*.example.com]"), "put quotes around"},
		"an alias bomb":                 {bomb, "limit of 100000 keys and values"},
		"an alias that holds itself":    {"sources: &a [*a]", "levels"},
		"a name with capitals":          {"sources: [{name: Keda, local: {path: x}}]", "not a DNS label"},
		"one name twice":                {source("\n  - {name: a, local: {path: y}}"), `line 5: sources[1].name: another source is named "a"`},
		"no locator":                    {locator(""), "line 2: sources[0]: has no locator"},
		"two locators":                  {source("http: {url: https://a/b}"), "http and local"},
		"a locator as a default":        {"defaults: {local: {path: x}}\nsources: []", "cannot be a default"},
		"ref and version":               {locator("git: {url: https://a/b, ref: main, version: 1.x}"), "either ref or version"},
		"a tag in the URL":              {locator("oci: {url: 'oci://a/b:1.0'}"), "move that to version"},
		"a range for a download":        {locator("http: {url: 'https://a/{version}', version: 1.x}"), "is a range"},
		"a path out of the source":      {locator("git: {url: https://a/b, path: ../c}"), "leads out of the source"},
		"a release with no namespace":   {locator("follow: {helmRelease: keda}"), "NAMESPACE/NAME"},
		"a duration without a unit":     {"interval: 5\nsources: []", `line 1: interval: "5" is not a duration`},
		"a zero interval":               {source("interval: 0s"), "greater than zero"},
		"a size that is none":           {"limits: {download: lots}\nsources: []", "is not a size"},
		"a malformed glob":              {source("exclude: ['[a']"), "is not a glob"},
		"globs in one entry":            {source("exclude: a.*, b.*"), "its own entry"},
		"DataLoss for every CRD":        {source("allow: [DataLoss]"), "has to name its CRD"},
		"allowing what cannot be":       {source("allow: [NotAdopted]"), "cannot be allowed"},
		"allowing what informs":         {source("allow: [Retained]"), "never blocks"},
		"allowing a typo":               {source("allow: [Downgrad]"), `did you mean "Downgrade"?`},
		"a key for another locator":     {source("verify: {gitKeys: keys.asc}"), "only a git source"},
		"an inline password":            {source("auth: {password: hunter2}"), "never inline"},
		"a password in a URL":           {locator("git: {url: 'https://me:hunter2@a/b'}"), "never inline"},
		"a token in a URL":              {locator("helm: {url: 'https://hunter2@a/b', chart: c}"), "never inline"},
		"a password in a broken URL":    {locator("git: {url: 'me:hunter2@a/b'}"), "is not a URL"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Parse([]byte(tc.text), "crdsync.yaml")
			if message := fmt.Sprint(err); !strings.Contains(message, tc.want) || !strings.HasPrefix(message, "crdsync.yaml: ") || strings.Contains(message, "hunter2") {
				t.Errorf("want the file and %q, and no credential; got: %s", tc.want, message)
			}
		})
	}
}

func TestJSONSchema(t *testing.T) {
	generated, err := JSONSchema()
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{"docs/config.schema.json", "deploy/chart/config.schema.json"} {
		if published, _ := os.ReadFile("../" + file); !bytes.Equal(published, generated) {
			t.Fatalf(`%s is out of date; run "make schema"`, file)
		}
	}
	compiled, err := jsonschema.NewCompiler().Compile("../docs/config.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	for text, valid := range map[string]bool{
		example: true,
		"sources: [{name: a, local: {path: x}, prunne: true}]":        false,
		"sources: [{name: a}]":                                        false,
		"sources: [{name: a, local: {path: x}, allow: [NotAdopted]}]": false,
	} {
		var instance any
		if err := yaml.Unmarshal([]byte(text), &instance); err != nil {
			t.Fatal(err)
		}
		if err := compiled.Validate(instance); (err == nil) != valid {
			t.Errorf("want valid=%t, got %v, for:\n%s", valid, err, text)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(example)
	f.Add("sources: [{name: a, follow: {application: '*/*', selector: a=b}, <<: [{wave: 1}], patches: [{patch: x}]}]")
	f.Add("sources: [{name: a, http: {url: 'https://a/{version}', version: 1}, auth: {secret: a/b}}, {name: b, git: {url: 'a@b:c'}}]")
	f.Fuzz(func(t *testing.T, text string) {
		cfg, err := Parse([]byte(text), "crdsync.yaml")
		if err != nil {
			return
		}
		for _, src := range cfg.Sources {
			if len(src.locators()) != 1 || src.Name == "" || src.Interval <= 0 || src.Timeout <= 0 {
				t.Errorf("an invalid source was accepted: %+v", src)
			}
		}
	})
}
