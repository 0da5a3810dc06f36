package target

import (
	"errors"

	"github.com/crdsync/crdsync/source"
)

// Match is what being matched by a glob means for a target. Most releases
// of a cluster have nothing to do with CRDs, and are to leave no trace.
type Match struct {
	// Skipped says why the source is left alone, as if it were suspended.
	Skipped string
	// Hidden says that it is not known to ship CRDs, and so belongs in no report.
	Hidden bool
	// NeedsNoInventory says that it gets one only if it has written or owned a CRD.
	NeedsNoInventory bool
	// Gone says that the release was deleted after it was matched. Its inventory stays as it is.
	Gone bool
	// Unlisted says that this is the glob itself, whose matches could not be listed.
	Unlisted bool
}

// As returns the target as that of a member. A glob's match that cannot be
// followed, or has never shipped a CRD, is skipped and does not fail.
func (t *Target) As(member source.Member) *Target {
	as := *t
	shipsNothing := errors.Is(t.Err, source.ErrNoCRDs) && !t.hasHistory
	switch {
	case member.Err != nil:
		as.Err, as.Match = member.Err, Match{NeedsNoInventory: true, Unlisted: true}
	case member.Pattern == "":
	case errors.Is(t.Err, source.ErrGone):
		as.Source.Suspend, as.Match = true, Match{Hidden: true, Gone: true}
	case shipsNothing, errors.Is(t.Err, source.ErrUnfollowable):
		as.Source.Suspend, as.Match = true, Match{Skipped: t.Err.Error(), Hidden: shipsNothing, NeedsNoInventory: true}
	case errors.Is(t.Err, source.ErrUnresolved):
		as.Match = Match{NeedsNoInventory: true} // Every new release passes through this.
	case errors.Is(t.Err, errNotPolled) && !t.hasHistory:
		as.Match = Match{Hidden: true, NeedsNoInventory: true}
	}
	return &as
}
