// Package target polls a source. A Target is what the source asks of the
// cluster as of one poll, and nobody changes it afterwards.
package target

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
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
	Source   config.Source
	Revision inventory.Revision
	// Older is set if the source has gone back to it, and Revision is the newer one that is kept.
	Older *inventory.Revision
	// Err says why the source could not be rendered. CRDs then comes from its inventory.
	Err error
	// CRDs are those that the source asks for, by name.
	CRDs map[string]CRD
	// Bundle is nil if the render was skipped.
	Bundle *source.Bundle
	// Owned is the CRDs that the inventory had at the poll.
	Owned sets.Set[string]
	// IsNew says that the revision differed from the Ready one at the poll.
	IsNew bool
	// Polled is when the poll began, and Took how long it lasted.
	Polled time.Time
	Took   time.Duration
	Match  Match

	hasHistory bool
	// fingerprints are those of the revisions that the inventory had at the poll.
	fingerprints []string
	loader       *source.Loader
	// resolved is nil if the source is out of reach.
	resolved      *source.Revision
	serverVersion string
}

// CRD is one rendered CRD. Its schema stays in the cache; see Target.Load.
type CRD struct {
	Digest string
	Notes  []inventory.Note
	// CoWriter is set if the source's held release writes the CRD too.
	CoWriter *inventory.CoWriter
	// Left says that a live CRD stays as it is, whatever has become of it.
	Left bool
}

// HoldsClaimant reports whether the source holds the Helm release that claims a CRD, as far as it can tell.
func (t *Target) HoldsClaimant(crd, release string) bool {
	coWriter := t.CRDs[crd].CoWriter
	return t.Source.Hold && (coWriter == nil || coWriter.HelmRelease == release)
}

// Ships reports whether the source asks for the named CRD.
func (t *Target) Ships(crd string) bool {
	_, ok := t.CRDs[crd]
	return ok
}

// Overlaps reports whether the two sources ship a CRD of the same name.
func (t *Target) Overlaps(other *Target) bool {
	for name := range t.CRDs {
		if other.Ships(name) {
			return true
		}
	}
	return false
}

// IsActive reports whether the source may write CRDs.
func (t *Target) IsActive() bool {
	return !t.Source.Observe && !t.Source.Suspend
}

// IsReadyIn reports whether the target is the inventory's Ready revision, with no other partly written over it.
func (t *Target) IsReadyIn(inv *inventory.Inventory) bool {
	return inv.Ready.Fingerprint != "" && inv.Ready.Fingerprint == t.Revision.Fingerprint && !IsPartlyWritten(inv)
}

// IsOutdatedBy reports whether another sync has come to some other revision since
// the poll. That one may be newer, and without versions there is no telling.
func (t *Target) IsOutdatedBy(inv *inventory.Inventory) bool {
	return t.Err == nil && slices.ContainsFunc(fingerprintsIn(inv), func(fingerprint string) bool {
		return fingerprint != "" && fingerprint != t.Revision.Fingerprint && !slices.Contains(t.fingerprints, fingerprint)
	})
}

// LastReady returns the target of a repair: the CRDs that the source owns, as
// its Ready revision has them. They come from the cache, and need no source.
func (t *Target) LastReady(inv *inventory.Inventory) *Target {
	ready := &Target{Source: t.Source, Revision: inv.Ready, CRDs: ReadyCRDs(inv), Polled: t.Polled, loader: t.loader}
	maps.DeleteFunc(ready.CRDs, func(name string, _ CRD) bool {
		_, shared := inv.Shared[name]
		return shared || !t.Source.Selects(name)
	})
	return ready
}

// Load returns one rendered CRD from the cache, and renders again if it is not there.
func (t *Target) Load(ctx context.Context, name string) (*crdspec.CRD, error) {
	data, err := t.loader.Open(t.CRDs[name].Digest)
	if err != nil {
		if data, err = t.reload(ctx, name); err != nil {
			return nil, err
		}
	}
	return crdspec.Decode(data)
}

func (t *Target) render(ctx context.Context) (*source.Bundle, error) {
	return t.loader.Render(ctx, t.resolved, t.serverVersion)
}

func (t *Target) reload(ctx context.Context, name string) ([]byte, error) {
	if t.resolved == nil {
		return nil, errors.New("its Ready revision is not in the cache")
	}
	bundle, err := t.render(ctx)
	if err != nil {
		return nil, err
	}
	// It goes by name, since a chart that writes the time into a CRD gives another digest.
	at := slices.IndexFunc(bundle.CRDs, func(crd source.CRD) bool { return crd.Name == name })
	if at < 0 {
		return nil, errors.New("the source no longer renders it, though its revision is the same; make the render repeatable")
	}
	return t.loader.Open(bundle.CRDs[at].Digest)
}

