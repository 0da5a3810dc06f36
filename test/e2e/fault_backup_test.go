package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/faultproxy"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// lossySync has two CRDs to write, which both drop a value. The Widgets take two Secrets.
type lossySync struct {
	*harness.Env
	kinds []fixture.CRD
	specs map[string]any
}

func newLossySync(e *harness.Env) lossySync {
	item := "parts: {type: array, items: " + fixture.Fields("name", "colour") + "}"
	s := lossySync{Env: e, specs: map[string]any{}, kinds: []fixture.CRD{e.Widget().WithFields("size", "colour", item), e.Kind("Gadget").WithFields("size", "colour", item)}}
	s.sync(s.kinds...)
	for i, name := range []string{"first", "second", "small"} {
		crd, spec := s.kinds[0], fmt.Sprintf("{size: s, colour: %s}", noise(byte(i), 700<<10))
		if name == "small" {
			crd, spec = s.kinds[1], "{parts: [{name: a, colour: red}]}"
		}
		s.specs[name] = e.Apply("gitops", crd.Object("v1", name, spec)).Object["spec"]
	}
	item = "parts: {type: array, items: " + fixture.Fields("name") + "}"
	ship(e, s.kinds[0].WithFields("size", item), s.kinds[1].WithFields("size", item))
	return s
}

func (s lossySync) sync(crds ...fixture.CRD) {
	ship(s.Env, crds...)
	s.WriteConfig("sources: [{name: crds, local: {path: crds.yaml}, backup: required, allow: ['DataLoss:*']}]")
	s.Report(done, "sync")
}

// checkBackedUp runs in the proxy, where a test cannot be ended.
func (s lossySync) checkBackedUp() {
	for i, crd := range s.kinds {
		if slices.Contains(specFields(s.Env, crd.Name()), "colour") {
			continue
		}
		var list struct{ Backups []report.Backup }
		_ = json.Unmarshal([]byte(s.Run("backups", "-c", "crdsync.yaml", "-o", "json").Stdout), &list)
		whole := func(saved report.BackupCRD) bool {
			return saved.Name == crd.Name() && saved.Objects == 2-i && saved.Error == ""
		}
		if len(list.Backups) != 1 || !slices.ContainsFunc(list.Backups[0].CRDs, whole) {
			s.Errorf("%s is written, and the backups are %+v", crd.Name(), list.Backups)
		}
	}
}

// loseAndGoBack returns who owns what in the objects.
func (s lossySync) loseAndGoBack() (owners []map[string]string) {
	for _, crd := range s.kinds {
		touchAll(s.Env, crd, "v1")
	}
	s.sync(s.kinds...)
	for _, object := range s.objects() {
		if gocmp.Equal(object.Object["spec"], s.specs[object.GetName()]) {
			s.Fatalf("%s has lost nothing", object.GetName())
		}
		owners = append(owners, ownedFields(&object))
	}
	return owners
}

func (s lossySync) objects() []unstructured.Unstructured {
	return append(listAll(s.Env, s.kinds[0], "v1"), listAll(s.Env, s.kinds[1], "v1")...)
}

func (s lossySync) wantRestored(owners []map[string]string) {
	for i, object := range s.objects() {
		wantEqual(s, "whether "+object.GetName()+" is as it was", gocmp.Equal(object.Object["spec"], s.specs[object.GetName()]), true)
		wantEqual(s, "the managers' fields", ownedFields(&object), owners[i])
	}
	s.Unstore(s.kinds[0])
}

func TestOneMoreSyncAndRestoreFinishAfterAnyFault(t *testing.T) {
	restoring := []string{"restore", "crds", "-c", "crdsync.yaml"}
	counted := newLossySync(harness.New(t))
	inSync := faultsUpTo(faultproxy.Run(counted.Env, faultproxy.Fault{}, counted.checkBackedUp, "sync"), 1)
	wantEqual(t, "the Secrets", len(backupSecrets(counted.Env)), 3)
	owners := counted.loseAndGoBack()
	inRestore := faultsUpTo(faultproxy.Run(counted.Env, faultproxy.Fault{}, nil, restoring...), 2)
	counted.wantRestored(owners)

	for i, fault := range inSync {
		later := inRestore[i%len(inRestore)]
		t.Run(fmt.Sprintf("%s at write %d, and %s at write %d", fault.Kind, fault.AtWrite, later.Kind, later.AtWrite), func(t *testing.T) {
			s := newLossySync(harness.New(t))
			runWithFault(s.Env, fault, s.checkBackedUp, "sync")
			wantEqual(t, "the Secrets", len(backupSecrets(s.Env)), 3)
			owners := s.loseAndGoBack()
			runWithFault(s.Env, later, nil, restoring...)
			s.wantRestored(owners)
		})
	}
}
