package prune

import (
	"context"
	"fmt"
)

func claimedElsewhere(ctx context.Context, c *Candidate) string {
	other, err := c.OtherClaim(ctx, c.Live.Name)
	switch {
	case err != nil:
		return fmt.Sprintf("another inventory may have it: %v", err)
	case other != "":
		return fmt.Sprintf("another source, %q, has it", other)
	}
	return ""
}
