package e2e

import (
	"context"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync"
	"github.com/crdsync/crdsync/sync/daemon"
	"github.com/crdsync/crdsync/test/harness"
)

func newSyncer(e *harness.Env) *sync.Syncer {
	syncer, err := sync.New(e.Config, sync.Options{Namespace: e.Namespace, Loader: source.NewLoader(source.Options{CacheDir: e.TempDir()})})
	e.Must(err)
	return syncer
}

func TestAGoProgramSyncsASourceLiteral(t *testing.T) {
	e := harness.New(t)
	syncer, sources := newSyncer(e), []config.Source{{Name: "crds", Local: &config.Local{Path: ship(e, e.Widget())}}}
	wantEqual(t, "planned", states(syncer.Plan(t.Context(), sources)), []report.State{report.OutOfSync})
	wantEqual(t, "synced", states(syncer.Sync(t.Context(), sources)), []report.State{report.Ready})
	wantEqual(t, "fields", specFields(e, e.Widget().Name()), []string{"size"})
}

func TestAGoProgramIsToldOfNamesThatAreMissingOrRepeated(t *testing.T) {
	e := harness.New(t)
	local := &config.Local{Path: ship(e, e.Widget())}
	for _, sources := range [][]config.Source{{{Local: local}}, {{Name: "a", Local: local}, {Name: "a", Local: local}}} {
		wantText(t, newSyncer(e).Sync(t.Context(), sources).Error, "give each its own")
	}
	wantEqual(t, "the CRD", e.CRD(e.Widget().Name()), nil)
}

//nolint:staticcheck // Programs that were written against the deprecated names have to keep working.
func TestAGoProgramDrivesOneSourceByTheDeprecatedNames(t *testing.T) {
	e := harness.New(t)
	syncer, src := newSyncer(e), config.Source{Name: "crds", Local: &config.Local{Path: ship(e, e.Widget())}}
	reconcile := func(target *sync.Target, turn sync.Turn) report.Source {
		result, overtaken := syncer.Reconcile(t.Context(), target, []*sync.Target{target}, turn)
		wantEqual(t, "overtaken", overtaken, false)
		return result
	}

	polled := syncer.Poll(t.Context(), src).As(source.Member{Source: src})
	e.Must(polled.Err())
	wantEqual(t, "new, shipped and hidden", []bool{polled.IsNew(), polled.Ships(e.Widget().Name()), polled.IsHidden()}, []bool{true, true, false})
	held := reconcile(polled, sync.Hold)
	wantEqual(t, "held", []any{held.State, polled.HoldsLaterWaves(held.State), e.CRD(e.Widget().Name()) == nil}, []any{report.Waiting, true, true})
	wantEqual(t, "written", reconcile(polled, sync.Write).State, report.Ready)
	wantEqual(t, "fingerprint", e.Inventory("crds").Ready.Fingerprint, polled.Fingerprint())

	e.PatchCRD("kubectl-edit", e.Widget().Name(), addShortName)
	e.AwaitCache(e.Widget().Name())
	recalled := syncer.Recall(t.Context(), src)
	wantEqual(t, "overlaps", recalled.Overlaps(polled), true)
	wantEqual(t, "the repair's error", reconcile(recalled, sync.RepairOnly).Error, "")
	wantEqual(t, "repaired", isRepaired(e), true)
}

// panickingCluster stands for a bug anywhere below a poll.
type panickingCluster struct{ source.Cluster }

func (panickingCluster) Get(context.Context, schema.GroupResource, string, string) (*unstructured.Unstructured, error) {
	panic("a bug")
}

func TestAPanicInAPollFailsOnlyItsSource(t *testing.T) {
	e := harness.New(t)
	cfg := &config.Config{Namespace: e.Namespace, Sources: []config.Source{
		{Name: "broken", HTTP: &config.HTTP{URL: "https://127.0.0.1:1/crds.yaml"}, Auth: &config.Auth{Secret: "login"}},
		{Name: "crds", Local: &config.Local{Path: ship(e, e.Widget())}},
	}}
	loader := source.NewLoader(source.Options{CacheDir: t.TempDir(), Cluster: panickingCluster{}})
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() {
		stopped <- daemon.Run(ctx, daemon.Options{
			LoadConfig: func() (*config.Config, error) { return cfg, nil },
			Connect:    func() (*rest.Config, error) { return e.Config, nil },
			NewLoader:  func(*config.Config) (*source.Loader, error) { return loader, nil },
		})
	}()
	wantText(t, e.AwaitState("broken", report.Failed).Error, "internal error: a bug")
	e.AwaitState("crds", report.Ready)
	cancel()
	e.Must(<-stopped)
}
