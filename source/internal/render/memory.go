package render

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/crdsync/crdsync/config"
)

// Memory has two watchers. The child sees an allocation before its pages are
// touched, on every system, but stands still while the collector waits for a
// long copy. The parent never does, but sees only resident pages, on Linux.
// An rlimit would not do: it counts address space that is never used.
const memoryPollInterval = 4 * time.Millisecond

// Scanning a huge stack would make endless recursion slow to reach the limit.
const maxStack = 64 << 20

// limitMemory makes this process exit once it holds more than limit.
func limitMemory(limit config.Size) {
	// Parsing makes much garbage and keeps little, so collect seldom, until the limit is near.
	debug.SetGCPercent(300)
	debug.SetMemoryLimit(int64(limit) / 3 * 2)
	debug.SetMaxStack(maxStack)
	go func() {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		for range time.Tick(memoryPollInterval) {
			metrics.Read(samples)
			if samples[0].Value.Uint64()-samples[1].Value.Uint64() > uint64(max(limit, 0)) {
				os.Exit(exitOverMemory)
			}
		}
	}()
}

// watchResident calls over if the process has more than limit resident.
func watchResident(ctx context.Context, pid int, limit config.Size, over func()) {
	if runtime.GOOS != "linux" {
		return
	}
	ticker := time.NewTicker(memoryPollInterval)
	defer ticker.Stop()
	for ; ctx.Err() == nil; <-ticker.C {
		statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
		if err != nil {
			return
		}
		var size, resident int
		if _, err := fmt.Sscan(string(statm), &size, &resident); err == nil && config.Size(resident)*config.Size(os.Getpagesize()) > limit {
			over()
			return
		}
	}
}
