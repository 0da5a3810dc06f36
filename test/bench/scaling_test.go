package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crdsync/crdsync/test/fixture"
)

// A shared machine's speed drifts by more than the factors in question, so the sizes take turns.
const growthPairs = 5

// measureGrowth syncs some work and ten times as much, each into a cluster of its own.
func measureGrowth(b *testing.B, unit string, size int, configure func(bn *bench, size int)) {
	var install, unchanged [growthPairs][2]cost
	for pair := range growthPairs {
		for i, n := range []int{size, 10 * size} {
			b.Run(fmt.Sprint(n, unit), func(b *testing.B) {
				bn := newBench(b)
				configure(bn, n)
				install[pair][i] = bn.crdsync(0, "sync")
				unchanged[pair][i] = median([]cost{bn.crdsync(0, "sync"), bn.crdsync(0, "sync"), bn.crdsync(0, "sync")})
				row("first install", install[pair][i])
				row("nothing changed", unchanged[pair][i])
			})
		}
	}
	row("growth of the first install", growth(install))
	row("of the server's CPU in it", factors(install, func(c cost) time.Duration { return c.serverCPU }))
	row("growth when nothing changed", growth(unchanged))
}

func growth(pairs [growthPairs][2]cost) string {
	return fmt.Sprintf("time %s, CPU %s, memory %s (target: at most 10)",
		factors(pairs, func(c cost) time.Duration { return c.wall }),
		factors(pairs, func(c cost) time.Duration { return c.cpu }),
		factors(pairs, func(c cost) int64 { return c.peak }))
}

// factors gives the median and the range of the pairs' ratios.
func factors[T time.Duration | int64](pairs [growthPairs][2]cost, figure func(cost) T) string {
	var ratios []float64
	for _, pair := range pairs {
		ratios = append(ratios, ratio(figure(pair[1]), figure(pair[0])))
	}
	slices.Sort(ratios)
	return fmt.Sprintf("%.1f (%.1f to %.1f)", ratios[growthPairs/2], ratios[0], ratios[growthPairs-1])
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
