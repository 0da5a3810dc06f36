package harness

import (
	"context"
	"encoding/json"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/test/fixture"
)

func (e *Env) etcd() *clientv3.Client {
	e.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{e.EtcdURL()}})
	e.Must(err)
	return client
}

// Store puts objects named object-0 and so on straight into etcd, as the API server
// stores what "kubectl" applied. To create as many through the API takes too long.
// spec is JSON.
func (e *Env) Store(crd fixture.CRD, version string, count int, spec string) {
	e.Helper()
	e.StoreEach(crd, version, count, func(int) string { return spec })
}

// StoreEach is Store for specs that have the same fields and size, and differ in their values.
func (e *Env) StoreEach(crd fixture.CRD, version string, count int, specOf func(i int) string) {
	e.Helper()
	spec := specOf(0)
	var fields map[string]json.RawMessage
	e.Must(json.Unmarshal([]byte(spec), &fields))
	owned := map[string]struct{}{}
	for name := range fields {
		owned["f:"+name] = struct{}{}
	}
	fieldsV1, err := json.Marshal(owned)
	e.Must(err)

	etcd := e.etcd()
	defer etcd.Close()
	// etcd limits a transaction's size and its number of operations.
	batch := min(max((1<<20)/(len(spec)+600), 1), 100)
	for first := 0; first < count; first += batch {
		var puts []clientv3.Op
		for i := first; i < min(first+batch, count); i++ {
			puts = append(puts, clientv3.OpPut(fmt.Sprintf("/registry/%s/%s/%s/object-%d", crd.Group, crd.Resource(version).Resource, e.Namespace, i), fmt.Sprintf(
				`{"apiVersion":%[1]q,"kind":%[2]q,"metadata":{"name":"object-%[3]d","namespace":%[4]q,"uid":"00000000-0000-0000-0000-%012[3]d","generation":1,`+
					`"creationTimestamp":"2026-01-01T00:00:00Z","labels":{"app":"shop"},"managedFields":[{"manager":"kubectl","operation":"Apply","apiVersion":%[1]q,`+
					`"time":"2026-01-01T00:00:00Z","fieldsType":"FieldsV1","fieldsV1":{"f:spec":%[5]s}}]},"spec":%[6]s}`,
				crd.Group+"/"+version, crd.Kind, i, e.Namespace, fieldsV1, specOf(i))))
		}
		_, err := etcd.Txn(e.Context()).Then(puts...).Commit()
		e.Must(err)
	}
}

// StoreCRD puts a CRD straight into etcd. Only that can still make one as apiextensions.k8s.io/v1beta1 did.
func (e *Env) StoreCRD(crd *crdspec.CRD) {
	e.Helper()
	crd.UID, crd.Generation, crd.CreationTimestamp = uuid.NewUUID(), 1, metav1.Now()
	data, err := json.Marshal(crd)
	e.Must(err)
	etcd := e.etcd()
	defer etcd.Close()
	_, err = etcd.Put(e.Context(), "/registry/apiextensions.k8s.io/customresourcedefinitions/"+crd.Name, string(data))
	e.Must(err)
	e.AwaitEstablished(crd.Name)
}

// Unstore removes a kind's objects at once, so that other tests need not list them.
func (e *Env) Unstore(crd fixture.CRD) {
	e.Helper()
	etcd := e.etcd()
	defer etcd.Close()
	_, err := etcd.Delete(context.WithoutCancel(e.Context()), fmt.Sprintf("/registry/%s/%s/", crd.Group, crd.Resource("").Resource), clientv3.WithPrefix())
	e.Must(err)
}

// Compact has etcd drop all but its present state.
func (e *Env) Compact() {
	e.Helper()
	etcd := e.etcd()
	defer etcd.Close()
	written, err := etcd.Put(e.Context(), "/compacted", "")
	e.Must(err)
	_, err = etcd.Compact(e.Context(), written.Header.Revision, clientv3.WithCompactPhysical())
	e.Must(err)
}
