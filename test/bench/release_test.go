package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/crdsync/crdsync/test/harness"
)

// releasedCommit is what a change must not be slower than.
const releasedCommit = "1a94084"

var releasedBinary = sync.OnceValues(func() (string, error) {
	folder := filepath.Join(harness.Scratch(), "release")
	if err := os.Mkdir(folder, 0o750); err != nil {
		return "", err
	}
	for _, command := range [][]string{
		{"git", "-C", "../..", "archive", "--output", filepath.Join(folder, "source.tar"), releasedCommit},
		{"tar", "-C", folder, "-xf", filepath.Join(folder, "source.tar")},
		{"go", "-C", folder, "build", "-o", "crdsync", "./cmd/crdsync"},
	} {
		if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("building commit %s: %w\n%s", releasedCommit, err, output)
		}
	}
	return filepath.Join(folder, "crdsync"), nil
})

// release is crdsync for the released binary.
func (bn *bench) release(exit int, args ...string) cost {
	path, err := releasedBinary()
	bn.Must(err)
	cmd := bn.command(args...)
	cmd.Path = path
	return bn.measure(cmd, exit)
}

func cpuTime(c cost) time.Duration { return c.cpu }

func peakMemory(c cost) int64 { return c.peak }

func besideRelease(ours, released series) string {
	return fmt.Sprintf("time %s, memory %s (target: at most 1.1)", factors(ours, released, wallTime), factors(ours, released, peakMemory))
}
