package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/ownership"
	"github.com/crdsync/crdsync/sync/internal/target"
)

// neighbourFindings says what another tool may still do to a live CRD, by its metadata alone.
// next is the CRD after this plan's write, so that a plan, its sync and the next poll all say the same.
func (c *checker) neighbourFindings(live, next metav1.Object) []report.Finding {
	return slices.Concat(c.switchedOffFindings(live), c.helmFindings(live), c.applierFindings(live, next))
}

// switchedOffFindings blocks if the followed release is about to delete a CRD that only switchOnCRDs still renders.
// An adoption would keep the CRD, but a pull request's check never makes one.
func (c *checker) switchedOffFindings(live metav1.Object) []report.Finding {
	follow, rendered, release := c.Target.Source.Follow, c.Target.CRDs[live.GetName()], marks.HelmRelease(live)
	if follow == nil || !follow.SwitchOnCRDs || release == "" || marks.KeptByHelm(live) || rendered.CoWriter != nil || isWrittenByRelease(rendered) {
		return nil
	}
	if !slices.ContainsFunc(marks.Claims(live), func(claim marks.Claim) bool { return claim.Name == follow.HelmRelease }) {
		return nil
	}
	return []report.Finding{check.Finding(report.DataLoss, live.GetName(),
		"The release %s has the CRD switched off, so Helm would delete it with every object of its kind. To keep it, first run: kubectl annotate --overwrite crd %s %s",
		release, live.GetName(), marks.KeepFromHelm)}
}

func isWrittenByRelease(rendered target.CRD) bool {
	return slices.ContainsFunc(rendered.Notes, func(n inventory.Note) bool { return n.Code == report.NeighbourWrites })
}

// applierFindings gives at most one NeighbourWrites. The render of a followed
// release tells more than the live CRD does, and so goes first.
func (c *checker) applierFindings(live, next metav1.Object) []report.Finding {
	src, rendered := c.Target.Source, c.Target.CRDs[live.GetName()]
	if src.Observe || isWrittenByRelease(rendered) {
		return nil
	}
	// The render has also settled whether a followed Application writes the CRD, which a held one may.
	followsApplication := src.Follow != nil && src.Follow.Application != ""
	if findings := check.KustomizationWrites(live, next); findings != nil || followsApplication {
		return findings
	}
	return check.ApplicationWrites(live, next)
}

func (c *checker) helmFindings(crd metav1.Object) []report.Finding {
	release := marks.HelmRelease(crd)
	if release == "" || c.Target.HoldsClaimant(crd.GetName(), release) {
		return nil
	}
	findings := check.HelmStillOwns(crd, c.unkept[release])
	if src := c.Target.Source; src.Hold && src.Follow == nil {
		namespace, name, _ := strings.Cut(release, "/")
		findings[0].Message = fmt.Sprintf("The source holds the release %s/%s. To hold this CRD's, set releaseNamespace: %s and releaseName: %s. %s",
			src.ReleaseNamespace, src.Release(), namespace, name, findings[0].Message)
	}
	return findings
}

// unkeptByRelease returns the live CRDs that each Helm release would delete
// after this source is Ready. Those that the source is about to mark count as
// kept, so that a plan, its sync and the next poll all say the same.
func (c *checker) unkeptByRelease() map[string]marks.Unkept {
	releases := map[string]marks.Unkept{}
	for _, name := range slices.Sorted(maps.Keys(c.Live)) {
		crd := c.Live[name]
		release := marks.HelmRelease(crd)
		if release == "" {
			continue
		}
		unkept, ours := releases[release], c.answersFor(crd)
		if ours && unkept.ListedAt == "" {
			unkept.ListedAt = name
		}
		if willMark := ours && !c.Target.Source.Observe; !willMark && !marks.KeptByHelm(crd) {
			unkept.CRDs, unkept.Annotation = append(unkept.CRDs, name), marks.KeepFromHelm
		}
		releases[release] = unkept
	}
	return releases
}

// answersFor reports whether the source ships a live CRD, and owns it, may adopt it or observes it.
func (c *checker) answersFor(crd metav1.Object) bool {
	name := crd.GetName()
	if !c.Target.Ships(name) {
		return false
	}
	verdict := ownership.Of(c.claimant, name, crd)
	owner, marked := inventory.OwnerOf(crd)
	adoptable := c.Target.Source.Adopt.Matches(name) && (!marked || owner.Namespace == c.Inventory.Owner.Namespace)
	return verdict.Other == "" && (!verdict.Foreign || adoptable || c.Target.Source.Observe)
}
