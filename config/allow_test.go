package config

import (
	"fmt"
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
