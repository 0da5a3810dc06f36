package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/harness"
)

func TestKeepNewer(t *testing.T) {
	n := newNeighbourhood(harness.New(t))
	widget, retired := n.Widget(), n.Kind("Retired")
	n.publish("widgets", "1.0.0", widget.WithFields("size"), retired)
	n.publish("widgets", "2.0.0", widget.WithFields("size", "colour"))
	run := func(exit int, command, version string, flags ...string) report.Source {
		t.Helper()
		return n.Source(exit, append([]string{command, "widgets", "--repo", n.charts.URL, "--version", version}, flags...)...)
	}
	run(done, "sync", "2.0.0")
	paint(n.Env)
	wantEqual(t, "the Downgrades without keepNewer", len(findings(run(blocked, "plan", "1.0.0"), report.Downgrade)), 2)

	t.Log("it keeps the newer CRD, and creates the one that only the older version has")
	kept := run(done, "sync", "1.0.0", "--keep-newer")
	wantEqual(t, "the report", []string{kept.Version, string(kept.State)}, []string{"1.0.0", "Ready"})
	wantEqual(t, "the actions", actions(kept), map[string]report.Action{widget.Name(): report.Unchanged, retired.Name(): report.Create})
	wantText(t, findings(kept, report.KeptNewer)[0].Message, "1.0.0 is older than the installed 2.0.0")
	wantEqual(t, "the installed version", n.Inventory("widgets").Ready.Version, "2.0.0")
	wantPainted(n.Env)
	wantEqual(t, "the writes of the next sync", len(harness.Writes(n.Audit(func() { run(done, "sync", "1.0.0", "--keep-newer") }))), 0)

	t.Log("it repairs drift from the cache, and without that is still Ready")
	n.PatchCRD("someone", widget.Name(), "spec: {names: {singular: thing}}")
	wantEqual(t, "the repair", actions(run(done, "sync", "1.0.0", "--keep-newer"))[widget.Name()], report.Update)
	n.PatchCRD("someone", widget.Name(), "spec: {names: {singular: thing}}")
	n.Must(os.RemoveAll(filepath.Join(n.Dir, ".cache")))
	run(done, "sync", "1.0.0", "--keep-newer")
	wantPainted(n.Env)

	t.Log("going forward again repairs that, and lets go of the older version's CRD")
	forward := run(done, "sync", "2.0.0", "--keep-newer")
	wantEqual(t, "the actions", actions(forward), map[string]report.Action{widget.Name(): report.Update, retired.Name(): report.Retain})
	wantEqual(t, "KeptNewer", len(findings(forward, report.KeptNewer)), 0)

	t.Log("to allow Downgrade is to go back, with the objects checked")
	finding(n.Env, run(blocked, "sync", "1.0.0", "--keep-newer", "--allow", "Downgrade"), report.DataLoss)
}
