package plan

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/health"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/migrate"
	"github.com/crdsync/crdsync/sync/internal/target"
)

// Step is the plan for one CRD. It holds no schema unless it watches objects,
// so the CRD is read again just before it is written.
type Step struct {
	Name   string
	Action report.Action
	// Findings are about the CRD, and ObjectFindings about its objects as they were last seen.
	Findings, ObjectFindings []report.Finding
	// Wave orders the writes of one source.
	Wave int
	// ResourceVersion is the one that the checks saw. It is empty for a new CRD.
	ResourceVersion string
	Adopts          bool

	// Listed says that the findings rest on a list of the objects.
	Listed bool
	// Watch is the check of a kind with many objects, which goes on until the write.
	Watch *check.Change
	// Retires says that objects have to be migrated before the write, by way of Route.
	Retires bool
	Route   migrate.Route

	// Shared says that another source of the config owns the CRD. Awaits is
	// that source while it has yet to write it.
	Shared bool
	Awaits *target.Target
	// Entry is set once the CRD is as the source wants it, and Expect is what the
	// server has to show before that counts.
	Entry  *inventory.Entry
	Expect *health.Expectation

	// madeFor is the target that the step was made for, and reused says that it rests on an earlier plan.
	madeFor *target.Target
	reused  bool
}

// Writes reports whether the step changes its CRD.
func (s Step) Writes() bool { return s.Action.Writes() }

// IsBlocked reports whether the step has a blocking finding.
func (s Step) IsBlocked() bool { return check.Blocks(s.Findings) || check.Blocks(s.ObjectFindings) }

// StopWatching ends the watch of the objects, if there is one.
func (s *Step) StopWatching() {
	if s.Watch != nil && s.Watch.Scan != nil {
		s.Watch.Scan.Close()
	}
	s.Watch = nil
}

// checkObjects keeps what the checks find out about the watched objects.
func (s *Step) checkObjects(ctx context.Context, checks func(context.Context, *check.Change) ([]report.Finding, error)) error {
	findings, err := checks(ctx, s.Watch)
	if err != nil {
		return err
	}
	s.ObjectFindings, s.Retires, s.Route = findings, s.Watch.Retires(), s.Watch.Route()
	s.Listed = s.Watch.Found().Listed && s.Watch.Found().Err == nil
	return nil
}

// EntryFor returns the inventory's entry for a CRD that is as the target wants it.
func (in Input) EntryFor(live metav1.Object) *inventory.Entry {
	rendered := in.Target.CRDs[live.GetName()]
	return &inventory.Entry{
		UID: live.GetUID(), Generation: live.GetGeneration(), Metadata: merge.Fingerprint(live),
		Digest: rendered.Digest, Notes: rendered.Notes,
	}
}
