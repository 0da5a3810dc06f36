package sync

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// Target is what a source ships, as of one poll.
type Target struct {
	src      config.Source
	revision inventory.Revision
	// err says why the source could not be rendered. ships then comes from its inventory.
	err error
	// ships is the CRDs that the source asks for, by name.
	ships map[string]shipped
	// owned is those that its inventory had at the poll.
	owned  sets.Set[string]
	isNew  bool
	polled time.Time
	took   time.Duration
	member membership
	// knew is the fingerprints of the revisions that the inventory had at the poll.
	knew []string
	// awaitsLaterWave is set by a run that ends Waiting for a CRD from one.
	awaitsLaterWave atomic.Bool
	// bundle is nil if the render was skipped.
	bundle *source.Bundle
	// render is nil if the source is out of reach.
	render func(context.Context) (*source.Bundle, error)
}

type shipped struct {
	digest string
	notes  []inventory.Note
}

// Err says why the source could not be resolved or rendered.
func (t *Target) Err() error { return t.err }

// IsNew reports whether the revision differed from the Ready one at the poll.
func (t *Target) IsNew() bool { return t.isNew }

// Fingerprint changes whenever the render may.
func (t *Target) Fingerprint() string { return t.revision.Fingerprint }

// Ships reports whether the source asks for the named CRD.
func (t *Target) Ships(crd string) bool {
	_, ok := t.ships[crd]
	return ok
}

// Poll resolves a source, and renders it unless its inventory already has the
// result. It writes nothing to the cluster.
func (s *Syncer) Poll(ctx context.Context, src config.Source) *Target {
	now, err := s.look(ctx, src.Timeout)
	if err != nil {
		return &Target{src: src, err: err}
	}
	return s.poll(ctx, src, now)
}

// Recall returns what a source ships by its inventory alone. It stands in for a
// source that has not been polled yet.
func (s *Syncer) Recall(ctx context.Context, src config.Source) *Target {
	live, err := s.liveCRDs(ctx)
	if err != nil {
		return &Target{src: src, err: err}
	}
	target, _ := s.recall(ctx, src, live)
	return target
}

// Overlaps reports whether the two sources ship a CRD of the same name.
func (t *Target) Overlaps(other *Target) bool {
	for name := range t.ships {
		if other.Ships(name) {
			return true
		}
	}
	return false
}

var errNotPolled = errors.New("the source has not been polled yet")

func (s *Syncer) recall(ctx context.Context, src config.Source, live map[string]*cluster.Metadata) (*Target, *inventory.Inventory) {
	t := &Target{src: src, ships: map[string]shipped{}, owned: sets.New[string]()}
	inv, err := s.store.Get(ctx, src.Name)
	if err != nil {
		t.err = err
		return t, nil
	}
	t.err, t.knew = errNotPolled, fingerprintsIn(inv)
	addMarked(inv, live)
	t.member.hasHistory = hasHistory(inv)
	for name, entry := range inv.CRDs {
		if entry.Departure == nil && src.Selects(name) {
			t.ships[name] = shipped{digest: entry.Digest}
			t.owned.Insert(name)
		}
	}
	for name, entry := range inv.Shared {
		t.ships[name] = shipped{digest: entry.Digest}
	}
	return t, inv
}

func (s *Syncer) poll(ctx context.Context, src config.Source, now *snapshot) *Target {
	started := time.Now()
	ctx, _, cancel := withDeadline(ctx, src.Timeout, 0)
	defer cancel()
	t, inv := s.recall(ctx, src, now.crds)
	if t.polled = started; inv != nil && !src.Suspend {
		s.tell(Progress{Source: src.Name, Stage: Fetching})
		t.err = withCause(ctx, s.resolve(ctx, t, inv, now.serverVersion))
		t.took = time.Since(started)
	}
	return t
}

