package target

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/progress"
)

var errNotPolled = errors.New("the source has not been polled yet")

// Poller makes Targets. It writes nothing to the cluster.
type Poller struct {
	Loader *source.Loader
	Store  *inventory.Store
	// ToolVersion is part of each fingerprint, so that a new crdsync renders every source again.
	ToolVersion string
	// CacheReady renders the Ready revision too if the cache lacks it, so that a repair will not need the source.
	CacheReady bool
}

// Expand puts each glob's matches in its place.
func (p *Poller) Expand(ctx context.Context, sources []config.Source) []source.Member {
	return p.Loader.ExpandWith(ctx, sources, p.Store)
}

func (p *Poller) newTarget(src config.Source) *Target {
	src.Interval = cmp.Or(src.Interval, config.Default().Interval)
	return &Target{Source: src, CRDs: map[string]CRD{}, Owned: sets.New[string](), loader: p.Loader}
}

// FromInventory returns what a source ships by its inventory alone, and that
// inventory if it could be read. It stands in for a source that has not been polled.
func (p *Poller) FromInventory(ctx context.Context, view *cluster.View, src config.Source) (*Target, *inventory.Inventory) {
	t := p.newTarget(src)
	live, err := view.CRDs(ctx, time.Time{})
	var inv *inventory.Inventory
	if err == nil {
		inv, err = p.Store.Get(ctx, src.Name)
	}
	if err != nil {
		t.Err = err
		return t, nil
	}
	AddMarked(inv, live)
	t.Err, t.fingerprints, t.hasHistory = errNotPolled, fingerprintsIn(inv), HasHistory(inv)
	for name, entry := range inv.CRDs {
		if entry.Departure == nil && src.Selects(name) {
			t.CRDs[name] = CRD{Digest: entry.Digest}
			t.Owned.Insert(name)
		}
	}
	for name, entry := range inv.Shared {
		t.CRDs[name] = CRD{Digest: entry.Digest}
	}
	return t, inv
}

// Poll resolves a source, and renders it unless its inventory already has the result.
func (p *Poller) Poll(ctx context.Context, view *cluster.View, src config.Source) *Target {
	started := time.Now()
	ctx, cancel := limit.Time(ctx, src.Timeout, 0)
	defer cancel()
	serverVersion, err := view.ServerVersion(ctx)
	if err != nil {
		t := p.newTarget(src)
		t.Err, t.Polled, t.Took = limit.Explain(ctx, err), started, time.Since(started)
		return t
	}
	t, inv := p.FromInventory(ctx, view, src)
	if inv != nil && !src.Suspend {
		progress.Report(ctx, progress.Step{Stage: progress.Fetching})
		t.Err = limit.Explain(ctx, limit.Recover(func() error { return p.resolve(ctx, t, inv, serverVersion) }))
	}
	t.Polled, t.Took = started, time.Since(started)
	return t
}

func (p *Poller) resolve(ctx context.Context, t *Target, inv *inventory.Inventory, serverVersion string) error {
	rev, err := p.Loader.Resolve(ctx, t.Source)
	if err != nil {
		return err
	}
	fingerprint := sha256.Sum256(fmt.Appendf(nil, "%q", []string{rev.Locator, rev.Version, rev.ID, rev.Inputs, serverVersion, p.ToolVersion}))
	t.Revision = inventory.Revision{Locator: rev.Locator, Path: rev.Path, Version: rev.Version, ID: rev.ID, Fingerprint: fmt.Sprintf("%x", fingerprint[:16])}
	t.resolved, t.serverVersion = rev, serverVersion
	t.IsNew = !t.IsReadyIn(inv)

	// A chart's own version takes a render to find.
	recorded := t.Revision
	recorded.Version, recorded.ChartVersion = cmp.Or(recorded.Version, inv.Ready.Version), inv.Ready.ChartVersion
	if inv.Intact && inv.Ready == recorded && !keptNewer(inv) {
		t.Revision, t.CRDs = inv.Ready, ReadyCRDs(inv)
		if p.CacheReady && !p.isCached(t.CRDs) {
			_, _ = t.render(ctx) // The revision is known to be good, and only a repair needs the copy.
		}
		return nil
	}
	bundle, err := t.render(ctx)
	if err != nil {
		return err
	}
	t.Bundle, t.Revision.Version = bundle, bundle.Version
	if !semtag.Same(bundle.ChartVersion, bundle.Version) {
		t.Revision.ChartVersion = bundle.ChartVersion
	}
	t.CRDs = make(map[string]CRD, len(bundle.CRDs))
	for _, crd := range bundle.CRDs {
		t.CRDs[crd.Name] = CRD{Digest: crd.Digest, Notes: NotesOn(crd), CoWriter: crd.CoWriter}
	}
	if t.keepsNewer(inv) {
		t.keep(inv)
	}
	return nil
}

func (p *Poller) isCached(crds map[string]CRD) bool {
	for _, crd := range crds {
		if !p.Loader.Has(crd.Digest) {
			return false
		}
	}
	return true
}

// NotesOn returns the informing findings that take a render to find.
func NotesOn(crd source.CRD) []inventory.Note {
	var notes []inventory.Note
	if len(crd.UnknownFields) > 0 {
		notes = append(notes, inventory.Note{Code: report.UnknownField, Message: fmt.Sprintf(
			"Left out %s of %s, which the API does not know. Fix it in the source.", prose.List(crd.UnknownFields, 5), crd.File)})
	}
	if crd.NeighbourWrites != "" {
		notes = append(notes, inventory.Note{Code: report.NeighbourWrites, Message: crd.NeighbourWrites})
	}
	if crd.NotVerified != "" {
		notes = append(notes, inventory.Note{Code: report.NotVerified, Message: crd.NotVerified})
	}
	return notes
}
