package inventory

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/crdsync/crdsync/report"
)

// Status returns the last report of every source that has an inventory, by name.
func (s *Store) Status(ctx context.Context) (report.Report, error) {
	inventories, unreadable, err := s.List(ctx)
	var status report.Report
	for _, inv := range inventories {
		source := inv.Report
		if !inv.Intact {
			source.Error = "the inventory is damaged; the next sync rebuilds it from the marks on the CRDs"
		}
		// A run that failed before it could plan has no actions, and the CRDs are still there.
		if len(source.CRDs) == 0 {
			for _, name := range slices.Sorted(maps.Keys(inv.CRDs)) {
				source.CRDs = append(source.CRDs, report.CRD{Name: name, Action: report.Unchanged})
			}
		}
		status.Sources = append(status.Sources, source)
	}
	for _, u := range unreadable {
		status.Sources = append(status.Sources, report.Source{Name: u.Source, State: report.Failed, Error: u.Err.Error()})
	}
	slices.SortFunc(status.Sources, func(a, b report.Source) int { return strings.Compare(a.Name, b.Name) })
	return status, err
}

// Reference points at the inventory's ConfigMap, for Events.
func (inv *Inventory) Reference() corev1.ObjectReference {
	ref := corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: inv.Owner.Namespace, Name: namePrefix + inv.Owner.Source}
	if inv.stored != nil {
		ref.UID = inv.stored.UID
	}
	return ref
}
