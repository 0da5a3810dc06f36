package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/report"
)

func TestAllows(t *testing.T) {
	for text, want := range map[string]bool{
		"VersionInUse":                 true,
		"versioninuse:widgets.*":       true,
		"VersionInUse:*:>=1.2 <2":      true,
		"VersionInUse::1.2.x":          true,
		"Downgrade":                    false,
		"VersionInUse:gadgets.*":       false,
		"VersionInUse:widgets.*:1.3.x": false,
	} {
		allow, err := ParseAllow(text)
		if err != nil {
			t.Fatal(err)
		}
		src := Source{Allow: []Allow{allow}}
		if got := src.Allows(report.VersionInUse, "widgets.example.com", "v1.2.3_up1"); got != want {
			t.Errorf("%s: got %t", text, got)
		}
		if allow.Version != "" && src.Allows(report.VersionInUse, "widgets.example.com", "") {
			t.Errorf("%s covers a source without a version", text)
		}
	}
}

func FuzzParseAllow(f *testing.F) {
	for _, seed := range []string{"Downgrade", "DataLoss:widgets.*", "dataloss: a :>=1.2", "DataLoss", "Rejected:[", "::"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		allow, err := ParseAllow(text)
		if err != nil {
			return
		}
		if !allow.Code.Allowable() || allow.Code == report.DataLoss && allow.CRD == "" {
			t.Errorf("%q allows too much: %+v", text, allow)
		}
		if again, err := ParseAllow(fmt.Sprintf("%s:%s:%s", allow.Code, allow.CRD, allow.Version)); err != nil || again != allow {
			t.Errorf("%+v came back as %+v, %v", allow, again, err)
		}
	})
}

func TestAllowPaths(t *testing.T) {
	for _, tc := range []struct {
		globs, paths string
		accepts      bool
	}{
		{"spec.colour", "spec.colour", true},
		{".spec.colour", "spec.colour", true},
		{"spec.colour", "spec.colour spec.shape", false},
		{"spec.colour, spec.shape", "spec.colour spec.shape", true},
		{"spec.colour", "spec.colourSpace", false},
		{"spec.colour", "spec.Colour", false},
		{"spec.ports[*].name", "spec.ports[*].name", true},
		{"spec.ports[*].name", "spec.ports[*].tls[*].name", false},
		{"spec.*", "spec.ports[*].name", true},
		{"spec.?", "spec.*", false},
		{"spec.*", "status.phase", false},
	} {
		allow, err := ParseAllow("DataLoss:*::" + tc.globs)
		finding := report.Finding{Code: report.DataLoss, CRD: "widgets.example.com", Paths: strings.Fields(tc.paths)}
		if accepts := len(Source{Allow: []Allow{allow}}.Accepting(finding, "1.0.0")) > 0; err != nil || accepts != tc.accepts {
			t.Errorf("%s on %s: got %t, %v", tc.globs, tc.paths, accepts, err)
		}
	}
	for _, text := range []string{"DataLoss:*::", "DataLoss:*::a,,b", "DataLoss:*::spec.ports[0]", "Downgrade:::spec.colour", "DataLoss:*:spec.colour", "NotBackedUp", "Downgrade:1.0.0"} {
		if _, err := ParseAllow(text); err == nil {
			t.Errorf("%s was taken", text)
		}
	}
}

func TestBothFormsOfASuggestionAcceptItsFinding(t *testing.T) {
	for _, version := range []string{"1.10", "v1.2.3-rc.1", "1.2.3+up4", "1.2.3_up4", "main", ""} {
		for _, path := range []string{"spec.colour", "spec.ports[*].name", "spec.a,b: 'c' #\n$(d)", "spec.größe", "true", ".", "spec.*"} {
			finding := report.Finding{Code: report.InvalidObjects, CRD: "widgets.example.com", Paths: []string{path}}
			suggestion := AllowFor(finding, version)
			file := filepath.Join(t.TempDir(), "crdsync.yaml")
			errFile := os.WriteFile(file, fmt.Appendf(nil, "sources: [{name: a, local: {path: .}, allow: [%s]}]", suggestion.YAML()), 0o600)
			cfg, errLoad := Load(file)
			byFlag, errFlag := ParseAllow(strings.Trim(strings.TrimPrefix(suggestion.Flag(), "--allow "), "'"))
			if err := cmp.Or(errFile, errLoad, errFlag); err != nil {
				t.Fatalf("%s: %v", suggestion.Advice(), err)
			}
			if src := cfg.Sources[0]; src.Allow[0] != byFlag || len(src.Accepting(finding, version)) == 0 || len(byFlag.Excess(suggestion)) > 0 {
				t.Errorf("%s is read as %+v and %+v", suggestion.Advice(), src.Allow[0], byFlag)
			}
		}
	}
}
