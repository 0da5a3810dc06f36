package plan

import (
	"slices"

	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/ownership"
)

// fromMetadata returns an Unchanged step if the render and the CRD are both as the inventory recorded them.
func (c *checker) fromMetadata(name string) (step Step, known bool) {
	live, rendered := c.Live[name], c.Target.CRDs[name]
	if live == nil || live.DeletionTimestamp != nil || len(duplicateFiles(c.Target, name)) > 0 {
		return Step{}, false
	}
	step = Step{Name: name, Action: report.Unchanged, Shared: !c.Inventory.Owner.Owns(live), Findings: noteFindings(name, rendered.Notes)}
	entry, known := c.Inventory.CRDs[name]
	if rendered.Left {
		if step.Shared = !known; step.Shared {
			entry = c.Inventory.Shared[name]
		}
		step.Entry = &entry
		return step, true
	}
	if step.Shared {
		owner := c.peer(ownership.Of(c.claimant, name, live).Other)
		entry, known = c.Inventory.Shared[name]
		known = known && owner != nil && owner.CRDs[name].Digest == entry.OwnerDigest
	} else {
		known = known && entry.Metadata == merge.Fingerprint(live) && ptr.Equal(entry.CoWriter, rendered.CoWriter)
		step.Findings = append(step.Findings, c.neighbourFindings(live, live)...)
	}
	entry.Notes = rendered.Notes
	step.Entry = &entry
	return step, known && entry.Digest == rendered.Digest && entry.UID == live.UID && entry.Generation == live.Generation
}

// Reusable returns the steps that the source's next plan may be able to take over. A step that
// listed objects holds until the next poll, so that a change to one CRD does not list
// the objects of the others again. An observed source records no entries, and would
// read each CRD at every poll, so its steps without findings hold for the whole revision.
func (p *Plan) Reusable() (steps []Step) {
	for _, s := range p.Steps {
		clean := len(s.Findings)+len(s.ObjectFindings) == 0
		if s.madeFor != nil && !s.Shared && (s.Listed || p.Target.Source.Observe && clean) {
			s.Watch = nil
			steps = append(steps, s)
		}
	}
	return steps
}

// fromEarlierPlan returns an earlier step if all that it rests on is the same, and otherwise a step without an action.
func (c *checker) fromEarlierPlan(name string) Step {
	live, resourceVersion := c.Live[name], ""
	if live != nil {
		resourceVersion = live.ResourceVersion
	}
	at := slices.IndexFunc(c.Earlier, func(s Step) bool {
		return s.Name == name && s.ResourceVersion == resourceVersion && s.madeFor.Revision == c.Target.Revision &&
			(!s.Listed || s.madeFor.Polled.Equal(c.Target.Polled)) && ownerOf(c.claimant, name, live) == ownership.Verdict{Foreign: s.Adopts}
	})
	if at < 0 {
		return Step{Name: name}
	}
	step := c.Earlier[at]
	step.reused = true
	return step
}
