package bench

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// withFieldAdded returns the manifest with a new field in its CRD of median size.
func withFieldAdded(bn *bench, manifest string) string {
	documents := strings.Split(manifest, "\n---\n")
	bySize := slices.SortedFunc(slices.Values(documents), func(a, b string) int { return len(a) - len(b) })
	at := slices.Index(documents, bySize[len(bySize)/2])
	var crd crdspec.CRD
	bn.Must(yaml.Unmarshal([]byte(documents[at]), &crd))
	crdspec.Schema(&crd, crdspec.Storage(&crd)).Properties["added"] = apiextensionsv1.JSONSchemaProps{Type: "string"}
	changed, err := yaml.Marshal(map[string]any{"apiVersion": crd.APIVersion, "kind": crd.Kind, "metadata": crd.ObjectMeta, "spec": crd.Spec})
	bn.Must(err)
	documents[at] = string(changed)
	return strings.Join(documents, "\n---\n")
}

// contender is a tool, and what the platform set has cost it.
type contender struct {
	name                           string
	apply                          func(bn *bench, file string) cost
	install, unchanged, oneChanged series
}

// measure gives the tool a cluster of its own, which is gone before the next one starts.
func (c *contender) measure(b *testing.B, turn int) {
	b.Run(c.name, func(b *testing.B) {
		bn := newBench(b)
		manifest := platformSet(bn)
		file := bn.WriteFile("platform.yaml", manifest)
		c.install[turn] = c.apply(bn, file)
		c.unchanged[turn] = c.apply(bn, file)
		c.oneChanged[turn] = c.apply(bn, bn.WriteFile("platform.yaml", withFieldAdded(bn, manifest)))
		row("first install", c.install[turn])
	})
}

// buildBaseline returns what measures Flux's apply of a file.
func buildBaseline(b *testing.B) func(bn *bench, file string) cost {
	program := filepath.Join(b.TempDir(), "baseline")
	if output, err := exec.Command("go", "build", "-o", program, "./baseline").CombinedOutput(); err != nil {
		b.Fatalf("building the baseline: %v\n%s", err, output)
	}
	return func(bn *bench, file string) cost {
		cmd := exec.Command(program, file)
		cmd.Env = []string{"KUBECONFIG=" + bn.Kubeconfig}
		return bn.measure(cmd, 0)
	}
}

func BenchmarkPlatform(b *testing.B) {
	ours := &contender{name: "crdsync", apply: func(bn *bench, file string) cost { return bn.crdsync(0, "sync", file) }}
	before := &contender{name: "release", apply: func(bn *bench, file string) cost { return bn.release(0, "sync", file) }}
	theirs := &contender{name: "baseline", apply: buildBaseline(b)}
	for turn := range turns {
		ours.measure(b, turn)
		before.measure(b, turn)
		theirs.measure(b, turn)
	}
	for _, c := range []*contender{ours, before, theirs} {
		row(c.name+", first install", c.install.median())
		row(c.name+", nothing changed", c.unchanged.median())
		row(c.name+", one CRD changed", c.oneChanged.median())
	}
	row("first install, of its time", factors(ours.install, theirs.install, wallTime)+" (target: at most 0.85)")
	row("nothing changed, times as fast", factors(theirs.unchanged, ours.unchanged, wallTime)+" (target: at least 15)")
	row("one CRD changed, times as fast", factors(theirs.oneChanged, ours.oneChanged, wallTime)+" (target: at least 5)")
	row("first install, of the release's", besideRelease(ours.install, before.install))
	row("nothing changed, of the release's", besideRelease(ours.unchanged, before.unchanged))
	row("one CRD changed, of the release's", besideRelease(ours.oneChanged, before.oneChanged))
}
