package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

const addShortName = "spec: {names: {shortNames: [drifted]}}"

// behindAFailedWave makes b Ready with a Widget and a Gadget, and then breaks a, which is a wave earlier.
func behindAFailedWave(e *harness.Env, next ...fixture.CRD) {
	twoSources(e, 1, nil, []fixture.CRD{e.Widget(), e.Kind("Gadget")})
	e.Report(done, "sync")
	twoSources(e, 1, nil, next)
	e.Must(os.Remove(filepath.Join(e.Dir, "a.yaml")))
}

func isRepaired(e *harness.Env) bool { return len(e.CRD(e.Widget().Name()).Spec.Names.ShortNames) == 0 }

// withoutTimes leaves out when objects were last written, which differs between any two runs.
func withoutTimes(r report.Report) report.Report {
	for _, src := range r.Sources {
		for i, f := range src.Findings {
			src.Findings[i].Message = regexp.MustCompile(`last write \S+`).ReplaceAllString(f.Message, "")
		}
	}
	return r
}

func TestSyncAndTheDaemonEndTheSame(t *testing.T) {
	t.Parallel()
	ready := []report.State{report.Ready}
	for name, c := range map[string]struct {
		prepare func(*harness.Env)
		want    []report.State
		// holds, if set, is what has to be true of the cluster afterwards.
		holds func(*harness.Env) bool
	}{
		"an install":  {prepare: scenarios["install"], want: ready},
		"an adoption": {prepare: scenarios["adoption"], want: ready},
		"an upgrade":  {prepare: scenarios["upgrade"], want: ready},
		"a migration": {prepare: scenarios["migration"], want: ready},
		"a prune":     {prepare: scenarios["prune"], want: ready},
		"a move":      {prepare: scenarios["move"], want: []report.State{report.Ready, report.Ready}},
		"a shared CRD whose owner is in a later wave": {
			prepare: func(e *harness.Env) { twoSources(e, -1, []fixture.CRD{e.Widget()}, []fixture.CRD{e.Widget()}) },
			want:    []report.State{report.Ready, report.Ready},
		},
		"a new revision waits behind a failed wave": {
			prepare: func(e *harness.Env) { behindAFailedWave(e, e.Widget().WithFields("added", "size"), e.Kind("Gadget")) },
			want:    []report.State{report.Failed, report.Waiting},
			holds:   func(e *harness.Env) bool { return len(specFields(e, e.Widget().Name())) == 1 },
		},
		"a prune waits behind a failed wave": {
			prepare: func(e *harness.Env) {
				behindAFailedWave(e, e.Widget())
				e.Report(failed, "sync") // The revision is Ready, and only its prune is left.
			},
			want:  []report.State{report.Failed, report.Ready},
			holds: func(e *harness.Env) bool { return e.CRD(e.Kind("Gadget").Name()) != nil },
		},
		"drift is repaired behind a failed wave": {
			prepare: func(e *harness.Env) {
				behindAFailedWave(e, e.Widget(), e.Kind("Gadget"))
				e.PatchCRD("kubectl-edit", e.Widget().Name(), addShortName)
			},
			want: []report.State{report.Failed, report.Ready}, holds: isRepaired,
		},
		"drift is repaired while the source is down": {
			prepare: func(e *harness.Env) {
				installWithPrecious(e, e.Widget())
				e.PatchCRD("kubectl-edit", e.Widget().Name(), addShortName)
				e.Must(os.Remove(filepath.Join(e.Dir, "crds.yaml")))
			},
			want: []report.State{report.Failed}, holds: isRepaired,
		},
		"drift is repaired while a new revision is blocked": {
			prepare: func(e *harness.Env) {
				installWithPrecious(e, e.Widget())
				e.PatchCRD("kubectl-edit", e.Widget().Name(), addShortName)
				oneSource(e, e.Widget().WithFields("other"), e.Kind("Added"))
			},
			want:  []report.State{report.Blocked},
			holds: func(e *harness.Env) bool { return isRepaired(e) && e.CRD(e.Kind("Added").Name()) == nil },
		},
		"a blocked repair holds up no other": {
			prepare: func(e *harness.Env) {
				installWithPrecious(e, e.Widget(), e.Kind("Gadget"))
				e.PatchCRD("kubectl-edit", e.Widget().Name(), addShortName)
				e.Apply("helm", fixture.YAML(e.Kind("Gadget").WithFields("size", "newer")))
			},
			want:  []report.State{report.Blocked},
			holds: func(e *harness.Env) bool { return isRepaired(e) && len(specFields(e, e.Kind("Gadget").Name())) == 2 },
		},
		"an observed and a suspended source": {
			prepare: func(e *harness.Env) {
				ship(e, e.Widget())
				e.WriteConfig("sources: [{name: a, observe: true, local: {path: crds.yaml}}, {name: b, suspend: true, local: {path: crds.yaml}}]")
			},
			want: []report.State{report.OutOfSync, report.Suspended},
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			prepare := func() {
				c.prepare(e)
				config, err := os.ReadFile(filepath.Join(e.Dir, "crdsync.yaml"))
				e.Must(err)
				e.WriteFile("crdsync.yaml", "interval: 200ms\n"+string(config))
				if e.CRD(e.Widget().Name()) != nil {
					e.AwaitCache(e.Widget().Name())
				}
			}
			finish := func() outcome {
				if c.holds != nil && !c.holds(e) {
					t.Error("the cluster is not as it should be")
				}
				return takeOutcome(e)
			}

			prepare()
			e.Run("sync")
			e.Run("sync") // As the daemon's next poll does.
			want := e.Report(done, "status")
			wantEqual(t, "states", states(want), c.want)
			synced := finish()

			prepare()
			d := e.Start()
			for _, src := range want.Sources {
				awaitSyncs(e, d, src.Name, src.State, 1)
			}
			// Each source gets to see what the others have done.
			for _, src := range want.Sources {
				awaitSyncs(e, d, src.Name, src.State, d.Metric(syncsSeries(src.Name, src.State))+2)
			}
			d.Stop()
			wantEqual(t, "the daemon's report", withoutTimes(e.Report(done, "status")), withoutTimes(want))
			if diff := gocmp.Diff(synced, finish(), cmpopts.IgnoreUnexported(inventory.Inventory{}), cmpopts.IgnoreFields(inventory.Entry{}, "UID")); diff != "" {
				t.Errorf("the cluster (-sync +daemon):\n%s", diff)
			}
		})
	}
}

