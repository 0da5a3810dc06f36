package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/crdsync/crdsync/test/fixture"
)

// measureGrowth syncs some work and ten times as much, each into a cluster of its own.
func measureGrowth(b *testing.B, unit string, size int, configure func(bn *bench, size int)) {
	var install, unchanged [2]series
	for turn := range turns {
		for i, n := range []int{size, 10 * size} {
			b.Run(fmt.Sprint(n, unit), func(b *testing.B) {
				bn := newBench(b)
				configure(bn, n)
				install[i][turn] = bn.crdsync(0, "sync")
				unchanged[i][turn] = median([]cost{bn.crdsync(0, "sync"), bn.crdsync(0, "sync"), bn.crdsync(0, "sync")})
				row("first install", install[i][turn])
				row("nothing changed", unchanged[i][turn])
			})
		}
	}
	row("growth of the first install", growth(install[0], install[1]))
	row("of the server's CPU in it", factors(install[1], install[0], func(c cost) time.Duration { return c.serverCPU }))
	row("growth when nothing changed", growth(unchanged[0], unchanged[1]))
}

func growth(from, to series) string {
	return fmt.Sprintf("time %s, CPU %s, memory %s (target: at most 10)",
		factors(to, from, wallTime),
		factors(to, from, cpuTime),
		factors(to, from, peakMemory))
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
