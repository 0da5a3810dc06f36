package prune

import "context"

func notReady(_ context.Context, c *Candidate) string {
	switch {
	case !c.Ready:
		return "the source is not Ready, and only a Ready source prunes"
	case c.Held:
		return "a source of an earlier wave is not Ready, and pruning waits until it is"
	}
	return ""
}
