package bench

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"

	"github.com/crdsync/crdsync/test/fixture"
)

// store puts objects of about 1 KB straight into etcd, as the API server stores
// them. Creating as many through the API would take longer than all else here.
func store(bn *bench, crd fixture.CRD, count int) {
	const batch = 100
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{bn.EtcdURL()}})
	bn.Must(err)
	defer etcd.Close()
	for first := 0; first < count; first += batch {
		var puts []clientv3.Op
		for i := first; i < first+batch; i++ {
			parts := strings.Repeat(`{"name":"a-part-of-the-whole","count":12},`, 8)
			puts = append(puts, clientv3.OpPut(fmt.Sprintf("/registry/%s/%s/%s/object-%d", crd.Group, crd.Resource("v1").Resource, bn.Namespace, i), fmt.Sprintf(
				`{"apiVersion":"%[1]s/v1","kind":%[2]q,"metadata":{"name":"object-%[3]d","namespace":%[4]q,"uid":"00000000-0000-0000-0000-%012[3]d","generation":1,`+
					`"creationTimestamp":"2026-01-01T00:00:00Z","labels":{"app":"shop"},"managedFields":[{"manager":"kubectl","operation":"Apply","apiVersion":"%[1]s/v1",`+
					`"time":"2026-01-01T00:00:00Z","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:size":{},"f:colour":{},"f:parts":{}}}}]},`+
					`"spec":{"size":%[5]q,"colour":"red","parts":[%[6]s{"name":"last"}]}}`,
				crd.Group, crd.Kind, i, bn.Namespace, strings.Repeat("x", 150), parts)))
		}
		_, err := etcd.Txn(bn.Context()).Then(puts...).Commit()
		bn.Must(err)
	}
}

func pagedList(bn *bench, resource schema.GroupVersionResource, want int) cost {
	bn.awaitIdleServer()
	started, listed := time.Now(), 0
	bn.Must(pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return bn.Dynamic.Resource(resource).List(ctx, options)
	}).EachListItem(bn.Context(), metav1.ListOptions{}, func(runtime.Object) error { listed++; return nil }))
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
		var checked, listed []cost
		for range 3 {
			listed = append(listed, pagedList(bn, crd.Resource("v1"), count))
			checked = append(checked, bn.crdsync(3, "plan", file))
		}
		checks[count], lists[count] = median(checked), median(listed)
		row(fmt.Sprintf("check of %d objects", count), checks[count])
		row(fmt.Sprintf("list of %d objects", count), fmt.Sprintf("%7.2f s", lists[count].wall.Seconds()))
	}
	row("time, of the list's", fmt.Sprintf("%.2f (target: at most 1.5)", ratio(checks[100_000].wall, lists[100_000].wall)))
	row("memory, of 10,000 objects'", fmt.Sprintf("%.2f (target: at most 1.3)", ratio(checks[100_000].peak, checks[10_000].peak)))
}
