package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/test/fixture"
)

// measureGrowth syncs some work and ten times as much, each into a cluster of its own.
func measureGrowth(b *testing.B, unit string, size int, configure func(bn *bench, size int)) {
	var install, unchanged [2]cost
	for i, n := range []int{size, 10 * size} {
		b.Run(fmt.Sprint(n, unit), func(b *testing.B) {
			bn := newBench(b)
			configure(bn, n)
			install[i] = bn.crdsync(0, "sync")
			unchanged[i] = median([]cost{bn.crdsync(0, "sync"), bn.crdsync(0, "sync"), bn.crdsync(0, "sync")})
			row("first install", install[i])
			row("the server's CPU in that install", fmt.Sprintf("%7.2f s", install[i].serverCPU.Seconds()))
			row("nothing changed", unchanged[i])
		})
	}
	growth := func(c [2]cost) string {
		return fmt.Sprintf("time %.1f, CPU %.1f, memory %.1f (target: at most 10)", ratio(c[1].wall, c[0].wall), ratio(c[1].cpu, c[0].cpu), ratio(c[1].peak, c[0].peak))
	}
	row("growth of the first install", growth(install))
	row("growth when nothing changed", growth(unchanged))
}

const smallCRD = 10_000

func BenchmarkGrowthInCRDs(b *testing.B) {
	measureGrowth(b, "CRDs", 100, func(bn *bench, crds int) {
		bn.WriteConfig("sources: [{name: crds, local: {path: %s}}]", writeFolder(bn, "crds", generated(crds, crds/10, smallCRD)))
	})
}

func BenchmarkGrowthInSources(b *testing.B) {
	measureGrowth(b, "sources", 20, func(bn *bench, sources int) {
		var list []string
		for _, crd := range generated(sources, sources, smallCRD) {
			name := strings.ToLower(crd.Kind)
			list = append(list, fmt.Sprintf("{name: %s, local: {path: %s}}", name, bn.WriteFile(name+".yaml", fixture.YAML(crd))))
		}
		bn.WriteConfig("sources: [%s]", strings.Join(list, ", "))
	})
}
