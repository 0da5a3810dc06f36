package bench

import (
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
)

func awaitReady(bn *bench, source string) {
	for bn.Inventory(source).Report.State != report.Ready {
		if last := bn.Inventory(source).Report; last.State == report.Failed || last.State == report.Blocked {
			bn.Fatalf("%s is %s: %s %v", source, last.State, last.Error, last.Findings)
		}
		time.Sleep(time.Second)
	}
}

func BenchmarkDaemonOnTheLargeSet(b *testing.B) {
	bn := newBench(b)
	bn.WriteConfig("interval: 5s\ntimeout: 30m\nsources: [{name: large, local: {path: %s}}]", largeSet(bn))
	started := time.Now()
	d := bn.Start()
	peak := watchMemory(d.Process.Pid)
	awaitReady(bn, "large")
	row("install", fmt.Sprintf("%d CRDs in %.0f s", len(bn.Inventory("large").CRDs), time.Since(started).Seconds()))
	d.AwaitPolls("large", 2)
	row("peak, with the render", fmt.Sprintf("%d MiB (target: under 512)", peak()/mebibyte))

	idle := watchMemory(d.Process.Pid)
	d.AwaitPolls("large", 10)
	row("idle, most in ten polls", fmt.Sprintf("%d MiB (target: under 128)", idle()/mebibyte))
}

// BenchmarkRepairOfTheLargeSet edits every CRD while the daemon is frozen, so that it learns of all the edits at once.
func BenchmarkRepairOfTheLargeSet(b *testing.B) {
	bn := newBench(b)
	bn.WriteConfig("interval: 1h\ntimeout: 30m\nsources: [{name: large, local: {path: %s}}]", largeSet(bn))
	d := bn.Start()
	awaitReady(bn, "large")
	bn.awaitIdleServer()

	crds := metadata.NewForConfigOrDie(bn.Config).Resource(crdspec.Resource)
	edited := map[string]int64{}
	bn.Must(d.Process.Signal(syscall.SIGSTOP))
	for name := range bn.Inventory("large").CRDs {
		crd, err := crds.Patch(b.Context(), name, types.MergePatchType, []byte(`{"spec": {"names": {"categories": ["drifted"]}}}`), metav1.PatchOptions{FieldManager: "kubectl-edit"})
		bn.Must(err)
		edited[name] = crd.Generation
	}
	bn.awaitIdleServer()

	peak, started := watchMemory(d.Process.Pid), time.Now()
	bn.Must(d.Process.Signal(syscall.SIGCONT))
	// The inventory has a CRD's new generation once the repair is written and usable.
	for left := maps.Clone(edited); len(left) > 0; time.Sleep(time.Second) {
		inv := bn.Inventory("large")
		maps.DeleteFunc(left, func(name string, generation int64) bool { return inv.CRDs[name].Generation > generation })
		if time.Since(started) > 30*time.Minute {
			b.Fatalf("%d CRDs were not repaired; the source is %s: %s", len(left), inv.Report.State, inv.Report.Error)
		}
	}
	awaitReady(bn, "large")
	row("repair", fmt.Sprintf("%d CRDs in %.0f s", len(edited), time.Since(started).Seconds()))
	row("peak while repairing", fmt.Sprintf("%d MiB (target: under 256)", peak()/mebibyte))

	for name := range edited {
		if slices.Contains(bn.CRD(name).Spec.Names.Categories, "drifted") {
			b.Errorf("%s still has the edit", name)
		}
	}
}

func BenchmarkRepair(b *testing.B) {
	const edits = 20
	bn := newBench(b)
	bn.WriteFile("platform.yaml", platformSet(bn))
	bn.WriteConfig("interval: 1h\nsources: [{name: platform, local: {path: platform.yaml}}]")
	bn.Start()
	awaitReady(bn, "platform")

	crds := metadata.NewForConfigOrDie(bn.Config).Resource(crdspec.Resource)
	names := slices.Sorted(maps.Keys(bn.Inventory("platform").CRDs))
	var repairs []cost
	for i := range edits {
		name := names[i*len(names)/edits]
		bn.awaitIdleServer()
		edited, err := crds.Patch(b.Context(), name, types.MergePatchType, []byte(`{"spec": {"names": {"shortNames": ["drifted"]}}}`), metav1.PatchOptions{FieldManager: "kubectl-edit"})
		bn.Must(err)
		started := time.Now()
		for generation := edited.Generation; generation <= edited.Generation; time.Sleep(samplePace) {
			cached, err := crds.Get(b.Context(), name, metav1.GetOptions{ResourceVersion: "0"})
			bn.Must(err)
			if generation = cached.Generation; time.Since(started) > time.Minute {
				b.Fatalf("%s was not repaired", name)
			}
		}
		repairs = append(repairs, cost{wall: time.Since(started)})
	}
	row("median time to repair", fmt.Sprintf("%.2f s (target: under 1)", median(repairs).wall.Seconds()))
	row("longest", fmt.Sprintf("%.2f s", repairs[edits-1].wall.Seconds()))
}
