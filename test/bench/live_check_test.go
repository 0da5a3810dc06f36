package bench

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
)

// store makes objects of about 1 KB.
func store(bn *bench, crd fixture.CRD, count int) {
	parts := strings.Repeat(`{"name":"a-part-of-the-whole","count":12},`, 8)
	bn.Store(crd, "v1", count, fmt.Sprintf(`{"size":%q,"colour":"red","parts":[%s{"name":"last"}]}`, strings.Repeat("x", 150), parts))
}

func countByPages(bn *bench, resource schema.GroupVersionResource) (listed int) {
	bn.Must(pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return bn.Dynamic.Resource(resource).List(ctx, options)
	}).EachListItem(bn.Context(), metav1.ListOptions{}, func(runtime.Object) error { listed++; return nil }))
	return listed
}

func pagedList(bn *bench, resource schema.GroupVersionResource, want int) cost {
	bn.awaitIdleServer()
	started := time.Now()
	listed := countByPages(bn, resource)
	if listed != want {
		bn.Fatalf("listed %d objects of %d", listed, want)
	}
	return cost{wall: time.Since(started)}
}

func BenchmarkLiveCheck(b *testing.B) {
	const parts = "parts: {type: array, items: {type: object, properties: {name: {type: string}, count: {type: integer}}}}"
	bn := newBench(b)
	checks, lists := map[int]cost{}, map[int]cost{}
	for _, count := range []int{10_000, 100_000} {
		name := fmt.Sprint("objects", count)
		crd := bn.Kind(fmt.Sprint("Widget", count)).WithFields("size", "colour", parts)
		store(bn, crd, count)
		bn.crdsync(0, "sync", bn.WriteFile(name+".yaml", fixture.YAML(crd)))
		file := bn.WriteFile(name+".yaml", fixture.YAML(crd.WithFields("size", parts)))
		// Also fills the server's cache, so that both sides are served alike.
		if found := bn.Source(3, "plan", file).Findings[0]; found.Count != count {
			b.Fatalf("the check found %d objects of %d: %s", found.Count, count, found.Message)
		}
		var checked, released, listed []cost
		for range 3 {
			listed = append(listed, pagedList(bn, crd.Resource("v1"), count))
			checked = append(checked, bn.crdsync(3, "plan", file))
			released = append(released, bn.release(3, "plan", file))
		}
		checks[count], lists[count] = median(checked), median(listed)
		row(fmt.Sprintf("check of %d objects", count), checks[count])
		row("the release's check", median(released))
		row(fmt.Sprintf("list of %d objects", count), fmt.Sprintf("%7.2f s", lists[count].wall.Seconds()))
	}
	row("time, of the list's", fmt.Sprintf("%.2f (target: at most 1.5)", ratio(checks[100_000].wall, lists[100_000].wall)))
	row("memory, of 10,000 objects'", fmt.Sprintf("%.2f (target: at most 1.3)", ratio(checks[100_000].peak, checks[10_000].peak)))
}

func BenchmarkBackup(b *testing.B) {
	const objects = 100_000
	random := rand.NewChaCha8([32]byte{})
	for name, text := range map[string]func(int) string{
		"alike": func(i int) string { return fmt.Sprintf("%s%010d", strings.Repeat("a-part-of-the-whole,", 27), i) },
		"random": func(int) string {
			data := make([]byte, 412)
			_, _ = random.Read(data)
			return base64.RawURLEncoding.EncodeToString(data)
		},
	} {
		b.Run(name, func(b *testing.B) {
			bn := newBench(b)
			crd := bn.Widget().WithFields("size", "colour")
			bn.StoreEach(crd, "v1", objects, func(i int) string { return fmt.Sprintf(`{"colour":"red","size":%q}`, text(i)) })
			// No object is written, so each time that the field returns, its values do.
			drop := func(flags ...string) cost {
				bn.crdsync(0, "sync", bn.WriteFile("crds.yaml", fixture.YAML(crd)))
				return bn.crdsync(0, append([]string{"sync", bn.WriteFile("crds.yaml", fixture.YAML(crd.WithFields("size"))), "--allow", "DataLoss:*"}, flags...)...)
			}
			var checks, without, with, added []cost
			for range 3 {
				off, on := drop("--backup", "off"), drop("--backup", "required")
				bn.crdsync(0, "sync", bn.WriteFile("crds.yaml", fixture.YAML(crd)))
				checks = append(checks, bn.crdsync(3, "plan", bn.WriteFile("crds.yaml", fixture.YAML(crd.WithFields("size")))))
				without, with, added = append(without, off), append(with, on), append(added, cost{wall: on.wall - off.wall})
			}
			everyObject := bn.crdsync(3, "plan", "crds.yaml", "--all-objects")
			var listed struct{ Backups []report.Backup }
			bn.Must(json.Unmarshal([]byte(bn.Expect(0, "backups", "-o", "json", "--inventory-namespace", bn.Namespace).Stdout), &listed))
			if len(listed.Backups) != len(with) || listed.Backups[0].CRDs[0].Objects != objects {
				b.Fatalf("the backups are %+v", listed.Backups)
			}
			row("check of 100,000 objects", median(checks))
			row("with --all-objects", everyObject)
			row("sync without a backup", median(without))
			row("sync with a backup", median(with))
			row("time added, of the check's", fmt.Sprintf("%.2f (target: at most 0.5)", ratio(median(added).wall, median(checks).wall)))
			row("most memory", fmt.Sprintf("%d MiB (target: under 256)", slices.MaxFunc(with, func(a, b cost) int { return cmp.Compare(a.peak, b.peak) }).peak/mebibyte))
		})
	}
}
