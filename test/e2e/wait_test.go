package e2e

import (
	"bufio"
	"io"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/harness"
)

func TestWait(t *testing.T) {
	e := harness.New(t)
	waitArgs := func(args ...string) []string {
		return append([]string{"wait", "widgets", "--inventory-namespace", e.Namespace}, args...)
	}
	once := func(exit int, version string) harness.Result {
		t.Helper()
		return e.Expect(exit, waitArgs("--version", version, "--timeout", "0s")...)
	}
	wantText(t, once(failed, "*").Stderr, "timed out", "no inventory")
	e.Source(done, "sync", chartVersion(e, "1.0.0", e.Widget().WithFields("size", "colour")))
	e.Expect(done, waitArgs()...)
	wantText(t, once(failed, "").Stderr, "is empty")
	once(done, "v1.0.0")
	wantText(t, once(failed, "1.1.0").Stderr, `last made Ready is "1.0.0"`)
	wantText(t, once(failed, ">=one").Stderr, "not a semver range")

	// One wait sees the old version, and then a sync that was cut short.
	waiting := e.Command(waitArgs("--version", ">=1.1", "--timeout", "2m")...)
	var stdout strings.Builder
	stderr, err := waiting.StderrPipe()
	e.Must(err)
	waiting.Stdout = &stdout
	e.Must(waiting.Start())
	t.Cleanup(func() { _ = waiting.Process.Kill() }) // It has ended, unless the test failed.
	progress := bufio.NewReader(stderr)
	awaitLine := func(phrase string) {
		t.Helper()
		line, err := progress.ReadString('\n')
		e.Must(err)
		wantText(t, line, phrase)
	}
	awaitLine(`"1.0.0"`)
	store, err := inventory.NewStore(e.Config, e.Namespace)
	e.Must(err)
	begun := e.Inventory("widgets")
	begun.Report.State, begun.Attempt = report.Progressing, &inventory.Revision{Version: "1.1.0", ID: "1.1.0"}
	e.Must(store.Save(t.Context(), begun))
	awaitLine("Progressing")
	wantText(t, once(failed, "1.0.0").Stderr, "Progressing")

	e.Source(done, "sync", chartVersion(e, "1.1.0", e.Widget().WithFields("size", "colour", "shape")))
	_, err = io.Copy(io.Discard, progress)
	e.Must(err)
	e.Must(waiting.Wait())
	wantEqual(t, "what wait prints", stdout.String(), "widgets 1.1.0 is Ready.\n")

	// A later attempt that is Blocked or Failed holds up only a wait for that attempt.
	e.Create("user", e.Widget().Object("v1", "one", "{colour: red}"))
	e.Source(blocked, "sync", chartVersion(e, "2.0.0", e.Widget().WithFields("size")))
	once(done, "1.1.0")
	wantText(t, once(blocked, "2.x").Stderr, "it is Blocked")
	e.WriteFile("chart/crds/crds.yaml", "")
	e.Source(failed, "sync", "chart")
	once(done, "1.1.0")
	wantText(t, once(failed, "2.x").Stderr, "it is Failed")
}

func TestWaitPassesForAnOlderVersionWhoseNewerCRDsAreKept(t *testing.T) {
	e := harness.New(t)
	once := func(exit int, version string) string {
		t.Helper()
		return e.Expect(exit, "wait", "widgets", "--inventory-namespace", e.Namespace, "--version", version, "--timeout", "0s").Stdout
	}
	e.Source(done, "sync", chartVersion(e, "1.1.0", e.Widget().WithFields("size", "colour")))
	older := chartVersion(e, "1.0.0", e.Widget())
	e.Source(blocked, "sync", older)
	once(blocked, "1.0.0")

	e.Source(done, "sync", older, "--keep-newer")
	wantEqual(t, "what wait prints", once(done, "1.0.0"), "widgets 1.1.0 is Ready, and is kept in place of 1.0.0.\n")
	once(done, "1.1.0")
	once(failed, "0.9.0")
}

func TestWaitNeedsOneConfigMap(t *testing.T) {
	e := harness.New(t)
	syncCRDs(e, e.Widget())
	e.BecomeUser(e.Namespace + "-gate")
	args := []string{"wait", "crds", "--inventory-namespace", e.Namespace}
	wantText(t, e.Expect(failed, args...).Stderr, "forbidden")
	grant(e, "gate", "{apiGroups: [''], resources: [configmaps], resourceNames: [crdsync-crds], verbs: [get]}")
	e.Expect(done, args...)
}
