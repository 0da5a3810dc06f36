package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"

	"helm.sh/helm/v3/pkg/action"
)

// Releaser is either Helm, which is Helm 3's SDK, or Helm4.
type Releaser interface {
	Install(release, path string, values map[string]any) error
	Upgrade(release, path string, values map[string]any) error
	// Rollback goes to a revision or, with 0, to the one before.
	Rollback(release string, revision int) error
	Uninstall(release string) error
}

// Rollback implements Releaser.
func (h Helm) Rollback(release string, revision int) error {
	configuration, err := h.configuration()
	if err != nil {
		return err
	}
	rollback := action.NewRollback(configuration)
	rollback.Version, rollback.DisableHooks = revision, true
	return rollback.Run(release)
}

// Helm4 runs the program that "make tools" installs. It applies server-side, and does not force.
type Helm4 struct {
	Kubeconfig, Namespace, CacheDir string
	// Flags are added to each install and upgrade, and --force-conflicts also to a rollback.
	Flags []string
}

// Helm4 returns Helm 4 for the Env's namespace.
func (e *Env) Helm4(flags ...string) Helm4 {
	h := e.Helm()
	return Helm4{Kubeconfig: h.Kubeconfig, Namespace: h.Namespace, CacheDir: h.CacheDir, Flags: flags}
}

// Install implements Releaser.
func (h Helm4) Install(release, path string, values map[string]any) error {
	return h.deploy(values, "install", release, path, "--create-namespace")
}

// Upgrade implements Releaser.
func (h Helm4) Upgrade(release, path string, values map[string]any) error {
	return h.deploy(values, "upgrade", release, path, "--reset-values")
}

// Rollback implements Releaser.
func (h Helm4) Rollback(release string, revision int) error {
	return h.run(nil, "rollback", release, strconv.Itoa(revision), "--no-hooks",
		"--force-conflicts="+strconv.FormatBool(slices.Contains(h.Flags, "--force-conflicts")))
}

// Uninstall implements Releaser.
func (h Helm4) Uninstall(release string) error {
	return h.run(nil, "uninstall", release, "--no-hooks")
}

func (h Helm4) deploy(values map[string]any, args ...string) error {
	stdin, err := json.Marshal(values)
	if err != nil {
		return err
	}
	return h.run(stdin, slices.Concat(args, h.Flags, []string{"--values", "-", "--no-hooks", "--disable-openapi-validation"})...)
}

func (h Helm4) run(stdin []byte, args ...string) error {
	// Each helm command starts afresh; what it discovered before must not count.
	if err := os.RemoveAll(h.CacheDir); err != nil {
		return err
	}
	cmd := exec.CommandContext(context.Background(), "helm", append(args, "--kubeconfig", h.Kubeconfig, "--namespace", h.Namespace, "--qps", "1000", "--burst-limit", "1000")...)
	cmd.Stdin, cmd.Env = bytes.NewReader(stdin), []string{"HOME=" + h.CacheDir}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("helm %s: %w: %s", args[0], err, output)
	}
	return nil
}
