package prune

import (
	"context"
	"fmt"

	"github.com/crdsync/crdsync/internal/prose"
)

// Many CRDs leaving at once is more often a broken render than a decision.
func overLimit(_ context.Context, c *Candidate) string {
	count := c.Entry.Departure.Count
	if count <= c.Source.PruneLimit {
		return ""
	}
	return fmt.Sprintf("%s left in one revision, and pruneLimit is %d; if that is intended, set pruneLimit: %d (--prune-limit)",
		prose.Count(count, "CRD"), c.Source.PruneLimit, count)
}
