package sync

import (
	"context"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/health"
	"github.com/crdsync/crdsync/sync/internal/merge"
)

// ownerOf returns the other source of the config that a CRD belongs to, or nil
// if it is this one's to write. foreign says that taking it would be an adoption.
// live is nil if the CRD does not exist.
func (r *run) ownerOf(name string, live metav1.Object) (other *Target, foreign bool) {
	if live != nil {
		if marked, ok := inventory.OwnerOf(live); ok {
			return r.byMarks(name, marked)
		}
	}
	entry, recorded := r.inv.CRDs[name]
	if recorded && (live == nil && entry.Departure == nil || live != nil && live.GetUID() == entry.UID) {
		return nil, false
	}
	// With no marks to go by, it is its recorded owner's, or else the first's in the file.
	owner := r.firstPeer(func(p *Target) bool { return p.Ships(name) && p.owned.Has(name) })
	if owner == nil {
		owner = r.firstToShip(name)
	}
	if owner == nil || owner.src.Name == r.src.Name {
		return nil, live != nil
	}
	return owner, false
}

func (r *run) byMarks(name string, marked inventory.Owner) (other *Target, foreign bool) {
	if marked == r.inv.Owner {
		return nil, false
	}
	peer := r.firstPeer(func(p *Target) bool { return p.src.Name == marked.Source })
	if peer == nil {
		peer = r.firstPeer(func(p *Target) bool { return p.member.unlisted && strings.HasPrefix(marked.Source, p.src.Name+"-") })
	}
	switch {
	case peer == nil || marked.Namespace != r.inv.Owner.Namespace:
		return nil, true
	// A CRD moves only on word that its owner let it go, and a repair never takes one back.
	case peer.Ships(name), peer.err != nil && len(peer.ships) == 0, r.repairing && !r.sharesWith(name):
		return peer, false
	}
	if heir := r.firstToShip(name); heir != nil && heir.src.Name != r.src.Name {
		return heir, false
	}
	return nil, false
}

func (r *run) firstToShip(name string) *Target {
	return r.firstPeer(func(p *Target) bool { return p.Ships(name) && p.isActive() })
}

// sharesWith reports whether the Ready revision shipped a CRD beside its owner.
func (r *run) sharesWith(name string) bool {
	_, shared := r.inv.Shared[name]
	return shared
}

func (r *run) firstPeer(matches func(*Target) bool) *Target {
	if at := slices.IndexFunc(r.peers, matches); at >= 0 {
		return r.peers[at]
	}
	return nil
}

// judgeShared plans a CRD that this source ships and another owns. That is fine
// for as long as both want the same spec.
func (r *run) judgeShared(ctx context.Context, s *step, owner *Target, rendered, live *crdspec.CRD) error {
	s.action, s.shared = report.Unchanged, true
	inEffect := false
	if live != nil {
		write, err := merge.New(rendered, live, r.inv.Owner, false)
		if err != nil {
			return err
		}
		inEffect = !write.SpecChanges
	}
	agree := inEffect
	if owner.Ships(s.name) {
		if theirs, err := r.load(ctx, owner, s.name); err == nil {
			agree = crdspec.SameSpec(rendered, theirs)
		}
	}
	if !agree {
		s.findings = append(s.findings, check.Finding(report.DuplicateCRD, s.name,
			"The source %q owns the CRD, and ships it with another spec. Leave it out of one of the two with exclude: [%q].", owner.src.Name, s.name))
		return nil
	}
	s.entry = &inventory.Entry{Digest: r.target.ships[s.name].digest, OwnerDigest: owner.ships[s.name].digest, Notes: r.target.ships[s.name].notes}
	if inEffect {
		s.entry.UID, s.entry.Generation, s.expect = live.UID, live.Generation, health.Updated(live, live)
	} else {
		s.awaits = owner
	}
	return nil
}

// renderedNames returns the names that this revision asks for, and those of the
// CRDs that an earlier source is about to create.
func (r *run) renderedNames() map[string]apiextensionsv1.CustomResourceDefinitionNames {
	names := map[string]apiextensionsv1.CustomResourceDefinitionNames{}
	passed := false
	for _, peer := range r.peers {
		passed = passed || peer.src.Name == r.src.Name
		earlier := peer.src.Wave < r.src.Wave || peer.src.Wave == r.src.Wave && !passed
		if !earlier || peer.bundle == nil || peer.src.Observe {
			continue
		}
		for _, crd := range peer.bundle.CRDs {
			if r.live[crd.Name] == nil {
				names[crd.Name] = crd.Names
			}
		}
	}
	if r.target.bundle != nil {
		for _, crd := range r.target.bundle.CRDs {
			names[crd.Name] = crd.Names
		}
	}
	return names
}

// exclusion returns a glob on a foreign CRD's group if every CRD that the source
// ships there is foreign too, and else the CRD's name.
func (r *run) exclusion(name string) string {
	suffix := "." + crdspec.GroupResource(name).Group
	alike := 0
	for other := range r.target.ships {
		if !strings.HasSuffix(other, suffix) {
			continue
		}
		if live := r.live[other]; live == nil || r.inv.Owner.Owns(live) {
			return name
		}
		alike++
	}
	if alike == 1 {
		return name
	}
	return "*" + suffix
}

// otherClaim names another source that ships a CRD, or another inventory that lists it.
func (r *run) otherClaim(ctx context.Context, name string) (string, error) {
	if peer := r.otherShipper(name); peer != nil {
		return peer.src.Name, nil
	}
	inventories, unreadable, err := r.store.List(ctx)
	if err != nil {
		return "", err
	}
	if len(unreadable) > 0 {
		return "", unreadable[0].Err
	}
	for _, other := range inventories {
		_, owns := other.CRDs[name]
		_, shares := other.Shared[name]
		// What a source shares is known better from its render.
		shares = shares && r.firstPeer(func(p *Target) bool { return p.src.Name == other.Owner.Source && p.err == nil }) == nil
		if other.Owner != r.inv.Owner && (owns || shares) {
			return other.Owner.Source, nil
		}
	}
	return "", nil
}
