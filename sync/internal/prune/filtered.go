package prune

import "context"

func filtered(_ context.Context, c *Candidate) string {
	if c.Source.Selects(c.Live.Name) {
		return ""
	}
	return "include or exclude filters it out, and a filter never deletes"
}
