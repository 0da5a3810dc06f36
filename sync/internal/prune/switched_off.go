package prune

import "context"

func switchedOff(_ context.Context, c *Candidate) string {
	if c.Source.Prune {
		return ""
	}
	return "pruning is off; set prune: true (--prune) to delete it once it is unused"
}
