package prune

import (
	"context"
	"fmt"
	"time"
)

func gracePeriod(_ context.Context, c *Candidate) string {
	due := c.Entry.Departure.Time.Add(c.Source.PruneAfter)
	if !c.Now.Before(due) {
		return ""
	}
	return fmt.Sprintf("pruneAfter (%s) runs until %s", c.Source.PruneAfter, due.UTC().Format(time.RFC3339))
}
