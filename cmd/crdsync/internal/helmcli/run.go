package helmcli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// findProgram returns the path of helm. Helm sets HELM_BIN for its plugins.
func findProgram() (string, error) {
	path, err := exec.LookPath(cmp.Or(os.Getenv("HELM_BIN"), "helm"))
	if err != nil {
		return "", fmt.Errorf("%w; install Helm, or set HELM_BIN to its path", err)
	}
	return path, nil
}

// ask returns what Helm prints.
func ask(ctx context.Context, verb string, args ...string) (string, error) {
	program, err := findProgram()
	if err != nil {
		return "", err
	}
	text, err := exec.CommandContext(ctx, program, append([]string{verb}, args...)...).Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok && len(failed.Stderr) > 0 {
		err = errors.New(strings.TrimPrefix(strings.TrimSpace(string(failed.Stderr)), "Error: "))
	}
	if err != nil {
		return "", fmt.Errorf("helm %s: %w", verb, err)
	}
	return string(text), nil
}

// Run runs Helm with this process's input and output, and returns its exit status.
func (c *Command) Run(ctx context.Context) (int, error) {
	program, err := findProgram()
	if err != nil {
		return 0, err
	}
	end := slices.Index(append(slices.Clone(c.args), "--"), "--")
	helm := exec.CommandContext(ctx, program, slices.Concat([]string{c.verb}, c.args[:end], c.added, c.args[end:])...)
	helm.Stdin, helm.Stdout, helm.Stderr = os.Stdin, os.Stdout, os.Stderr
	// Helm marks the release as failed at this signal, where a kill would leave it pending.
	helm.Cancel = func() error { return helm.Process.Signal(syscall.SIGTERM) }
	for name, data := range c.values.consumed {
		if name == stdinName {
			helm.Stdin = bytes.NewReader(data)
		} else if err := replay(helm, name, data); err != nil {
			return 0, err
		}
	}
	if err := helm.Run(); helm.ProcessState == nil {
		return 0, fmt.Errorf("running %s: %w", program, err)
	} else if helm.ProcessState.ExitCode() < 0 {
		return 0, errors.New("helm ended with " + helm.ProcessState.String())
	}
	return helm.ProcessState.ExitCode(), nil
}

// replay gives Helm a new pipe in place of one that has been read. Values may be secret, and so go into no file.
func replay(helm *exec.Cmd, name string, data []byte) error {
	from, to, err := os.Pipe()
	if err != nil {
		return err
	}
	go func() {
		_, _ = to.Write(data) // Helm has said why it stopped reading.
		_ = to.Close()
	}()
	helm.ExtraFiles = append(helm.ExtraFiles, from)
	// The extra slash keeps this name from being taken for another that is still to be replaced.
	whole, fresh := regexp.MustCompile(`(^|^-f|[=,])`+regexp.QuoteMeta(name)+`($|,)`), fmt.Sprintf("${1}/dev//fd/%d${2}", syscall.Stderr+len(helm.ExtraFiles))
	for i := range helm.Args {
		helm.Args[i] = whole.ReplaceAllString(helm.Args[i], fresh)
	}
	return nil
}
