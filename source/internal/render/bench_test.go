package render

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/internal/yamldoc"
	"github.com/crdsync/crdsync/test/corpus"
)

// platformRequest is for the CRDs of an ordinary platform, as one YAML file.
func platformRequest(tb testing.TB) Request {
	var all bytes.Buffer
	for _, release := range [][2]string{
		{"kube-prometheus-stack", "88.5.3"}, {"cert-manager", "v1.21.1"}, {"argo-cd", "10.1.0"}, {"external-secrets", "2.9.0"},
		{"kyverno", "3.9.0"}, {"keda", "2.20.2"}, {"traefik", "41.0.0"}, {"gateway-api-standard", "v1.6.1"},
	} {
		req := corpusRequest(tb, corpus.Get(tb, release[0], release[1]))
		for _, c := range must(Run(tb.Context(), req)).CRDs {
			all.WriteString("---\n")
			all.Write(must(yaml.JSONToYAML(content(req, c))))
		}
	}
	return Request{Root: files{"crds.yaml": all.String()}.write(tb), Path: "crds.yaml", OutDir: tb.TempDir()}
}

func benchmarkRun(req Request) func(*testing.B) {
	return func(b *testing.B) {
		for b.Loop() {
			req.OutDir = b.TempDir()
			b.ReportMetric(float64(len(must(Run(b.Context(), req)).CRDs)), "CRDs")
		}
	}
}

func BenchmarkPlatform(b *testing.B) {
	req := platformRequest(b)
	text := must(os.ReadFile(filepath.Join(req.Root, req.Path)))
	b.Run("child", benchmarkRun(req))
	b.Run("in-process-for-profiles", func(b *testing.B) {
		b.SetBytes(int64(len(text)))
		for b.Loop() {
			must(renderHere(withDefaults(req), nil))
		}
	})
	// The baseline only turns the YAML into JSON, as kubectl does.
	b.Run("baseline", func(b *testing.B) {
		for b.Loop() {
			for part := range yamldoc.Split(text) {
				must(yaml.YAMLToJSON(part.Text))
			}
		}
	})
}

func BenchmarkLarge(b *testing.B) {
	benchmarkRun(corpusRequest(b, corpus.Get(b, "provider-upjet-gcp", "v2.6.0")))(b)
}

func BenchmarkOneSmallCRD(b *testing.B) {
	benchmarkRun(scenario{files: files{"a.yaml": widget}}.request(b))(b)
}
