package target

import (
	"maps"
	"slices"

	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
)

// Offered returns the revision that the source itself is at.
func (t *Target) Offered() inventory.Revision {
	if t.Older != nil {
		return *t.Older
	}
	return t.Revision
}

// keepsNewer is false while a revision is partly written, since no version is then installed.
// To allow Downgrade is to go back on purpose.
func (t *Target) keepsNewer(inv *inventory.Inventory) bool {
	src := t.Source
	isOlder := inv.Ready.Locator == t.Revision.Locator && semtag.IsOlder(t.Revision.Version, inv.Ready.Version)
	return (src.KeepNewer || src.Hold) && isOlder && inv.Ready.Fingerprint != "" && !IsPartlyWritten(inv) &&
		!slices.ContainsFunc(slices.Collect(maps.Keys(t.CRDs)), func(crd string) bool { return src.Allows(report.Downgrade, crd, t.Revision.Version) })
}

// keep makes the Ready revision the target. It also gets the CRDs that only the older one has, since its operator needs them.
func (t *Target) keep(inv *inventory.Inventory) {
	older := t.Revision
	t.Older, t.Revision, t.IsNew, t.Bundle, t.resolved = &older, inv.Ready, false, nil, nil
	for name, newer := range ReadyCRDs(inv) {
		if !t.Source.Selects(name) {
			continue
		}
		if offered, ok := t.CRDs[name]; ok {
			newer.CoWriter = offered.CoWriter
		}
		// The source can no longer render the newer CRD. And a controller that watches its own would only put that back.
		newer.Left = !t.loader.Has(newer.Digest) || newer.CoWriter != nil && newer.CoWriter.WatchesDrift
		t.CRDs[name] = newer
	}
}

// keptNewer reports whether the inventory may have CRDs of an older revision beside the Ready one's.
func keptNewer(inv *inventory.Inventory) bool {
	return slices.ContainsFunc(inv.Report.Findings, func(f report.Finding) bool { return f.Code == report.KeptNewer })
}
