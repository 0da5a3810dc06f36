package bench

import (
	"fmt"
	"time"
)

// release is crdsync for the released binary.
func (bn *bench) release(exit int, args ...string) cost {
	cmd := bn.command(args...)
	cmd.Path = bn.Released().Binary
	return bn.measure(cmd, exit)
}

func cpuTime(c cost) time.Duration { return c.cpu }

func peakMemory(c cost) int64 { return c.peak }

func besideRelease(ours, released series) string {
	return fmt.Sprintf("time %s, memory %s (target: at most 1.1)", factors(ours, released, wallTime), factors(ours, released, peakMemory))
}
