package prune

import "context"

func notReady(_ context.Context, c *Candidate) string {
	if c.Ready {
		return ""
	}
	return "the source is not Ready, and only a Ready source prunes"
}
