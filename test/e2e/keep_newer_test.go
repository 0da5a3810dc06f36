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
	run := n.at
	run(done, "sync", "2.0.0")
	paint(n.Env)
	downgrades := findings(run(blocked, "plan", "1.0.0"), report.Downgrade)
	wantEqual(t, "the Downgrades without keepNewer", len(downgrades), 2)
	wantText(t, downgrades[0].Message, "installed 2.0.0. To roll the operator back and keep the newer CRDs, set keepNewer: true (--keep-newer).")

	t.Log("it keeps the newer CRD, and creates the one that only the older version has")
	kept := run(done, "sync", "1.0.0", "--keep-newer")
	wantEqual(t, "the report", []string{kept.Version, string(kept.State)}, []string{"1.0.0", "Ready"})
	wantEqual(t, "the actions", actions(kept), map[string]report.Action{widget.Name(): report.Unchanged, retired.Name(): report.Create})
	wantText(t, findings(kept, report.KeptNewer)[0].Message, "1.0.0 is older than the installed 2.0.0")
	wantEqual(t, "findings beside KeptNewer", len(kept.Findings), len(findings(kept, report.KeptNewer)))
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

func followRevert(n *neighbourhood) {
	widget := n.Widget().WithFields("size", "colour")
	n.publish("widgets", "1.0.0", n.Widget())
	n.publish("widgets", "2.0.0", widget)
	deploy := func(version string) {
		n.release("widgets", "widgets", version, "")
		n.Expect(done, "wait", "widgets", "--version", version, "--timeout", harness.Patience.String(), "--inventory-namespace", n.Namespace)
	}
	n.release("widgets", "widgets", "1.0.0", "")
	n.WriteConfig("defaults: {keepNewer: true}\nsources: [{name: widgets, follow: {helmRelease: %s/widgets}}]", n.Namespace)
	n.Start()
	deploy("1.0.0")
	deploy("2.0.0")
	paint(n.Env)
	object, crd := n.Get(widget.Resource("v1"), "red"), n.CRD(widget.Name())

	deploy("1.0.0")
	status := n.Source(done, "status")
	finding(n.Env, status, report.KeptNewer)
	wantEqual(n, "the status", []string{string(status.State), status.Version, status.InstalledVersion}, []string{"Ready", "1.0.0", "2.0.0"})
	wantEqual(n, "the CRD", n.CRD(widget.Name()), crd)
	wantEqual(n, "the object", n.Get(widget.Resource("v1"), "red"), object)
}
