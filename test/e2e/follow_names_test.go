package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/harness"
)

const (
	// The releases a-b/c and a/b-c both come to this name under the glob "all".
	contestedName = "all-a-b-c"
	// This is what every version of crdsync calls a/b-c if that name is taken.
	hashedName = "all-a-b-c-bba18d6b"
)

// collision is a neighbourhood in which a-b/c ships Widget, and a/b-c ships Gadget.
type collision struct{ *neighbourhood }

func newCollision(t *testing.T) collision {
	c := collision{newNeighbourhood(harness.New(t))}
	c.publish("c", "1.0.0", c.Widget())
	c.publish("b-c", "1.0.0", c.Kind("Gadget"))
	c.WriteConfig("interval: 1h\nsources: [{name: all, follow: {application: '*/*', path: apps.yaml}}]")
	return c
}

// declare takes the releases from the oldest to the newest.
func (c collision) declare(releases ...string) {
	var manifest strings.Builder
	for i, release := range releases {
		namespace, name, _ := strings.Cut(release, "/")
		fmt.Fprintf(&manifest, "---\n{apiVersion: argoproj.io/v1alpha1, kind: Application, spec: {%s}, "+
			"metadata: {name: %s, namespace: %s, creationTimestamp: '202%d-01-01T00:00:00Z'}}\n", c.appSpec(name, "1.0.0"), name, namespace, i)
	}
	c.WriteFile("apps.yaml", manifest.String())
}

func (c collision) wantOwnInventories() {
	c.Helper()
	for source, crd := range map[string]string{contestedName: c.Widget().Name(), hashedName: c.Kind("Gadget").Name()} {
		inv := c.Inventory(source)
		if entry, listed := inv.CRDs[crd]; !listed || entry.Departure != nil || len(inv.CRDs) != 1 || inv.Report.State != report.Ready {
			c.Errorf("%s is %s with %v; want it Ready with only %s", source, inv.Report.State, inv.CRDs, crd)
		}
	}
}

func TestAMatchKeepsItsName(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// runs has the releases that exist at each sync.
		runs       [][]string
		unrecorded bool
	}{
		"when the older release is deleted":                {runs: [][]string{{"a-b/c", "a/b-c"}, {"a/b-c"}}},
		"when the older release is created again":          {runs: [][]string{{"a-b/c", "a/b-c"}, {"a/b-c", "a-b/c"}}},
		"when an older release starts to match":            {runs: [][]string{{"a-b/c"}, {"a/b-c", "a-b/c"}}},
		"when it is deleted and another takes its place":   {runs: [][]string{{"a-b/c"}, {"a/b-c"}}},
		"when its inventory does not yet name the release": {runs: [][]string{{"a-b/c", "a/b-c"}, {"a/b-c"}}, unrecorded: true},
	} {
		t.Run(name, func(t *testing.T) {
			n := newCollision(t)
			for _, releases := range c.runs {
				n.declare(releases...)
				for _, src := range n.Report(done, "sync").Sources {
					if c.unrecorded {
						_, err := n.Core.CoreV1().ConfigMaps(n.Namespace).Patch(n.Context(), "crdsync-"+src.Name, types.MergePatchType,
							[]byte(`{"metadata": {"annotations": {"crdsync.dev/release": null}}}`), metav1.PatchOptions{})
						n.Must(err)
					}
				}
			}
			n.wantOwnInventories()
		})
	}

	t.Run("in the daemon, also after a restart", func(t *testing.T) {
		n := newCollision(t)
		n.declare("a-b/c")
		first := n.Start("--webhook-token-file", n.WriteFile("token", "right"))
		n.AwaitState(contestedName, report.Ready)
		n.declare("a/b-c")
		first.Request(http.MethodPost, first.URL+"/sync/all", "right")
		awaitSyncs(n.Env, first, hashedName, report.Ready, 1)
		first.Stop()
		awaitSyncs(n.Env, n.Start(), hashedName, report.Ready, 1)
		n.wantOwnInventories()
	})
}
