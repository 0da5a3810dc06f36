package apply

import (
	"context"
	"time"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/sync/internal/backup"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/plan"
)

// occasionOf returns what the backup of a plan's writes is made for. The inventory has the attempt by now.
func occasionOf(p *plan.Plan, inv *inventory.Inventory) backup.Occasion {
	occasion := backup.Occasion{Source: inv.Owner.Source, Began: time.Now(), Version: p.Target.Revision.Version}
	// What a repair replaces is of no revision of the source.
	if !p.IsRepair() {
		occasion.Began, occasion.FormerVersion, occasion.FormerRevision = inv.AttemptBegan, inv.Ready.Version, inv.Ready.ID
	}
	return occasion
}

// backUp saves what a check has seen since the last time.
func (w *write) backUp(ctx context.Context, watching *check.Change) error {
	if watching == nil || !watching.Backup.HasNews() {
		return nil
	}
	if err := watching.Backup.Save(ctx, w.occasion, watching.Retires()); err != nil {
		return err
	}
	w.backedUp.Store(true)
	return nil
}
