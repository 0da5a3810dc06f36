package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
)

// binary is CRDSYNC_BINARY or, without that, built once from the working tree.
var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("CRDSYNC_BINARY"); path != "" {
		return path, nil
	}
	install := exec.CommandContext(context.Background(), "go", "install", "github.com/crdsync/crdsync/cmd/crdsync")
	install.Env = append(os.Environ(), "GOBIN="+scratch)
	if output, err := install.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building crdsync: %w\n%s", err, output)
	}
	return filepath.Join(scratch, "crdsync"), nil
})

// Result is how a command ended.
type Result struct {
	Exit           int
	Stdout, Stderr string
}

func (r Result) String() string {
	return fmt.Sprintf("exit %d\nstdout:\n%s\nstderr:\n%s", r.Exit, r.Stdout, r.Stderr)
}

// Command returns crdsync, ready to start outside the checkout with nothing on its PATH.
func (e *Env) Command(args ...string) *exec.Cmd {
	e.Helper()
	path := e.Binary
	if path == "" {
		var err error
		path, err = binary()
		e.Must(err)
	}
	cmd := exec.CommandContext(context.Background(), path, args...)
	cmd.Dir = e.Dir
	cmd.Env = append([]string{
		"PATH=", "HOME=" + e.Dir, "KUBECONFIG=" + e.Kubeconfig, "XDG_CACHE_HOME=" + filepath.Join(e.Dir, ".cache"),
		"GORACE=halt_on_error=1 atexit_sleep_ms=0",
	}, e.Environ...)
	return cmd
}

// Run runs crdsync to its end.
func (e *Env) Run(args ...string) Result {
	e.Helper()
	var stdout, stderr strings.Builder
	cmd := e.Command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	var exit *exec.ExitError
	if err := cmd.Run(); err != nil && !errors.As(err, &exit) {
		e.Error(err)
	}
	return Result{Exit: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

// Expect runs crdsync, and ends the test unless it exits as given.
func (e *Env) Expect(exit int, args ...string) Result {
	e.Helper()
	result := e.Run(args...)
	if result.Exit != exit {
		e.Fatalf("crdsync %s: want exit %d, got %s", strings.Join(args, " "), exit, result)
	}
	return result
}

// Report is Expect for a command that prints a report, on the Env's inventory.
func (e *Env) Report(exit int, args ...string) report.Report {
	e.Helper()
	result := e.Expect(exit, append(slices.Clone(args), "-o", "json", "--inventory-namespace", e.Namespace)...)
	var r report.Report
	if err := json.Unmarshal([]byte(result.Stdout), &r); err != nil {
		e.Fatalf("crdsync %s printed no report: %v\n%s", strings.Join(args, " "), err, result)
	}
	return r
}

// Source is Report for a command with one source.
func (e *Env) Source(exit int, args ...string) report.Source {
	e.Helper()
	r := e.Report(exit, args...)
	if len(r.Sources) != 1 {
		e.Fatalf("want one source, got %+v", r)
	}
	return r.Sources[0]
}

// Inventory reads a source's inventory.
func (e *Env) Inventory(source string) *inventory.Inventory {
	e.Helper()
	store, err := inventory.NewStore(e.Config, e.Namespace)
	e.Must(err)
	inv, err := store.Get(e.Context(), source)
	e.Must(err)
	return inv
}

// AwaitState waits until a source's inventory is in a state, and returns its report.
func (e *Env) AwaitState(source string, state report.State) (last report.Source) {
	e.Helper()
	e.Eventually(fmt.Sprintf("%s is %s", source, state), func() bool {
		last = e.Inventory(source).Report
		return last.State == state
	})
	return last
}