func TestPlanAndSyncBothTellOfARepairBesideARevisionThatWaits(t *testing.T) {
	e := harness.New(t)
	gadget := e.Kind("Gadget")
	behindAFailedWave(e, e.Widget().WithFields("added", "size"))
	e.DeleteCRD(gadget.Name())
	for _, command := range []string{"plan", "sync"} {
		wantEqual(t, "whether the CRD is missing before "+command, e.CRD(gadget.Name()), nil)
		wantEqual(t, "the CRD in the finding", finding(e, e.Report(failed, command).Sources[1], report.Repaired).CRD, gadget.Name())
	}
	wantEqual(t, "fields", [][]string{specFields(e, gadget.Name()), specFields(e, e.Widget().Name())}, [][]string{{"size"}, {"size"}})
}

func TestSourcesThatUpgradeASharedCRDTogetherNeedOnlyOnePoll(t *testing.T) {
	e := harness.New(t)
	widget, wider := []fixture.CRD{e.Widget()}, []fixture.CRD{e.Widget().WithFields("added", "size")}
	twoSources(e, 0, widget, widget)
	e.WriteConfig("interval: 1h\nsources: [{name: a, local: {path: a.yaml}}, {name: b, local: {path: b.yaml}}]")
	d := e.Start("--webhook-token-file", e.WriteFile("token", "right"))
	before := e.AwaitState("b", report.Ready).Revision
	e.WriteFile("a.yaml", fixture.YAML(append(wider, e.Kind("Alfa"))...))
	e.WriteFile("b.yaml", fixture.YAML(append(wider, e.Kind("Bravo"))...))
	d.Request(http.MethodPost, d.URL+"/sync/a", "right")
	e.Eventually("b is Ready at its new revision", func() bool { return e.Inventory("b").Ready.ID != before })
}

func TestAHeldPruneGoesAheadOnceTheEarlierWaveIsReady(t *testing.T) {
	e := harness.New(t)
	behindAFailedWave(e, e.Widget())
	for _, command := range []string{"plan", "sync"} {
		wantRetained(e, e.Report(failed, command).Sources[1], e.Kind("Gadget"), "earlier wave")
	}
	e.WriteConfig(`sources:
  - {name: a, interval: 200ms, local: {path: a.yaml}}
  - {name: b, interval: 1h, wave: 1, prune: true, pruneAfter: 0, local: {path: b.yaml}}`)
	awaitSyncs(e, e.Start(), "b", report.Ready, 1)
	wantRetained(e, e.Inventory("b").Report, e.Kind("Gadget"), "earlier wave")
	e.WriteFile("a.yaml", fixture.YAML(e.Kind("Alfa")))
	awaitEvent(e, "Pruned", e.Kind("Gadget").Name())
}

func TestASourceThatIsWokenWhileItsGateIsUndecidedIsNotForgotten(t *testing.T) {
	e := harness.New(t)
	wider := e.Widget().WithFields("size", "colour")
	twoSources(e, 1, []fixture.CRD{e.Widget()}, []fixture.CRD{wider})
	e.WriteConfig("sources: [{name: a, interval: 200ms, local: {path: a.yaml}}, {name: b, interval: 1h, wave: 1, local: {path: b.yaml}}]")
	d := e.Start()
	awaitSyncs(e, d, "b", report.Blocked, 1)
	d.AwaitPolls("a", 16) // The wait for word of other sources ends with a sync of its own, which would hide the fault.
	// A later write keeps a at work while the watch tells b of the Widget.
	last := e.Kind("Last")
	last.Annotations = map[string]string{"crdsync.dev/wave": "1"}
	e.WriteFile("a.yaml", fixture.YAML(e.Kind("Alfa"), wider, last))
	e.AwaitState("b", report.Ready)
}

func TestASyncThatRebuildsAnInventoryPrunesNothingAfterAWaitForAnOwner(t *testing.T) {
	e := harness.New(t)
	shared, leaves := []fixture.CRD{e.Widget()}, e.Kind("Unused")
	twoSources(e, -1, nil, []fixture.CRD{leaves})
	e.Report(done, "sync")
	e.Must(e.Core.CoreV1().ConfigMaps(e.Namespace).Delete(t.Context(), "crdsync-b", metav1.DeleteOptions{}))
	twoSources(e, -1, shared, append(shared, e.Kind("Added")))
	wantRetained(e, e.Report(done, "sync").Sources[1], leaves, "rebuilt")
	wantPruned(e, e.Report(done, "sync").Sources[1], leaves)
}
