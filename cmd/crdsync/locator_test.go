package main

import (
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/crdsync/crdsync/config"
)

func TestLocator(t *testing.T) {
	digest := "sha256:" + strings.Repeat("0", 64)
	for location, tc := range map[string]struct {
		flags locatorFlags
		want  config.Source
	}{
		"oci://example.com:5000/charts/keda:2.2.0": {want: config.Source{Name: "keda", OCI: &config.OCI{URL: "oci://example.com:5000/charts/keda", Version: "2.2.0"}}},
		"oci://example.com/keda@" + digest:         {want: config.Source{Name: "keda", OCI: &config.OCI{URL: "oci://example.com/keda", Digest: digest}}},
		"keda": {locatorFlags{repo: "https://example.com", version: "2.x"},
			config.Source{Name: "keda", Helm: &config.Helm{URL: "https://example.com", Chart: "keda", Version: "2.x"}}},
		"https://example.com/Gateway_API.git/": {want: config.Source{Name: "gateway-api", Git: &config.Git{URL: "https://example.com/Gateway_API.git/"}}},
		"git@example.com:crds":                 {want: config.Source{Name: "crds", Git: &config.Git{URL: "git@example.com:crds"}}},
		"https://example.com/repo":             {locatorFlags{ref: "main"}, config.Source{Name: "repo", Git: &config.Git{URL: "https://example.com/repo", Ref: "main"}}},
		"https://example.com/crds-{version}.tar.gz?key=1": {locatorFlags{version: "1.0"},
			config.Source{Name: "crds", HTTP: &config.HTTP{URL: "https://example.com/crds-{version}.tar.gz?key=1", Version: "1.0"}}},
		"./widgets/v1.2.0.tar.gz": {want: config.Source{Name: "widgets", Local: &config.Local{Path: "./widgets/v1.2.0.tar.gz"}}},
		"./deploy/My CRDs.YAML":   {want: config.Source{Name: "my-crds", Local: &config.Local{Path: "./deploy/My CRDs.YAML"}}},
	} {
		var got config.Source
		if err := tc.flags.apply(&got, location); err != nil {
			t.Errorf("%s: %v", location, err)
		} else if diff := gocmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", location, diff)
		}
	}
}

func FuzzLocator(f *testing.F) {
	for _, location := range []string{"oci://a/b:1@sha256:0", "oci://", "a@b:c.git", "https://me:secret@a/{version}.zip", "ssh://a/b", "."} {
		f.Add(location, "", "1.0", "")
	}
	f.Add("chart", "https://a", "", "main")
	f.Fuzz(func(t *testing.T, location, repo, version, ref string) {
		if repo == "" && ref == "" && !strings.Contains(location, "://") {
			location = "absent/" + strings.ReplaceAll(location, "..", "") // A local path would be opened.
		}
		cfg := config.Default()
		src := cfg.NewSource()
		if (locatorFlags{repo: repo, version: version, ref: ref}).apply(&src, location) != nil {
			return
		}
		if err := cfg.Add(src); err != nil && (strings.HasPrefix(err.Error(), "name:") || strings.HasPrefix(err.Error(), "has no locator")) {
			t.Errorf("%q: %v", location, err)
		}
	})
}