// CheckLocator keeps a source that was named by its URL or file off the
// inventory of another that has the same name.
func (t *Target) CheckLocator(inv *inventory.Inventory) error {
	home := func(r inventory.Revision) string { return strings.TrimSuffix(r.Locator+"//"+r.Path, "//") }
	switch recorded := ptr.Deref(inv.Attempt, inv.Ready); {
	case recorded.Locator == "" || home(recorded) == home(t.Revision), t.Source.Suspend:
		return nil
	case t.Revision.Locator == "":
		return t.Err // It may be a mistyped one.
	default:
		return fmt.Errorf("the inventory named %q was made from %s, not %s; pass --name %[1]s if it is the same source and no downgrade, or another --name if it is another",
			inv.Owner.Source, home(recorded), home(t.Revision))
	}
}

// Match is what being matched by a glob means for a target. Most releases
// of a cluster have nothing to do with CRDs, and are to leave no trace.
type Match struct {
	// Skipped says why the source is left alone, as if it were suspended.
	Skipped string
	// Hidden says that it is not known to ship CRDs, and so belongs in no report.
	Hidden bool
	// NeedsNoInventory says that it gets one only if it has written or owned a CRD.
	NeedsNoInventory bool
	// Gone says that the release was deleted after it was matched. Its inventory stays as it is.
	Gone bool
	// Unlisted says that this is the glob itself, whose matches could not be listed.
	Unlisted bool
}

// As returns the target as that of a member. A glob's match that cannot be
// followed, or has never shipped a CRD, is skipped and does not fail.
func (t *Target) As(member source.Member) *Target {
	as := *t
	shipsNothing := errors.Is(t.Err, source.ErrNoCRDs) && !t.hasHistory
	switch {
	case member.Err != nil:
		as.Err, as.Match = member.Err, Match{NeedsNoInventory: true, Unlisted: true}
	case member.NotFollowed != "":
		as.Match = Match{Skipped: member.NotFollowed, NeedsNoInventory: true}
	case member.Pattern == "":
	case errors.Is(t.Err, source.ErrGone):
		as.Source.Suspend, as.Match = true, Match{Hidden: true, Gone: true}
	case shipsNothing, errors.Is(t.Err, source.ErrUnfollowable):
		as.Source.Suspend, as.Match = true, Match{Skipped: t.Err.Error(), Hidden: shipsNothing && !errors.Is(t.Err, source.ErrHiddenCRDs), NeedsNoInventory: true}
	case errors.Is(t.Err, source.ErrUnresolved):
		as.Match = Match{NeedsNoInventory: true} // Every new release passes through this.
	case errors.Is(t.Err, errNotPolled) && !t.hasHistory:
		as.Match = Match{Hidden: true, NeedsNoInventory: true}
	}
	return &as
}

// AddMarked completes an inventory from the marks on the CRDs, and returns
// those that it lacked. That rebuilds a lost one, and finds what a sync created
// just before it was killed.
func AddMarked(inv *inventory.Inventory, live cluster.CRDs) sets.Set[string] {
	if !inv.Intact {
		clear(inv.CRDs)
	}
	added := sets.New[string]()
	for name, crd := range live {
		if _, known := inv.CRDs[name]; !known && crd.DeletionTimestamp == nil && inv.Owner.Owns(crd) {
			inv.CRDs[name] = inventory.Entry{UID: crd.UID}
			added.Insert(name)
		}
	}
	return added
}

// ReadyCRDs returns what the Ready revision ships.
func ReadyCRDs(inv *inventory.Inventory) map[string]CRD {
	crds := map[string]CRD{}
	for _, entries := range []map[string]inventory.Entry{inv.CRDs, inv.Shared} {
		for name, entry := range entries {
			if entry.Digest != "" {
				crds[name] = CRD{Digest: entry.Digest, Notes: entry.Notes, CoWriter: entry.CoWriter}
			}
		}
	}
	return crds
}

// IsPartlyWritten reports whether the writes of another revision than the Ready one have begun.
func IsPartlyWritten(inv *inventory.Inventory) bool {
	return inv.Attempt != nil && inv.Attempt.Fingerprint != inv.Ready.Fingerprint
}

// HasHistory reports whether the source has ever written or owned a CRD.
func HasHistory(inv *inventory.Inventory) bool {
	return inv.Ready.ID != "" || inv.Attempt != nil || len(inv.CRDs) > 0
}

func fingerprintsIn(inv *inventory.Inventory) []string {
	if inv.Attempt != nil {
		return []string{inv.Ready.Fingerprint, inv.Attempt.Fingerprint}
	}
	return []string{inv.Ready.Fingerprint}
}
