package plan

import (
	"path"
	"slices"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/target"
)

// yieldToRelease gives up a repair that is blocked, if a held release writes the CRD too. The live CRD is
// then most likely the release's own, as after a rollback, and admission has checked that write.
func (c *checker) yieldToRelease(s *Step, live *crdspec.CRD) {
	// Helm itself never upgrades what is in crds/, as Flux and Argo CD do.
	coWriter := c.Target.CRDs[s.Name].CoWriter
	// A helm command that is about to run would write just what is blocked.
	if coWriter == nil || c.Target.Source.HelmCommand != nil || !coWriter.Templated && c.Target.Source.Follow == nil || live == nil || !c.rewrites || !s.IsBlocked() {
		return
	}
	reason := "putting the source's back would remove or harm what it has"
	for _, f := range slices.Concat(s.Findings, s.ObjectFindings) {
		switch {
		case f.Code == report.Contended:
			reason = "it keeps being written again"
		// A new revision has to be written whole, unless a rival stands in the way.
		case f.Blocking && (!f.Code.Allowable() && f.Code != report.NeedsMigration || !c.IsRepair()):
			return
		}
	}
	// Without a generation, the next plan looks at the CRD again.
	entry := c.EntryFor(live)
	entry.Generation = 0
	*s = Step{Name: s.Name, Action: report.Unchanged, Entry: entry, Findings: append(noteFindings(s.Name, entry.Notes), check.Finding(report.NeighbourWrites, s.Name,
		"The live CRD is not the source's, and is left to the held release, since %s. If the release has not been rolled back, "+
			"give the source the release's version and values, or look for another writer.", reason))}
}

// heldRelease returns the claims that the release which waits for a CRD makes on its other objects.
func heldRelease(t *target.Target, crd string) []marks.Claim {
	switch coWriter := t.CRDs[crd].CoWriter; {
	case coWriter == nil:
		return nil
	case coWriter.HelmRelease != "":
		return []marks.Claim{{Kind: marks.ByHelmRelease, Name: coWriter.HelmRelease}}
	}
	application := source.ReleaseOf(t.Source)
	return []marks.Claim{{Kind: marks.ByArgoApplication, Name: application}, {Kind: marks.ByArgoApplication, Name: path.Base(application)}}
}
