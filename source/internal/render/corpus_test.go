package render

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/test/corpus"
)

// corpusRequest unpacks an entry, as the caller of Run does.
func corpusRequest(tb testing.TB, entry corpus.Entry) Request {
	tb.Helper()
	root, file := tb.TempDir(), must(os.Open(entry.File))
	defer func() { check(tb, file.Close()) }()
	for archive := tar.NewReader(must(gzip.NewReader(file))); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(tb, err)
		if header.Typeflag == tar.TypeReg && filepath.IsLocal(header.Name) {
			name := filepath.Join(root, filepath.FromSlash(header.Name))
			check(tb, os.MkdirAll(filepath.Dir(name), 0o700))
			check(tb, os.WriteFile(name, must(io.ReadAll(archive)), 0o600))
		}
	}
	return Request{Root: root, Path: entry.Path, Values: entry.Values, ReleaseName: entry.ReleaseName, Namespace: entry.Namespace, OutDir: tb.TempDir()}
}

func TestCorpus(t *testing.T) {
	for _, entry := range corpus.All(t) {
		t.Run(entry.Name+" "+entry.Version, func(t *testing.T) {
			t.Parallel()
			req := corpusRequest(t, entry)
			result, err := Run(t.Context(), req)
			for _, crd := range entry.CRDs {
				if strings.HasSuffix(crd.APIVersion, "v1beta1") {
					if err == nil || !strings.Contains(err.Error(), crd.APIVersion) {
						t.Errorf("got %v, want an error that names %s", err, crd.APIVersion)
					}
					return
				}
			}
			check(t, err)
			got := map[string]corpus.CRD{}
			for _, c := range result.CRDs {
				got[c.Name] = summarize(typed(t, content(req, c)))
				if _, err := os.Stat(filepath.Join(req.Root, c.File)); err != nil && !strings.Contains(c.File, ".tgz/") {
					t.Errorf("%s is said to come from a file that is not there: %v", c.Name, err)
				}
			}
			if diff := cmp.Diff(entry.CRDs, got); diff != "" {
				t.Errorf("CRDs (-want +got):\n%s", diff)
			}
			if len(result.Duplicates) > 0 {
				t.Errorf("duplicates: %v", result.Duplicates)
			}
		})
	}
}

func summarize(crd *apiextensionsv1.CustomResourceDefinition) corpus.CRD {
	summary := corpus.CRD{APIVersion: crd.APIVersion}
	for _, version := range crd.Spec.Versions {
		summary.Versions = append(summary.Versions, version.Name)
		if version.Storage {
			summary.Storage = version.Name
		}
	}
	return summary
}

// The oracle is the way of kubectl and Helm: sigs.k8s.io/yaml, then the API's types.
func TestCorpusSpecsAreWhatKubectlWouldSend(t *testing.T) {
	for _, entry := range []corpus.Entry{corpus.Get(t, "traefik", "41.0.0"), corpus.Get(t, "kube-prometheus-stack", "88.5.3")} {
		req := corpusRequest(t, entry)
		for _, c := range must(Run(t.Context(), req)).CRDs {
			var want apiextensionsv1.CustomResourceDefinition
			text := must(os.ReadFile(filepath.Join(req.Root, c.File)))
			check(t, json.Unmarshal(must(yaml.YAMLToJSON(text)), &want))
			if got := typed(t, content(req, c)); !reflect.DeepEqual(want.Spec, got.Spec) {
				t.Errorf("%s (-want +got):\n%s", c.Name, cmp.Diff(want.Spec, got.Spec))
			}
		}
	}
}
