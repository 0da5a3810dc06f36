package sync

import (
	"context"
	"errors"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
)

// membership is what being matched by a glob means for a target. Most releases
// of a cluster have nothing to do with CRDs, and are to leave no trace.
type membership struct {
	// hasHistory says that the source has written or owned a CRD.
	hasHistory bool
	// skipped says why the source is set aside, as if it were suspended.
	skipped string
	// unrecorded keeps a source without a history from having an inventory.
	unrecorded, hidden bool
	// gone says that the release went after it was matched. Its inventory stays as it is.
	gone bool
	// unlisted says that this is a glob whose matches are not known.
	unlisted bool
}

// As makes the target that of a member, and returns it. A glob's match that
// cannot be followed, or has never shipped a CRD, is set aside and does not fail.
func (t *Target) As(member source.Member) *Target {
	shipsNothing := errors.Is(t.err, source.ErrNoCRDs) && !t.member.hasHistory
	switch {
	case member.Err != nil:
		t.err, t.member.unrecorded, t.member.unlisted = member.Err, true, true
	case member.Pattern == "":
	case errors.Is(t.err, source.ErrGone):
		t.src.Suspend, t.member.hidden, t.member.gone = true, true, true
	case shipsNothing, errors.Is(t.err, source.ErrUnfollowable):
		t.src.Suspend, t.member.skipped = true, t.err.Error()
		t.member.unrecorded, t.member.hidden = true, shipsNothing
	case errors.Is(t.err, source.ErrUnresolved):
		t.member.unrecorded = true // Every new release passes through this.
	case errors.Is(t.err, errNotPolled) && !t.member.hasHistory:
		t.member.unrecorded, t.member.hidden = true, true
	}
	return t
}

// IsHidden reports whether the target is a glob's match that is not known to
// ship CRDs, and so belongs in no report.
func (t *Target) IsHidden() bool { return t.member.hidden }

func hasHistory(inv *inventory.Inventory) bool {
	return inv.Ready.ID != "" || inv.Attempt != nil || len(inv.CRDs) > 0
}

// goesUnrecorded removes the inventory that an earlier failure left to a source
// which is now set aside. One that cannot be removed is kept up to date.
func (r *run) goesUnrecorded(ctx context.Context) bool {
	if r.target.member.gone {
		return true
	}
	if !r.target.member.unrecorded || hasHistory(r.inv) {
		return false
	}
	newlySkipped := r.target.member.skipped != "" && r.inv.Report.State != report.Suspended
	return !r.inv.Exists() || newlySkipped && r.store.Delete(ctx, r.inv) == nil
}
