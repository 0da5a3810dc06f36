// Package bench measures the crdsync binary, by whole process, against a real
// API server. Each benchmark reports ratios from one run; see docs/performance.md.
package bench

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/test/harness"
)

const (
	mebibyte   = 1 << 20
	samplePace = 20 * time.Millisecond
)

func TestMain(m *testing.M) {
	source.ServeRenderChild()
	harness.Main(m)
}

// cost is what one process took.
type cost struct {
	wall, cpu, serverCPU time.Duration
	// peak is the most memory resident at once, in the process and its children together.
	peak     int64
	requests int
	bytes    int64
}

func (c cost) String() string {
	return fmt.Sprintf("%7.2f s %7.2f s CPU %5d MiB %5d requests %7.2f MB", c.wall.Seconds(), c.cpu.Seconds(), c.peak/mebibyte, c.requests, float64(c.bytes)/1e6)
}

// bench is a cluster of its own, reached through a relay that counts bytes.
type bench struct {
	*harness.Env
	bytes atomic.Int64
}

func newBench(b *testing.B, serverFlags ...string) *bench {
	bn := &bench{Env: harness.Isolated(b, serverFlags...)}
	upstream, err := url.Parse(bn.Config.Host)
	bn.Must(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	bn.Must(err)
	b.Cleanup(func() { _ = listener.Close() })
	go bn.relay(listener, upstream.Host)

	kubeconfig, err := os.ReadFile(bn.Kubeconfig)
	bn.Must(err)
	bn.Kubeconfig = bn.WriteFile("relayed", strings.ReplaceAll(string(kubeconfig), upstream.Host, listener.Addr().String()))
	return bn
}

func (bn *bench) relay(listener net.Listener, upstream string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", upstream)
		if err != nil {
			_ = client.Close()
			continue
		}
		pipe := func(to, from net.Conn) {
			defer to.Close()
			_, _ = io.Copy(to, io.TeeReader(from, bn))
		}
		go pipe(server, client)
		go pipe(client, server)
	}
}

func (bn *bench) Write(p []byte) (int, error) {
	bn.bytes.Add(int64(len(p)))
	return len(p), nil
}

// crdsync measures one command, with an empty cache.
func (bn *bench) crdsync(exit int, args ...string) cost {
	return bn.measure(bn.command(args...), exit)
}

func (bn *bench) command(args ...string) *exec.Cmd {
	return bn.Command(slices.Concat(args, []string{"--cache-dir", bn.TempDir(), "--inventory-namespace", bn.Namespace})...)
}

func (bn *bench) measure(cmd *exec.Cmd, exit int) (c cost) {
	bn.Helper()
	bn.awaitIdleServer()
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	bn.bytes.Store(0)
	serverBefore := bn.serverCPU()
	c.requests = len(bn.Audit(func() {
		started := time.Now()
		bn.Must(cmd.Start())
		peak := watchMemory(cmd.Process.Pid)
		_ = cmd.Wait() // The status is checked below.
		c.wall, c.peak = time.Since(started), peak()
	}))
	c.serverCPU = bn.serverCPU() - serverBefore
	if cmd.ProcessState.ExitCode() != exit {
		bn.Fatalf("%s: %s\n%s", cmd, cmd.ProcessState, &output)
	}
	c.cpu, c.bytes = cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(), bn.bytes.Load()
	return c
}

// awaitIdleServer keeps the work that one run leaves the server out of the next one's time.
func (bn *bench) awaitIdleServer() {
	for range 30 {
		before := bn.serverCPU()
		if time.Sleep(time.Second); bn.serverCPU()-before < 300*time.Millisecond {
			return
		}
	}
}

var cpuMetric = regexp.MustCompile(`(?m)^process_cpu_seconds_total (\S+)`)

func (bn *bench) serverCPU() time.Duration {
	metrics, err := bn.Core.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(bn.Context())
	bn.Must(err)
	seconds, err := strconv.ParseFloat(string(cpuMetric.FindSubmatch(metrics)[1]), 64)
	bn.Must(err)
	return time.Duration(seconds * float64(time.Second))
}

// watchMemory samples until the returned function is called, which gives the peak.
func watchMemory(pid int) func() int64 {
	var (
		peak    int64
		stopped atomic.Bool
		sampler sync.WaitGroup
	)
	sampler.Go(func() {
		for ; !stopped.Load(); time.Sleep(samplePace) {
			peak = max(peak, resident(strconv.Itoa(pid)))
		}
	})
	return func() int64 {
		stopped.Store(true)
		sampler.Wait()
		return peak
	}
}

// resident reads Linux's /proc. A process that has just exited counts as 0.
func resident(pid string) int64 {
	var size, pages int64
	statm, _ := os.ReadFile("/proc/" + pid + "/statm")
	_, _ = fmt.Sscan(string(statm), &size, &pages)
	total := pages * int64(os.Getpagesize())
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for _, child := range strings.Fields(string(children)) {
			// Between fork and exec a child is its parent's memory, seen twice.
			if command, _ := os.ReadFile("/proc/" + child + "/cmdline"); !sameCommand(command, pid) {
				total += resident(child)
			}
		}
	}
	return total
}

func sameCommand(command []byte, pid string) bool {
	other, _ := os.ReadFile("/proc/" + pid + "/cmdline")
	return bytes.Equal(command, other)
}

func median(costs []cost) cost {
	slices.SortFunc(costs, func(a, b cost) int { return cmp.Compare(a.wall, b.wall) })
	return costs[len(costs)/2]
}

func ratio[T time.Duration | int64](a, b T) float64 {
	return float64(a) / float64(b)
}

func row(name string, value any) {
	fmt.Printf("  %-36s %v\n", name, value)
}
