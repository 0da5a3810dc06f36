package plan

import (
	"context"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/health"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/ownership"
	"github.com/crdsync/crdsync/sync/internal/target"
)

func claimantOf(in Input) ownership.Claimant {
	claimant := ownership.Claimant{Inventory: in.Inventory, Repair: in.IsRepair()}
	for _, p := range in.Peers {
		claimant.Sources = append(claimant.Sources, ownership.Source{
			Name: p.Source.Name, Ships: p.Ships, Recorded: p.Owned.Has,
			Active: p.IsActive(), Unknown: p.Err != nil && len(p.CRDs) == 0, Unlisted: p.Match.Unlisted,
		})
	}
	return claimant
}

// ownerOf keeps a nil pointer from becoming an interface that is not nil.
func ownerOf[T interface {
	metav1.Object
	comparable
}](claimant ownership.Claimant, name string, live T) ownership.Verdict {
	var absent T
	if live == absent {
		return ownership.Of(claimant, name, nil)
	}
	return ownership.Of(claimant, name, live)
}

func (in Input) peer(name string) *target.Target {
	return in.firstPeer(func(p *target.Target) bool { return p.Source.Name == name })
}

func (in Input) otherShipper(crd string) *target.Target {
	return in.firstPeer(func(p *target.Target) bool { return p.Source.Name != in.Target.Source.Name && p.Ships(crd) })
}

func (in Input) firstPeer(matches func(*target.Target) bool) *target.Target {
	if at := slices.IndexFunc(in.Peers, matches); at >= 0 {
		return in.Peers[at]
	}
	return nil
}

// compareShared plans a CRD that this source ships and another owns. That is fine
// for as long as both want the same spec.
func (c *checker) compareShared(ctx context.Context, s *Step, owner *target.Target, rendered, live *crdspec.CRD) error {
	s.Action, s.Shared = report.Unchanged, true
	inEffect := false
	if live != nil {
		write, err := merge.New(rendered, live, merge.Writer{Owner: c.Inventory.Owner})
		if err != nil {
			return err
		}
		inEffect = !write.SpecChanges
	}
	agree := inEffect
	if owner.Ships(s.Name) {
		if theirs, err := owner.Load(ctx, s.Name); err == nil {
			agree = crdspec.SameSpec(rendered, theirs)
		}
	}
	if !agree {
		s.Findings = append(s.Findings, check.Finding(report.DuplicateCRD, s.Name,
			"The source %q owns the CRD, and ships it with another spec. Leave it out of one of the two with exclude: [%q].", owner.Source.Name, s.Name))
		return nil
	}
	ours := c.Target.CRDs[s.Name]
	s.Entry = &inventory.Entry{Digest: ours.Digest, OwnerDigest: owner.CRDs[s.Name].Digest, Notes: ours.Notes}
	if inEffect {
		s.Entry.UID, s.Entry.Generation, s.Expect = live.UID, live.Generation, health.Updated(live, live)
	} else {
		s.Awaits = owner
	}
	return nil
}

// Awaited is a shared CRD that its owner has yet to write. The zero value means that there is none.
type Awaited struct {
	CRD, Owner string
	// LaterWave says that the owner of this or another such CRD is in a later wave.
	LaterWave bool
}

// Awaited returns the first such CRD. In a dry run, the CRDs in planned count as written.
func (p *Plan) Awaited(planned sets.Set[string]) Awaited {
	at := slices.IndexFunc(p.Steps, func(s Step) bool { return s.Awaits != nil && !planned.Has(s.Name) })
	if at < 0 {
		return Awaited{}
	}
	return Awaited{
		CRD: p.Steps[at].Name, Owner: p.Steps[at].Awaits.Source.Name,
		LaterWave: slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Awaits != nil && s.Awaits.Source.Wave > p.Target.Source.Wave }),
	}
}

// DefersTo keeps a new revision whole: none of it is written until the owners
// of its shared CRDs have shown that they can write theirs. An owner cannot go
// first if it is in a later wave, or may itself be waiting for this source.
func (p *Plan) DefersTo(awaited Awaited) bool {
	writesSharedCRD := func(s Step) bool { return s.Writes() && p.otherShipper(s.Name) != nil }
	return awaited.Owner != "" && !p.IsRepair() && !awaited.LaterWave && !slices.ContainsFunc(p.Steps, writesSharedCRD)
}

// renderedNames returns the names that this revision asks for, and those of the
// CRDs that an earlier source is about to create.
func (c *checker) renderedNames() map[string]apiextensionsv1.CustomResourceDefinitionNames {
	names := map[string]apiextensionsv1.CustomResourceDefinitionNames{}
	src, passed := c.Target.Source, false
	for _, peer := range c.Peers {
		passed = passed || peer.Source.Name == src.Name
		earlier := peer.Source.Wave < src.Wave || peer.Source.Wave == src.Wave && !passed
		if !earlier || peer.Bundle == nil || peer.Source.Observe {
			continue
		}
		for _, crd := range peer.Bundle.CRDs {
			if c.Live[crd.Name] == nil {
				names[crd.Name] = crd.Names
			}
		}
	}
	if c.Target.Bundle != nil {
		for _, crd := range c.Target.Bundle.CRDs {
			names[crd.Name] = crd.Names
		}
	}
	return names
}

// exclusion returns a glob on a foreign CRD's group if every CRD that the source
// ships there is foreign too, and else the CRD's name.
func exclusion(in Input, name string) string {
	suffix := "." + crdspec.GroupResource(name).Group
	alike := 0
	for other := range in.Target.CRDs {
		if !strings.HasSuffix(other, suffix) {
			continue
		}
		if live := in.Live[other]; live == nil || in.Inventory.Owner.Owns(live) {
			return name
		}
		alike++
	}
	if alike == 1 {
		return name
	}
	return "*" + suffix
}
