package server

import (
	"bytes"
	"context"
	"io"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Git is one repository, served by git http-backend. Its branch is main.
type Git struct {
	*Server
	// URL ends in /repo.git.
	URL string
	// Dir is the work tree.
	Dir string
	// Env is added to the environment of Run.
	Env []string

	program string
}

// The user's own settings must not reach a test.
var isolated = []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}

// NewGit starts a server with an empty repository.
func NewGit(t testing.TB, options ...Option) *Git {
	t.Helper()
	program, err := exec.LookPath("git")
	if err != nil {
		t.Fatal("this test needs git on PATH; install it")
	}
	root := t.TempDir()
	backend := &cgi.Handler{
		Path: program, Args: []string{"http-backend"}, Dir: root, Stderr: io.Discard, Logger: quiet(),
		Env: append([]string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}, isolated...),
	}
	g := &Git{Server: New(t, backend, options...), Dir: filepath.Join(root, "repo.git"), program: program}
	g.URL = g.BaseURL() + "/repo.git"
	check(t, os.Mkdir(g.Dir, 0o750))
	g.Run("init", "--initial-branch=main")
	return g
}

// Run runs git in the work tree, and returns its output.
func (g *Git) Run(args ...string) string {
	g.t.Helper()
	var stderr bytes.Buffer
	identity := []string{"-c", "user.name=crdsync test", "-c", "user.email=test@example.com", "-c", "gc.auto=0", "-c", "maintenance.auto=false"}
	command := exec.CommandContext(context.Background(), g.program, append(identity, args...)...)
	command.Dir, command.Stderr = g.Dir, &stderr
	command.Env = slices.Concat([]string{"PATH=" + os.Getenv("PATH")}, isolated, g.Env)
	output, err := command.Output()
	if err != nil {
		g.t.Fatalf("git %s: %v: %s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(output))
}

// Commit makes a commit that holds exactly these files, and returns its hash.
func (g *Git) Commit(files map[string]string) string {
	g.t.Helper()
	g.Run("rm", "-r", "--force", "--quiet", "--ignore-unmatch", ".")
	WriteFiles(g.t, g.Dir, files)
	g.Run("add", "--all", "--force")
	g.Run("commit", "--allow-empty", "--message=Change the files")
	return g.Run("rev-parse", "HEAD")
}

// Tag puts an annotated tag on the latest commit, or moves it there.
func (g *Git) Tag(name string) {
	g.t.Helper()
	g.Run("tag", "--force", "--annotate", "--message="+name, name)
}
