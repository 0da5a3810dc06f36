package prune

import (
	"context"
	"fmt"

	"github.com/crdsync/crdsync/internal/marks"
)

func optedOut(_ context.Context, c *Candidate) string {
	if !marks.PruneDisabled(c.Live.Annotations) {
		return ""
	}
	return fmt.Sprintf("it has the annotation %s: %s; remove that to let it be pruned", marks.Prune, marks.Disabled)
}
