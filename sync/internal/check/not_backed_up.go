package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/schemadiff"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/backup"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// notBackedUp finds out, before any CRD of the revision is written, whether this one's backup can be made.
func notBackedUp(ctx context.Context, c *Change) ([]report.Finding, error) {
	if c.Review != nil || !c.Source.BacksUp() {
		return nil, nil
	}
	objects := c.objects(ctx)
	lost := objects.Of(scan.Lost)
	switch {
	case objects.Err != nil && (lost.Count > 0 || schemadiff.DropsValues(schemadiff.CRDs(c.Live, c.Next))):
		return c.withoutBackup("The change may drop values, and the objects cannot all be saved first, since they cannot be listed", "Mend that"), nil
	case lost.Count == 0 || c.Backup == nil:
		return nil, nil
	case c.Backup.IsTooLarge():
		findings := c.found(report.NotBackedUp, "The backup of %s would be larger than its limit of %s, compressed. "+
			"Save them in another way, such as with kubectl get, and then set backup: off (--backup off).", count(lost), backup.Limit)
		findings[0].Blocking = true
		return about(lost, findings), nil
	}
	switch err := c.Backup.CheckRights(ctx); {
	case err == nil:
		return nil, nil
	case !cluster.IsUnauthorized(err):
		return nil, fmt.Errorf("its objects could not be saved in Secrets in the namespace %s: %w; mend that, or set backup: off (--backup off)", c.Inventory.Owner.Namespace, err)
	}
	return about(lost, c.withoutBackup(
		fmt.Sprintf("The values that the change drops from %s are not saved first, since crdsync may not create Secrets, or their ConfigMap, in the namespace %s",
			count(lost), c.Inventory.Owner.Namespace),
		`"crdsync rbac" prints the rights that it needs; grant them`)), nil
}

func (c *Change) withoutBackup(reason, remedy string) []report.Finding {
	findings := c.found(report.NotBackedUp, "%s. %s, or set backup: off (--backup off).", reason, remedy)
	findings[0].Blocking = c.Source.Backup == config.BackupRequired
	return findings
}

// NoteBackup returns the findings with the name of their backup in those that tell of lost values.
func NoteBackup(findings []report.Finding, source, id string) []report.Finding {
	findings = slices.Clone(findings)
	for i, f := range findings {
		if f.Code == report.DataLoss && f.Allowed {
			findings[i].Message += fmt.Sprintf(` The objects are in the backup %s, and "crdsync restore %s" puts dropped values back.`, id, source)
		}
	}
	return findings
}

// LateValuesNotBackedUp reports on a backup that could not take in what arrived as the CRD changed.
func LateValuesNotBackedUp(crd string, err error) []report.Finding {
	if err == nil {
		return nil
	}
	return []report.Finding{Finding(report.NotBackedUp, crd, "What clients wrote just as the CRD changed is in no backup: %s.", err)}
}
