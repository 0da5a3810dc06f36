// Package restore puts the dropped values of a backup back into their objects.
package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/backup"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/crschema"
	"github.com/crdsync/crdsync/sync/internal/progress"
)

// Restorer restores backups.
type Restorer struct {
	Client  *cluster.Client
	Backups *backup.Store
}

// Restore goes through a source's backup of an ID or, if that is empty, its latest. It may be run any number of times.
func (r *Restorer) Restore(ctx context.Context, source, id string, dryRun bool) report.Restoration {
	found, others, err := r.Backups.Find(ctx, source, id)
	result := report.Restoration{Backup: found.Backup, DryRun: dryRun}
	failures := []error{err, found.Damage()}
	for _, saved := range found.CRDs {
		k := &kind{Restorer: r, name: saved.Name, dryRun: dryRun, backupID: found.ID, wayBack: wayBack(found.Backup, others), objects: map[string]*outcome{}}
		err := k.run(ctx, found)
		if k.report(&result); err != nil {
			failures = append(failures, fmt.Errorf("restoring %s: %w; run restore again to finish", saved.Name, err))
		}
	}
	if err := errors.Join(failures...); err != nil {
		result.Error = err.Error()
	}
	return result
}

// wayBack says how to come by a CRD that has the fields.
func wayBack(b report.Backup, others []string) string {
	text := "First put back the CRD that was installed before, or one that has the fields."
	switch {
	case semtag.IsOlder(b.Version, b.FormerVersion):
		text = fmt.Sprintf("This backup is from going back to %s, and its values need version %s.", b.Version, b.FormerVersion)
	case b.FormerVersion != "" && b.FormerVersion != b.Version:
		text = fmt.Sprintf("First go back to version %s: sync it with %s.", b.FormerVersion, config.Allow{Code: report.Downgrade, Version: b.FormerVersion}.Advice())
	case b.FormerRevision != "":
		text = fmt.Sprintf("First go back to the revision %s, with the settings that it had, and sync it.", b.FormerRevision)
	}
	if len(others) > 0 {
		text += fmt.Sprintf(" For the values of another backup, name that, as in --from %s.", others[len(others)-1])
	}
	return text
}

// kind is the restore of one CRD's objects.
type kind struct {
	*Restorer
	name              string
	dryRun            bool
	backupID, wayBack string
	// live is nil if the CRD is gone.
	live    *crdspec.CRD
	schemas map[string]*crschema.Schema
	// objects has an outcome by UID.
	objects map[string]*outcome
}

// outcome is what came of all the records of one object.
type outcome struct {
	name     string
	restored bool
	// settled has the places that a newer record has dealt with.
	settled []string
	skipped []report.Skip
}

func (o *outcome) skip(reason report.SkipReason, message string, paths ...string) {
	at := slices.IndexFunc(o.skipped, func(s report.Skip) bool { return s.Reason == reason })
	if at < 0 {
		at, o.skipped = len(o.skipped), append(o.skipped, report.Skip{Object: o.name, Reason: reason, Message: message, Paths: []string{}})
	}
	o.skipped[at].Paths = append(o.skipped[at].Paths, paths...)
	slices.Sort(o.skipped[at].Paths)
	o.skipped[at].Paths = slices.Compact(o.skipped[at].Paths)
}

func (k *kind) run(ctx context.Context, b backup.Backup) (err error) {
	if k.name == "" {
		return nil
	}
	if k.live, err = k.Client.Get(ctx, k.name); err != nil {
		return err
	}
	if k.live != nil {
		k.schemas = new(crschema.Set).Versions(k.live)
	}
	return k.Backups.Each(ctx, b, k.name, func(record backup.Record) error {
		progress.Report(ctx, progress.Step{Stage: progress.Restoring, CRD: k.name, Done: len(k.objects)})
		return k.restore(ctx, record)
	})
}

func (k *kind) report(result *report.Restoration) {
	var skipped []report.Skip
	for _, o := range k.objects {
		if o.restored {
			result.Restored++
		} else if len(o.skipped) == 0 {
			result.Intact++
		}
		for _, skip := range o.skipped {
			skip.CRD = k.name
			skipped = append(skipped, skip)
		}
	}
	slices.SortFunc(skipped, func(a, b report.Skip) int {
		return cmp.Or(cmp.Compare(a.Reason, b.Reason), strings.Compare(a.Object, b.Object))
	})
	result.Skipped = append(result.Skipped, skipped...)
}
