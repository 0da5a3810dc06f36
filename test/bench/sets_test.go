package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/crdsync/crdsync/test/corpus"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/server"
)

var platformCharts = [][2]string{
	{"kube-prometheus-stack", "88.5.3"}, {"cert-manager", "v1.21.1"}, {"argo-cd", "10.1.0"}, {"external-secrets", "2.9.0"},
	{"kyverno", "3.9.0"}, {"keda", "2.20.2"}, {"traefik", "41.0.0"}, {"gateway-api-standard", "v1.6.1"},
}

// earlierPlatformCharts are the corpus's last versions before those, but for Traefik's, which has a copy of the Gateway API.
var earlierPlatformCharts = [][2]string{
	{"kube-prometheus-stack", "77.0.0"}, {"cert-manager", "v1.18.2"}, {"argo-cd", "8.1.0"}, {"external-secrets", "0.17.0"},
	{"kyverno", "3.5.0"}, {"keda", "2.2.1"}, {"traefik", "28.0.0"}, {"gateway-api-standard", "v1.2.0"},
}

// platformSet returns the CRDs of an ordinary platform as one manifest: 107 of them, 17 MB.
func platformSet(bn *bench) string {
	if !corpus.Available() {
		return fixture.YAML(generated(107, 10, 90_000)...)
	}
	return renderAll(bn, platformCharts)
}

func renderAll(bn *bench, charts [][2]string) string {
	var manifest strings.Builder
	for _, chart := range charts {
		manifest.WriteString(bn.RenderEntry(corpus.Get(bn, chart[0], chart[1])))
	}
	return manifest.String()
}

// largeSet returns a folder of one cloud provider's CRDs: 809 of them, 58 MB.
func largeSet(bn *bench) string {
	if !corpus.Available() {
		return writeFolder(bn, "large", generated(809, 80, 40_000))
	}
	entry := corpus.Get(bn, "provider-upjet-gcp", "v2.6.0")
	archive, err := os.ReadFile(entry.File)
	bn.Must(err)
	return filepath.Join(server.WriteFiles(bn, bn.TempDir(), server.Untar(bn, archive)), entry.Path)
}

func generated(count, groups, jsonBytes int) []fixture.CRD {
	fields := append(fixture.Padding(jsonBytes), "size")
	crds := make([]fixture.CRD, count)
	for i := range crds {
		crds[i] = fixture.CRD{Kind: fmt.Sprint("Kind", i), Group: fmt.Sprintf("group%d.example.com", i%groups)}.WithFields(fields...)
	}
	return crds
}

func writeFolder(bn *bench, name string, crds []fixture.CRD) string {
	for _, crd := range crds {
		bn.WriteFile(filepath.Join(name, crd.Name()+".yaml"), fixture.YAML(crd))
	}
	return filepath.Join(bn.Dir, name)
}
