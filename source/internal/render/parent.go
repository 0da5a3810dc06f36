package render

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/crdsync/crdsync/config"
)

// Run renders in a child process, which is this binary: its main function has
// to call ServeChild.
func Run(ctx context.Context, req Request) (*Result, error) {
	if isChild() {
		return nil, errors.New("render.ServeChild was not called at the start of the program")
	}
	req = withDefaults(req)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	child, err := startChild(ctx)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("starting the render process: %w", err))
	}
	go watchResident(ctx, child.cmd.Process.Pid, req.Limits.RenderMemory, func() {
		stop(overMemory(req.Limits))
		_ = child.cmd.Process.Kill() // The context does that too, but memory grows while it is scheduled.
	})

	last, err := child.converse(ctx, req, func() { stop(overTime(req.Limits)) })
	_ = child.stdin.Close() // The child exits on that, if it has not yet.
	exit := child.cmd.Wait()
	switch {
	case last.Result != nil:
		return last.Result, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case last.NoCRDs != nil:
		return nil, last.NoCRDs
	case last.Failure != nil:
		return nil, last.Failure
	default:
		return nil, child.explainDeath(cmp.Or(exit, err), req.Limits)
	}
}

func withDefaults(req Request) Request {
	limits, defaults := &req.Limits, config.Default().Limits
	limits.Unpacked = cmp.Or(limits.Unpacked, defaults.Unpacked)
	limits.Files = cmp.Or(limits.Files, defaults.Files)
	limits.RenderTime = cmp.Or(limits.RenderTime, defaults.RenderTime)
	limits.RenderMemory = cmp.Or(limits.RenderMemory, defaults.RenderMemory)
	req.KubeVersion = cmp.Or(req.KubeVersion, DefaultKubeVersion)
	req.ReleaseName = cmp.Or(req.ReleaseName, "release-name")
	req.Namespace = cmp.Or(req.Namespace, "default")
	return req
}

func overTime(limits config.Limits) error {
	return fmt.Errorf("the render took longer than %s; look for a template that never ends, or raise limits.renderTime", limits.RenderTime)
}

func overMemory(limits config.Limits) error {
	return fmt.Errorf("the render needs more than %s of memory; look for a template or file that grows without end, or raise limits.renderMemory", limits.RenderMemory)
}

type childProcess struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout io.Reader
	stderr head
}

func startChild(ctx context.Context) (*childProcess, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &childProcess{cmd: exec.CommandContext(ctx, self, childArgument)}
	c.cmd.Env = []string{} // Nil would pass ours on.
	c.cmd.Stderr = &c.stderr
	if c.stdin, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if c.stdout, err = c.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	return c, c.cmd.Start()
}

// converse sends the request, serves the child's needs, and returns its last message.
func (c *childProcess) converse(ctx context.Context, req Request, timeUp func()) (message, error) {
	encoder, decoder := json.NewEncoder(c.stdin), json.NewDecoder(c.stdout)
	var next any = newOrder(req)
	var fetchErr error
	for left := req.Limits.RenderTime; ; {
		var m message
		started, timer := time.Now(), time.AfterFunc(left, timeUp)
		err := encoder.Encode(next)
		if err == nil {
			err = decoder.Decode(&m)
		}
		timer.Stop()
		left -= time.Since(started)
		if m.Failure != nil && fetchErr != nil && strings.Contains(m.Failure.Message, printable(fetchErr.Error())) {
			m.Failure.cause = fetchErr
		}
		if err != nil || m.Need == nil {
			return m, err
		}
		if dir, err := req.Fetch(ctx, *m.Need); err != nil {
			next, fetchErr = reply{Error: err.Error()}, err
		} else {
			next = reply{Dir: dir}
		}
	}
}

var outOfMemory = regexp.MustCompile(`(?m)^fatal error: .*(out of memory|cannot allocate memory|stack overflow)`)

func (c *childProcess) explainDeath(cause error, limits config.Limits) error {
	if c.cmd.ProcessState.ExitCode() == exitOverMemory || outOfMemory.Match(c.stderr) {
		return overMemory(limits)
	}
	if firstLine, _, _ := bytes.Cut(c.stderr, []byte("\n")); len(firstLine) > 0 {
		return fmt.Errorf("the render process failed: %w: %s", cause, printable(string(firstLine)))
	}
	return fmt.Errorf("the render process failed: %w", cause)
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(data []byte) (int, error) {
	const keep = 4096
	*h = append(*h, data[:min(len(data), keep-len(*h))]...)
	return len(data), nil
}
