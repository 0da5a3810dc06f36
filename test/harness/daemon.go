package harness

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

// Daemon is a running "crdsync run".
type Daemon struct {
	*exec.Cmd
	// URL is that of --listen.
	URL string

	env     *Env
	logFile string
	exited  chan struct{}
}

// Start runs the daemon on crdsync.yaml and a free port, until the test ends.
func (e *Env) Start(args ...string) *Daemon {
	e.Helper()
	return e.StartCommand(e.Command(append([]string{"run", "--listen", "127.0.0.1:0"}, args...)...))
}

// StartCommand is Start for a command that the test has put together.
func (e *Env) StartCommand(cmd *exec.Cmd) *Daemon {
	e.Helper()
	logFile, err := os.CreateTemp(e.Dir, ".log-")
	e.Must(err)
	defer logFile.Close()
	cmd.Stdout, cmd.Stderr = logFile, logFile
	e.Must(cmd.Start())
	d := &Daemon{Cmd: cmd, env: e, logFile: logFile.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Stop reports the exit status.
		close(d.exited)
	}()
	e.Cleanup(func() {
		d.Kill()
		if strings.Contains(d.Log(), "DATA RACE") {
			e.Error("the daemon has a data race")
		}
		if e.Failed() {
			e.Logf("the daemon's log:\n%s", d.Log())
		}
	})
	d.URL = d.Address("listen")
	return d
}

// Address returns the URL that the daemon serves for a flag, listen or ui.
func (d *Daemon) Address(flag string) string {
	d.env.Helper()
	pattern := regexp.MustCompile(`"flag":"` + flag + `","address":"[^"]*:(\d+)"`)
	var match []string
	d.env.Eventually("the daemon listens", func() bool {
		select {
		case <-d.exited:
			d.env.Fatal("the daemon exited")
		default:
		}
		match = pattern.FindStringSubmatch(d.Log())
		return match != nil
	})
	return "http://127.0.0.1:" + match[1]
}

// Log returns all that the daemon has printed.
func (d *Daemon) Log() string {
	data, err := os.ReadFile(d.logFile)
	d.env.Must(err)
	return string(data)
}

// Stop sends SIGTERM, and returns the exit status.
func (d *Daemon) Stop() int {
	d.env.Must(d.Process.Signal(syscall.SIGTERM))
	<-d.exited
	return d.ProcessState.ExitCode()
}

// Kill gives the daemon no chance to clean up.
func (d *Daemon) Kill() {
	_ = d.Process.Kill() // It may have exited.
	<-d.exited
}

// Request calls the daemon at a URL, and returns the status and the body.
func (d *Daemon) Request(method, url, bearer string) (int, string) {
	d.env.Helper()
	request, err := http.NewRequestWithContext(d.env.Context(), method, url, nil)
	d.env.Must(err)
	if bearer != "" {
		request.Header.Set("Authorization", "Bearer "+bearer)
	}
	response, err := http.DefaultClient.Do(request)
	d.env.Must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	d.env.Must(err)
	return response.StatusCode, string(body)
}

// Metric returns the value of a series, written as /metrics has it, or 0 if there is none.
func (d *Daemon) Metric(series string) float64 {
	d.env.Helper()
	_, body := d.Request(http.MethodGet, d.URL+"/metrics", "")
	for line := range strings.Lines(body) {
		if text, ok := strings.CutPrefix(line, series+" "); ok {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			d.env.Must(err)
			return value
		}
	}
	return 0
}

// AwaitPolls waits until a source has been polled n more times.
func (d *Daemon) AwaitPolls(source string, n int) {
	d.env.Helper()
	series := fmt.Sprintf("crdsync_poll_duration_seconds_count{source=%q}", source)
	want := d.Metric(series) + float64(n)
	d.env.Eventually(fmt.Sprintf("%s was polled %d more times", source, n), func() bool { return d.Metric(series) >= want })
}
