// Package reconcile takes one source from a Target to a report: it reads the
// inventory, plans, applies, prunes and records.
package reconcile

import (
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/apply"
	"github.com/crdsync/crdsync/sync/internal/backup"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/conversion"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/plan"
	"github.com/crdsync/crdsync/sync/internal/restore"
	"github.com/crdsync/crdsync/sync/internal/target"
	"github.com/crdsync/crdsync/sync/internal/waves"
)

// Options configure a Reconciler. sync.Options documents them.
type Options struct {
	Namespace        string
	Loader           *source.Loader
	ToolVersion      string
	WatchedCRDs      func() []*cluster.Metadata
	DerivedNames     bool
	Diff, AllObjects bool
}

// Reconciler is safe for concurrent use on different sources.
type Reconciler struct {
	Poller   *target.Poller
	Backups  *backup.Store
	Restorer *restore.Restorer

	opts        Options
	host        string
	client      *cluster.Client
	store       *inventory.Store
	planner     *plan.Planner
	applier     *apply.Applier
	conversions *conversion.Monitor
}

// New returns a Reconciler. It makes no request.
func New(restConfig *rest.Config, opts Options) (*Reconciler, error) {
	client, err := cluster.New(restConfig)
	if err != nil {
		return nil, err
	}
	store, err := inventory.NewStore(restConfig, opts.Namespace)
	if err != nil {
		return nil, err
	}
	backups, err := backup.NewStore(restConfig, opts.Namespace)
	if err != nil {
		return nil, err
	}
	schemas, repairs, conversions := limit.NewSchemas(), new(plan.Repairs), conversion.NewMonitor(client)
	return &Reconciler{
		Poller:   &target.Poller{Loader: opts.Loader, Store: store, ToolVersion: opts.ToolVersion, CacheReady: opts.WatchedCRDs != nil},
		Backups:  backups,
		Restorer: &restore.Restorer{Client: client, Backups: backups},
		planner: &plan.Planner{
			Client: client, Store: store, Schemas: schemas, Repairs: repairs, Conversions: conversions, Backups: backups,
			Diff: opts.Diff, AllObjects: opts.AllObjects,
		},
		applier: &apply.Applier{Client: client, Store: store, Schemas: schemas, Repairs: repairs},
		opts:    opts, host: restConfig.Host, client: client, store: store, conversions: conversions,
	}, nil
}

// NewView returns a view of the cluster, for the sources that are reconciled together.
func (r *Reconciler) NewView() *cluster.View {
	return cluster.NewView(r.client, r.opts.WatchedCRDs)
}

// Request asks for one source to be reconciled.
type Request struct {
	Target *target.Target
	// Peers is every source of the config, the target's included, in the file's order.
	Peers []*target.Target
	View  *cluster.View
	// After is when the last write ended that this one builds on.
	After time.Time
	Gate  waves.Gate
	// DryRun writes nothing, not even the inventory. Planned is then the CRDs that a sync would have written by now.
	DryRun  bool
	Planned sets.Set[string]
	// Previous is the source's last result under the same settings, if there is one.
	Previous Result
}

func (req Request) isReadOnly() bool {
	return req.DryRun || req.Target.Source.Observe
}

// Result is where a source stands after it was reconciled.
type Result struct {
	Target *target.Target
	Report report.Source
	// Inventory is nil if it could not be read.
	Inventory *inventory.Inventory
	// Wrote says that CRDs were written or deleted, and Changed names the written ones. In a dry run, they would have been.
	Wrote   bool
	Changed []string
	// CreatedAt is apply.Result's, of this sync or else of an earlier one.
	CreatedAt time.Time
	// Awaited is the shared CRD that the source is Waiting for.
	Awaited plan.Awaited
	// Overtaken says that another sync has written the inventory, so that the source has to be polled again.
	Overtaken bool

	live    cluster.CRDs
	written cluster.CRDs
	// rebuilt is the CRDs that carry the source's marks, and that its inventory lacked.
	rebuilt sets.Set[string]
	// reusable is for the next plan, and beforeWait the steps that were applied before the source had to wait for an owner.
	reusable, beforeWait []plan.Step
	// steppingStone is the last search for one, if that came to an end.
	steppingStone *steppingStone
}

// HoldsLaterWaves reports whether the result keeps later waves from being written.
func (res Result) HoldsLaterWaves() bool {
	return res.Target.IsActive() && waves.Holds(res.Report.State, res.Awaited.LaterWave)
}

func (res *Result) fail(err error) {
	res.Report.State = report.Failed
	res.addError(err)
}

func (res *Result) addError(err error) {
	res.Overtaken = res.Overtaken || errors.Is(err, inventory.ErrOvertaken)
	res.Report.Error = strings.TrimPrefix(res.Report.Error+"; "+err.Error(), "; ")
}

func (res *Result) inputFor(req Request, t *target.Target) plan.Input {
	return plan.Input{Target: t, Peers: req.Peers, Inventory: res.Inventory, Live: res.live, Earlier: req.Previous.reusable}
}

// open reads the cluster's CRDs and the source's inventory.
func (r *Reconciler) open(ctx context.Context, req Request) Result {
	t := req.Target
	res := Result{Target: t, CreatedAt: req.Previous.CreatedAt, Report: report.Source{Name: t.Source.Name, Version: t.Offered().Version, Revision: t.Offered().ID}}
	ctx, cancel := limit.Time(ctx, t.Source.Timeout, 0)
	defer cancel()
	live, err := req.View.CRDs(ctx, req.After)
	var inv *inventory.Inventory
	if err == nil {
		inv, err = r.store.Get(ctx, t.Source.Name)
	}
	if err == nil && r.opts.DerivedNames {
		err = t.CheckLocator(inv)
	}
	if err == nil && !req.isReadOnly() && t.IsOutdatedBy(inv) {
		err = inventory.ErrOvertaken
	}
	if err != nil {
		res.fail(limit.Explain(ctx, err))
		return res
	}
	inv.Release, res.Report.InstalledVersion = source.ReleaseOf(t.Source), inv.Ready.Version
	res.Inventory, res.live, res.written, res.rebuilt = inv, live, cluster.CRDs{}, target.AddMarked(inv, live)
	// The sync that goes on after a wait for an owner is still the one that rebuilt these.
	if req.Previous.Awaited.Owner != "" {
		res.rebuilt = res.rebuilt.Union(req.Previous.rebuilt)
	}
	return res
}
