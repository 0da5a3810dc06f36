package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// releasedBinary is built once for each machine, and kept with the other tools.
var releasedBinary = sync.OnceValues(func() (string, error) {
	var stderr strings.Builder
	// Every package that uses the harness is a folder of test/.
	script := exec.CommandContext(context.Background(), "../tools/release.sh", os.Getenv("CRDSYNC_TOOLS"))
	script.Stderr = &stderr
	folder, err := script.Output()
	if err != nil {
		return "", fmt.Errorf("building the last release: %w\n%s", err, &stderr)
	}
	return filepath.Join(strings.TrimSpace(string(folder)), "crdsync"), nil
})

// Released returns a copy of the Env that runs the last release of crdsync, on the same files and inventory.
func (e *Env) Released() *Env {
	e.Helper()
	path, err := releasedBinary()
	e.Must(err)
	released := *e
	released.Binary = path
	return &released
}
