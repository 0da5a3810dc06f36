package harness

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// HelmPrograms are the names under which "make tools" installs each major version of Helm.
var HelmPrograms = map[string]string{"Helm 3": "helm3", "Helm 4": "helm"}

// Terminal is a user's shell, with crdsync and one of the HelmPrograms on its PATH, and a home of its own.
type Terminal struct {
	*Env
	bin string
}

// Terminal returns one in which crdsync keeps its inventories in the Env's namespace.
func (e *Env) Terminal(helm string) Terminal {
	e.Helper()
	t := Terminal{e, filepath.Join(e.Dir, ".bin")}
	program, err := exec.LookPath(helm)
	if err != nil {
		e.Fatalf(`%v; run "make tools"`, err)
	}
	e.Must(os.MkdirAll(t.bin, 0o700))
	e.Must(os.Symlink(program, filepath.Join(t.bin, "helm")))
	return t
}

// Try runs a script, in which $NS is the Env's namespace.
func (t Terminal) Try(script string) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	bash := t.Shell(script)
	bash.Stdout, bash.Stderr = &stdout, &stderr
	if err := bash.Run(); bash.ProcessState == nil {
		t.Fatal(err)
	}
	return Result{Exit: bash.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

// Shell returns the command that Try runs.
func (t Terminal) Shell(script string) *exec.Cmd {
	crdsync := t.Command()
	bash := exec.CommandContext(context.Background(), "bash", "-ec", `crdsync() { "$CRDSYNC" --inventory-namespace "$NS" "$@"; }`+"\n"+script)
	bash.Dir, bash.Env = t.Dir, crdsync.Env
	bash.Env = append(bash.Env, "PATH="+t.bin+string(filepath.ListSeparator)+os.Getenv("PATH"), "CRDSYNC="+crdsync.Path, "NS="+t.Namespace)
	return bash
}

// Type is Try for a script that has to exit as given.
func (t Terminal) Type(exit int, script string) Result {
	t.Helper()
	result := t.Try(script)
	if result.Exit != exit {
		t.Fatalf("%s\nwant exit %d, got %s", script, exit, result)
	}
	return result
}
