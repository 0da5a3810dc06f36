package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/internal/crdspec"
)

const repeats = 3

// withFieldAdded returns the manifest with a new field in its CRD of median size.
func withFieldAdded(bn *bench, manifest string, number int) string {
	documents := strings.Split(manifest, "\n---\n")
	bySize := slices.SortedFunc(slices.Values(documents), func(a, b string) int { return len(a) - len(b) })
	at := slices.Index(documents, bySize[len(bySize)/2])
	var crd crdspec.CRD
	bn.Must(yaml.Unmarshal([]byte(documents[at]), &crd))
	crdspec.Schema(&crd, crdspec.Storage(&crd)).Properties[fmt.Sprint("added", number)] = apiextensionsv1.JSONSchemaProps{Type: "string"}
	changed, err := yaml.Marshal(map[string]any{"apiVersion": crd.APIVersion, "kind": crd.Kind, "metadata": crd.ObjectMeta, "spec": crd.Spec})
	bn.Must(err)
	documents[at] = string(changed)
	return strings.Join(documents, "\n---\n")
}

type platformCosts struct {
	install, unchanged, oneChanged cost
}

// measurePlatform gives a tool a cluster of its own, which is gone before the next tool starts.
func measurePlatform(b *testing.B, name string, apply func(bn *bench, file string) cost) (costs platformCosts) {
	b.Run(name, func(b *testing.B) {
		bn := newBench(b)
		manifest := platformSet(bn)
		file := bn.WriteFile("platform.yaml", manifest)
		costs.install = apply(bn, file)
		var unchanged, oneChanged []cost
		for range repeats {
			unchanged = append(unchanged, apply(bn, file))
		}
		for i := range repeats {
			manifest = withFieldAdded(bn, manifest, i)
			oneChanged = append(oneChanged, apply(bn, bn.WriteFile("platform.yaml", manifest)))
		}
		costs.unchanged, costs.oneChanged = median(unchanged), median(oneChanged)
		row("first install", costs.install)
		row("nothing changed", costs.unchanged)
		row("one CRD changed", costs.oneChanged)
	})
	return costs
}

func BenchmarkPlatform(b *testing.B) {
	program := filepath.Join(b.TempDir(), "baseline")
	if output, err := exec.Command("go", "build", "-o", program, "./baseline").CombinedOutput(); err != nil {
		b.Fatalf("building the baseline: %v\n%s", err, output)
	}
	ours := measurePlatform(b, "crdsync", func(bn *bench, file string) cost { return bn.crdsync(0, "sync", file) })
	theirs := measurePlatform(b, "baseline", func(bn *bench, file string) cost {
		cmd := exec.Command(program, file)
		cmd.Env = []string{"KUBECONFIG=" + bn.Kubeconfig}
		return bn.measure(cmd, 0)
	})
	if ours.install.wall == 0 || theirs.install.wall == 0 {
		return // One side was not selected.
	}
	row("first install, of its time", fmt.Sprintf("%.2f (target: at most 0.85)", ratio(ours.install.wall, theirs.install.wall)))
	row("nothing changed, times as fast", fmt.Sprintf("%.1f (target: at least 15)", ratio(theirs.unchanged.wall, ours.unchanged.wall)))
	row("one CRD changed, times as fast", fmt.Sprintf("%.1f (target: at least 5)", ratio(theirs.oneChanged.wall, ours.oneChanged.wall)))
}
