package admission

import (
	"context"
	"fmt"
	"reflect"
	"regexp"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/helmrecord"
	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/sync/internal/hold"
)

// application is what matters here of
// https://argo-cd.readthedocs.io/en/stable/user-guide/application-specification/.
type application struct {
	Metadata  metav1.ObjectMeta `json:"metadata"`
	Spec      deployment        `json:"spec"`
	Operation *struct {
		Sync *struct {
			deployment
			DryRun bool `json:"dryRun"`
		} `json:"sync"`
		InitiatedBy struct {
			Automated bool `json:"automated"`
		} `json:"initiatedBy"`
	} `json:"operation"`
	Status struct {
		Sync      deployment        `json:"sync"`
		History   []deployment      `json:"history"`
		Resources []metav1.TypeMeta `json:"resources"`
	} `json:"status"`
}

// deployment has either one source and revision, or a list of each.
type deployment struct {
	Source    map[string]any   `json:"source"`
	Sources   []map[string]any `json:"sources"`
	Revision  string           `json:"revision"`
	Revisions []string         `json:"revisions"`
}

func (d deployment) sources() []map[string]any {
	if len(d.Sources) > 0 || d.Source == nil {
		return d.Sources
	}
	return []map[string]any{d.Source}
}

func (d deployment) revisions() []string {
	if len(d.Revisions) > 0 || d.Revision == "" {
		return d.Revisions
	}
	return []string{d.Revision}
}

// isRollback goes by the history, since Argo CD does not mark the operation: it deploys again what it once has.
func (a *application) isRollback() bool {
	sync := a.Operation.Sync
	return !a.Operation.InitiatedBy.Automated && len(sync.revisions()) > 0 && slices.ContainsFunc(a.Status.History, func(past deployment) bool {
		return slices.Equal(past.revisions(), sync.revisions()) && (sync.sources() == nil || reflect.DeepEqual(past.sources(), sync.sources()))
	})
}

var pin = regexp.MustCompile(`^(sha256:)?[0-9a-f]{7,}$`)

// release returns what the operation deploys. stored is the Application as a poll reads it.
func (a *application) release(stored *application) hold.Release {
	revisions, resources := a.Operation.Sync.revisions(), stored.Status.Resources
	hasCRDs := slices.ContainsFunc(resources, func(r metav1.TypeMeta) bool { return r.Kind == helmrecord.CRDKind })
	release := hold.Release{HasCRDs: hasCRDs, MayHaveCRDs: hasCRDs || len(resources) == 0, IsManual: !a.Operation.InitiatedBy.Automated}
	var deployed, recorded []string
	for i, source := range a.Spec.sources() {
		if onlyValues := source["ref"] != nil && source["chart"] == nil && source["path"] == nil; onlyValues {
			continue
		}
		revision, _ := source["targetRevision"].(string)
		if i < len(revisions) {
			revision = revisions[i]
		}
		isChart := source["chart"] != nil && semtag.IsExact(revision)
		switch {
		case pin.MatchString(revision):
			release.Pins = append(release.Pins, revision)
		case !isChart:
			continue // Argo CD is going to resolve it, as it has for its status.
		case release.Version == "":
			release.Version = revision
		}
		deployed = append(deployed, revision)
		if i < len(stored.Status.Sync.revisions()) {
			recorded = append(recorded, stored.Status.Sync.revisions()[i])
		}
	}
	// An exact version in the spec is what a poll finds, whatever the status says.
	release.IsRecorded = slices.Equal(deployed, recorded) && release.Version == ""
	return release
}

func (w *webhooks) reviewApplication(_ context.Context, req *request[application]) decide {
	app, stored, dryRun := req.Object, req.OldObject, req.DryRun
	if req.Operation != admissionv1.Update || app == nil || stored == nil || stored.Operation != nil ||
		app.Operation == nil || app.Operation.Sync == nil || app.Operation.Sync.DryRun || app.isRollback() {
		return admit
	}
	subject, release := app.Metadata.Namespace+"/"+app.Metadata.Name, app.release(stored)
	movesSource := !slices.EqualFunc(app.Spec.sources(), stored.Spec.sources(), sameLocator)
	return w.waiting(subject, func(ctx context.Context) outcome {
		sources := slices.DeleteFunc(slices.Clone(w.Config().Sources), func(src config.Source) bool { return src.Follow != nil && src.Follow.Application == "" })
		holders, err := w.holders(ctx, sources, func(src config.Source) bool { return src.Follow != nil && src.Follow.Application == subject })
		switch {
		case err != nil:
			return unable(subject, err)
		case len(holders) == 0:
			return outcome{subject: subject}
		case movesSource:
			return outcome{verdict: Refused, subject: subject, message: fmt.Sprintf(
				"crdsync holds %s, since it cannot follow a source that changes along with the start of a sync. Trying again will not do; save the change first, and then sync.", subject)}
		}
		standings, err := w.awaitSources(ctx, holders, dryRun)
		if err != nil {
			return unable(subject, err)
		}
		return holdOutcome(subject, release, standings)
	})
}

// sameLocator leaves out the other keys, of which Argo CD's own update drops those that are false or empty.
func sameLocator(a, b map[string]any) bool {
	return !slices.ContainsFunc([]string{"repoURL", "chart", "path", "targetRevision"}, func(key string) bool {
		ours, _ := a[key].(string)
		theirs, _ := b[key].(string)
		return ours != theirs
	})
}