func (s *Syncer) resolve(ctx context.Context, t *Target, inv *inventory.Inventory, serverVersion string) error {
	rev, err := s.opts.Loader.Resolve(ctx, t.src)
	if err != nil {
		return err
	}
	fingerprint := sha256.Sum256(fmt.Appendf(nil, "%q", []string{rev.Locator, rev.Version, rev.ID, rev.Inputs, serverVersion, s.opts.ToolVersion}))
	t.revision = inventory.Revision{Locator: rev.Locator, Path: rev.Path, Version: rev.Version, ID: rev.ID, Fingerprint: fmt.Sprintf("%x", fingerprint[:16])}
	t.render = func(ctx context.Context) (*source.Bundle, error) {
		return s.opts.Loader.Render(ctx, rev, serverVersion)
	}
	t.isNew = !isCurrent(inv, t.revision)

	// A chart's own version takes a render to find.
	recorded := t.revision
	recorded.Version = cmp.Or(recorded.Version, inv.Ready.Version)
	if inv.Intact && inv.Ready == recorded {
		t.revision, t.ships = inv.Ready, readyCRDs(inv)
		if s.opts.WatchedCRDs != nil && !s.cached(t.ships) {
			// Only so that a repair will not need the source. The render is known to be good.
			_, _ = t.render(ctx)
		}
		return nil
	}
	bundle, err := t.render(ctx)
	if err != nil {
		return err
	}
	t.bundle, t.revision.Version = bundle, bundle.Version
	t.ships = make(map[string]shipped, len(bundle.CRDs))
	for _, crd := range bundle.CRDs {
		t.ships[crd.Name] = shipped{digest: crd.Digest, notes: notesOn(crd)}
	}
	return nil
}

// isCurrent reports whether a revision is the Ready one, with no other partly written over it.
func isCurrent(inv *inventory.Inventory, revision inventory.Revision) bool {
	return inv.Ready.Fingerprint != "" && inv.Ready.Fingerprint == revision.Fingerprint && !isPartlyWritten(inv)
}

func fingerprintsIn(inv *inventory.Inventory) []string {
	if inv.Attempt != nil {
		return []string{inv.Ready.Fingerprint, inv.Attempt.Fingerprint}
	}
	return []string{inv.Ready.Fingerprint}
}

// outdatedBy reports whether another sync has come to some other revision since
// the poll. That one may be newer, and without versions there is no telling.
func (t *Target) outdatedBy(inv *inventory.Inventory) bool {
	return t.err == nil && slices.ContainsFunc(fingerprintsIn(inv), func(fingerprint string) bool {
		return fingerprint != "" && fingerprint != t.revision.Fingerprint && !slices.Contains(t.knew, fingerprint)
	})
}

func isPartlyWritten(inv *inventory.Inventory) bool {
	return inv.Attempt != nil && inv.Attempt.Fingerprint != inv.Ready.Fingerprint
}

// readyCRDs returns what the Ready revision ships.
func readyCRDs(inv *inventory.Inventory) map[string]shipped {
	ships := map[string]shipped{}
	for _, entries := range []map[string]inventory.Entry{inv.CRDs, inv.Shared} {
		for name, entry := range entries {
			if entry.Digest != "" {
				ships[name] = shipped{digest: entry.Digest, notes: entry.Notes}
			}
		}
	}
	return ships
}

func (s *Syncer) cached(ships map[string]shipped) bool {
	for _, crd := range ships {
		if !s.opts.Loader.Has(crd.digest) {
			return false
		}
	}
	return true
}

var errNotCached = errors.New("its Ready revision is not in the cache")

// load returns one rendered CRD from the cache, rendering again if it is not there.
func (s *Syncer) load(ctx context.Context, t *Target, name string) (*crdspec.CRD, error) {
	data, err := s.opts.Loader.Open(t.ships[name].digest)
	if err != nil {
		if data, err = s.reload(ctx, t, name); err != nil {
			return nil, err
		}
	}
	return crdspec.Decode(data)
}

func (s *Syncer) reload(ctx context.Context, t *Target, name string) ([]byte, error) {
	if t.render == nil {
		return nil, errNotCached
	}
	bundle, err := t.render(ctx)
	if err != nil {
		return nil, err
	}
	// By name, since a chart that writes the time into a CRD gives another digest.
	at := slices.IndexFunc(bundle.CRDs, func(crd source.CRD) bool { return crd.Name == name })
	if at < 0 {
		return nil, errors.New("the source no longer renders it, though its revision is the same; make the render repeatable")
	}
	return s.opts.Loader.Open(bundle.CRDs[at].Digest)
}

// checkLocator keeps a source that was named by its URL or file off the
// inventory of another that has the same name.
func (t *Target) checkLocator(inv *inventory.Inventory) error {
	home := func(r inventory.Revision) string { return strings.TrimSuffix(r.Locator+"//"+r.Path, "//") }
	switch recorded := ptr.Deref(inv.Attempt, inv.Ready); {
	case recorded.Locator == "" || home(recorded) == home(t.revision):
		return nil
	case t.revision.Locator == "":
		return t.err // It may be a mistyped one.
	default:
		return fmt.Errorf("the inventory named %q was made from %s, not %s; pass --name %[1]s if it is the same source and no downgrade, or another --name if it is another",
			inv.Owner.Source, home(recorded), home(t.revision))
	}
}

func (t *Target) isActive() bool {
	return !t.src.Observe && !t.src.Suspend
}
