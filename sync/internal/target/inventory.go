package target

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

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
				crds[name] = CRD{Digest: entry.Digest, Notes: entry.Notes}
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
