// Package sync brings a cluster's CRDs in line with their sources: it plans a
// revision, checks it against the live cluster, applies it, waits until it is
// usable, and prunes what is safe.
//
// Plan and Sync do that once for a whole config. Package daemon does it for ever.
package sync

import (
	"cmp"
	"context"
	gosync "sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/controller"
	"github.com/crdsync/crdsync/sync/internal/plan"
	"github.com/crdsync/crdsync/sync/internal/progress"
	"github.com/crdsync/crdsync/sync/internal/reconcile"
)

// Options configure a Syncer.
type Options struct {
	// Namespace holds the inventories. The default is config.DefaultNamespace.
	Namespace string
	Loader    *source.Loader
	// ToolVersion is crdsync's own. Under a new one every source is rendered again.
	ToolVersion string
	// Progress, if set, is told of each step, from several goroutines.
	Progress func(Progress)
	// WatchedCRDs, if set, returns every CRD from a watch, and saves the list.
	// It also keeps each Ready revision in the cache, for repairs.
	WatchedCRDs func() []*metav1.PartialObjectMetadata
	// DerivedNames says that the user did not choose the sources' names. A
	// source then fails if its inventory was made from another locator.
	DerivedNames bool
	// Diff has a report say what changes in each CRD, and AllObjects name every object that a finding concerns.
	Diff, AllObjects bool
}

// Syncer syncs the sources of one config into one cluster. It is safe for
// concurrent use on different sources.
type Syncer struct {
	opts       Options
	reconciler *reconcile.Reconciler
	// previous has the last result of the deprecated Reconcile, by source.
	previous gosync.Map
}

// New returns a Syncer. It makes no request.
func New(restConfig *rest.Config, opts Options) (*Syncer, error) {
	reconciler, err := reconcile.New(restConfig, reconcile.Options{
		Namespace: cmp.Or(opts.Namespace, config.DefaultNamespace), Loader: opts.Loader, ToolVersion: opts.ToolVersion,
		WatchedCRDs: opts.WatchedCRDs, DerivedNames: opts.DerivedNames, Diff: opts.Diff, AllObjects: opts.AllObjects,
	})
	if err != nil {
		return nil, err
	}
	return &Syncer{opts: opts, reconciler: reconciler}, nil
}

// Plan reports what Sync would do, for every wave, and changes nothing.
// names, if any, narrow it to those sources.
func (s *Syncer) Plan(ctx context.Context, sources []config.Source, names ...string) report.Report {
	return s.runOnce(ctx, sources, controller.Options{Only: names, DryRun: true})
}

// Sync syncs the sources wave by wave, and waits until their CRDs are usable.
// names, if any, narrow it to those sources. It also deletes the backups that have expired.
func (s *Syncer) Sync(ctx context.Context, sources []config.Source, names ...string) report.Report {
	result := s.runOnce(ctx, sources, controller.Options{Only: names})
	if result.Error == "" {
		_ = s.reconciler.Backups.Expire(ctx) // That is no source's failure, and the next sync tries again.
	}
	return result
}

func (s *Syncer) runOnce(ctx context.Context, sources []config.Source, opts controller.Options) report.Report {
	opts.OnProgress = func(status controller.Status, step progress.Step) { s.report(status.Name, step) }
	result, err := controller.New(s.reconciler, opts).RunOnce(ctx, sources)
	if err != nil {
		return report.Report{Error: err.Error()}
	}
	return result
}

// MigrateOptions configure a Migrate.
type MigrateOptions struct {
	// Rate is the most objects of one CRD to rewrite in a second. The default is config.DefaultMigrateRate.
	Rate int
	// Timeout is for one CRD, and starts again with each object. The default is that of a config.
	Timeout time.Duration
	DryRun  bool
}

// Migrate stores the objects of the named CRDs in their storage versions, mends their managedFields, and trims storedVersions.
// Without names it does so for every CRD that needs it, whoever installed it. It changes no CRD's spec.
func (s *Syncer) Migrate(ctx context.Context, opts MigrateOptions, names ...string) ([]report.Migration, error) {
	return s.reconciler.Migrate(s.withProgress(ctx, config.Source{}), names, opts.Rate, opts.Timeout, opts.DryRun)
}

// Disown removes a source's label and owner annotation from its CRDs, and then
// its inventory. All else stays. It returns the CRDs that it released.
func (s *Syncer) Disown(ctx context.Context, name string) ([]string, error) {
	return s.reconciler.Disown(ctx, name)
}

// RenderFindings returns the findings that a render gives by itself, with no cluster.
func RenderFindings(bundle *source.Bundle) []report.Finding {
	return plan.RenderFindings(bundle)
}

// Progress is one step of a source's sync.
type Progress struct {
	Source string
	Stage  Stage
	// CRD is set where the step is about one.
	CRD string
	// Done of Total CRDs are through the stage. Migrating and Restoring count objects, and have no Total.
	Done, Total int
}

// Stage is a part of a sync. Later releases may add stages.
type Stage string

// The stages, in their order.
const (
	Fetching  Stage = progress.Fetching
	Checking  Stage = progress.Checking
	Migrating Stage = progress.Migrating
	Applying  Stage = progress.Applying
	Repairing Stage = progress.Repairing
	Verifying Stage = progress.Verifying
	Pruning   Stage = progress.Pruning
	Finished  Stage = progress.Finished
	// Outdated comes after Finished, if a slow check has ended and its result is not the reported one.
	// Only a Syncer with WatchedCRDs finishes before such a check.
	Outdated Stage = progress.Outdated
	// Restoring is the one stage of Restore.
	Restoring Stage = progress.Restoring
)

func (s *Syncer) report(source string, step progress.Step) {
	if s.opts.Progress != nil {
		s.opts.Progress(Progress{Source: source, Stage: Stage(step.Stage), CRD: step.CRD, Done: step.Done, Total: step.Total})
	}
}
