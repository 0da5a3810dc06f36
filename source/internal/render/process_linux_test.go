package render

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/crdsync/crdsync/test/corpus"
)

// Some tests need a parent of their own: one to kill, or one that is small,
// since Linux starts a child's peak memory at that of its parent.
const parentVariable = "RENDER_TEST_PARENT"

type outcome struct {
	Error   string
	PeakMiB int64
}

func init() {
	request := os.Getenv(parentVariable)
	if request == "" {
		return
	}
	var o order
	must(0, json.Unmarshal([]byte(request), &o))
	_, err := Run(context.Background(), o.request())
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage))
	must(0, json.NewEncoder(os.Stdout).Encode(outcome{Error: fmt.Sprint(err), PeakMiB: usage.Maxrss >> 10}))
	os.Exit(0)
}

func parentCommand(tb testing.TB, req Request) *exec.Cmd {
	cmd := exec.CommandContext(tb.Context(), must(os.Executable()))
	cmd.Env = []string{parentVariable + "=" + string(must(json.Marshal(newOrder(req))))}
	return cmd
}

func measure(tb testing.TB, req Request) (o outcome) {
	tb.Helper()
	check(tb, json.Unmarshal(must(parentCommand(tb, req).Output()), &o))
	return o
}

func TestMemoryEatersStayUnder512MiB(t *testing.T) {
	for name, template := range map[string]string{
		"output without end":  `{{ $s := repeat 1000000 "x" }}{{ range until 100000 }}{{ $s }}{{ end }}`,
		"doubling text":       `{{ $s := "x" }}{{ range until 60 }}{{ $s = print $s $s }}{{ end }}`,
		"one huge allocation": `{{ repeat 4000000000 "x" }}`,
		"an impossible one":   `{{ repeat 1000000000000 "x" }}`,
		"a huge list":         `{{ until 2000000000 }}`,
		"endless recursion":   `{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ print $d }}`,
	} {
		t.Run(name, func(t *testing.T) {
			o := measure(t, scenario{files: showing(template)}.request(t))
			t.Logf("peak: %d MiB", o.PeakMiB)
			if !strings.Contains(o.Error, "limits.renderMemory") || o.PeakMiB >= 512 {
				t.Errorf("got %+v, want a refusal under 512 MiB", o)
			}
		})
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// readProc returns nothing for a process that has gone.
func readProc(name string) []byte {
	data, _ := os.ReadFile(filepath.Join("/proc", name))
	return data
}

// busyChildOf returns a child of the process that has rendered for a while, or "".
func busyChildOf(parent int) string {
	const parentField, userTimeField, ticks = 1, 11, 30
	for _, entry := range must(os.ReadDir("/proc")) {
		_, stat, _ := bytes.Cut(readProc(entry.Name()+"/stat"), []byte(") "))
		if fields := strings.Fields(string(stat)); len(fields) > userTimeField && fields[parentField] == strconv.Itoa(parent) && must(strconv.Atoi(fields[userTimeField])) > ticks {
			return entry.Name()
		}
	}
	return ""
}

func TestTheChildHasNoEnvironmentAndDiesWithItsParent(t *testing.T) {
	parent := parentCommand(t, scenario{files: showing(endless)}.request(t))
	check(t, parent.Start())
	var child string
	eventually(t, "the child renders", func() bool {
		child = busyChildOf(parent.Process.Pid)
		return child != ""
	})
	expectEqual(t, "the child's environment", "", string(must(os.ReadFile("/proc/"+child+"/environ"))))
	check(t, parent.Process.Kill())
	if err := parent.Wait(); err == nil {
		t.Error("the parent ended before it was killed")
	}
	eventually(t, "the child has ended", func() bool { return len(readProc(child+"/cmdline")) == 0 })
}

func TestAPipeIsNotRead(t *testing.T) {
	req := scenario{files: files{"a.yaml": widget}}.request(t)
	check(t, syscall.Mkfifo(filepath.Join(req.Root, "b.yaml"), 0o600))
	_, err := Run(t.Context(), req)
	expectText(t, fmt.Sprint(err), []string{"b.yaml is not a regular file"}, nil)
}

// BenchmarkPeakMemory reports the child's peak resident memory for each input.
func BenchmarkPeakMemory(b *testing.B) {
	run := func(name string, request func(testing.TB) Request) {
		b.Run(name, func(b *testing.B) {
			req, peak := request(b), int64(0)
			for b.Loop() {
				peak = max(peak, measure(b, req).PeakMiB)
			}
			b.ReportMetric(float64(peak), "peak-MiB")
		})
	}
	run("platform", platformRequest)
	for _, entry := range corpus.All(b) {
		run(entry.Name+"-"+entry.Version, func(tb testing.TB) Request { return corpusRequest(tb, entry) })
	}
}
