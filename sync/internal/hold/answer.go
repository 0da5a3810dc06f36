package hold

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/reconcile"
)

// ErrNoAnswer means that the source's sync did not end in time, or that no replica leads.
var ErrNoAnswer = errors.New("the sync for it has not ended yet")

// Many answers have to fit in one ConfigMap.
const longestError = 1000

// Answer is how a source stands after a sync, as far as its inventory does not say. It may have none.
type Answer struct {
	// Idle says that the daemon does not sync the source, or that its release is gone. NoCRDs says that its revision has none.
	Idle   bool         `json:"idle,omitempty"`
	NoCRDs bool         `json:"noCRDs,omitempty"`
	State  report.State `json:"state"`
	Error  string       `json:"error,omitempty"`
	// Version is that of the source's chart, or else its own, and Revision identifies its content.
	Version  string `json:"version"`
	Revision string `json:"revision"`
	// Locator says where that content is from, and IsNew that it was not Ready with these values before.
	Locator string `json:"locator,omitempty"`
	IsNew   bool   `json:"isNew,omitempty"`
	// Unresolved says that Flux or Argo CD has yet to record which revision it deploys.
	Unresolved bool `json:"unresolved,omitempty"`
	// CreatedAt is when the source last created a CRD that its release has among its templates.
	CreatedAt time.Time `json:"createdAt,omitzero"`
}

// AnswerOf returns the Answer that a result gives.
func AnswerOf(result reconcile.Result) Answer {
	t, revision := result.Target, result.Target.Offered()
	return Answer{
		Idle: t.Match.Gone, NoCRDs: errors.Is(t.Err, source.ErrNoCRDs), Locator: revision.Locator, IsNew: t.IsNew,
		State: result.Report.State, Error: strings.ToValidUTF8(result.Report.Error[:min(len(result.Report.Error), longestError)], ""),
		Version: cmp.Or(revision.ChartVersion, revision.Version), Revision: revision.ID,
		Unresolved: errors.Is(t.Err, source.ErrUnresolved), CreatedAt: result.CreatedAt,
	}
}
