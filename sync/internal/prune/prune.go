// Package prune deletes a CRD that left its source, if every guard agrees.
// Deleting a CRD deletes every object of its kind, and cannot be undone.
package prune

import (
	"context"
	"time"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// guard returns why a CRD has to stay, or "".
type guard func(context.Context, *Candidate) string

// The guards that make requests come last, and the list of objects last of all.
var guards = []guard{
	filtered, switchedOff, notReady, identity, optedOut, overLimit, gracePeriod, claimedElsewhere, hasObjects,
}

// Candidate is a CRD that left its source, and all that the guards know of it.
type Candidate struct {
	Client   *cluster.Client
	Refusals *Refusals
	Source   config.Source
	Owner    inventory.Owner
	Live     *cluster.Metadata
	Entry    inventory.Entry
	Now      time.Time
	// Ready is true if the source is, or in a plan would be. Held is true if an earlier wave is not.
	Ready, Held bool
	// Recorded is false if this run knows the CRD from its marks alone.
	Recorded bool
	// OtherClaim names another source or inventory that has the CRD, or returns "".
	OtherClaim func(ctx context.Context, crd string) (string, error)
}

// Hold returns the reason of the first guard that keeps the CRD, or "".
func Hold(ctx context.Context, c *Candidate) string {
	for _, guard := range guards {
		if reason := guard(ctx, c); reason != "" {
			return reason
		}
	}
	return ""
}
