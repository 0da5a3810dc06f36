package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/controller"
	"github.com/crdsync/crdsync/sync/internal/progress"
	"github.com/crdsync/crdsync/sync/internal/reconcile"
	"github.com/crdsync/crdsync/sync/internal/target"
)

// announceSync logs a change of state or revision, and records it as an Event.
func (d *daemon) announceSync(t *target.Target, before report.Source, status controller.Status, took time.Duration) {
	after := status.Source
	d.metrics.observeSync(after, took)
	log := d.Log.With(zap.String("source", after.Name), zap.String("state", string(after.State)),
		zap.String("version", after.Version), zap.String("revision", after.Revision))
	changed := before.State != after.State || before.Revision != after.Revision
	for _, f := range after.Findings {
		known := slices.ContainsFunc(before.Findings, func(g report.Finding) bool {
			return g.Code == f.Code && g.CRD == f.CRD && g.Allowed == f.Allowed && (!f.Code.TellsOfLoss() || g.Message == f.Message)
		})
		if !known && f.Code.TellsOfLoss() {
			d.event(status.Inventory, corev1.EventTypeWarning, string(f.Code), withWholeCommand(f.CRD+": "+f.Message))
		}
		if !known || f.Allowed && changed {
			log.Warn("finding", zap.String("code", string(f.Code)), zap.String("crd", f.CRD), zap.Bool("blocking", f.Blocking), zap.Bool("allowed", f.Allowed),
				zap.String("message", f.Message), zap.Strings("objects", f.Objects))
		}
	}
	switch {
	case after.Error != "" && (changed || reconcile.Normalize(t.Source, after.Error) != reconcile.Normalize(t.Source, before.Error)):
		log.Error("sync failed", zap.String("error", after.Error))
	case changed:
		log.Info("state changed")
	default:
		log.Debug("nothing new")
	}
	if changed {
		kind := corev1.EventTypeNormal
		if after.State == report.Blocked || after.State == report.Failed {
			kind = corev1.EventTypeWarning
		}
		d.event(status.Inventory, kind, string(after.State), summary(after))
	}
}

// withWholeCommand keeps an Event from ending in the middle of a command.
func withWholeCommand(message string) string {
	if before, _, found := prose.CutCommand(message); found && len(message) > longestEvent {
		return before + ` the command that "crdsync status" prints.`
	}
	return message
}

func summary(result report.Source) string {
	text := strings.TrimSpace(result.Name+" "+result.Version) + " is " + string(result.State)
	text = strings.TrimSuffix(text+": "+result.Error, ": ")
	if at := slices.IndexFunc(result.Findings, func(f report.Finding) bool { return f.Blocking }); at >= 0 {
		f := result.Findings[at]
		text += fmt.Sprintf(": %s on %s: %s", f.Code, f.CRD, f.Message)
	}
	for _, f := range result.Findings {
		if f.Allowed {
			text += fmt.Sprintf("; %s on %s is allowed", f.Code, f.CRD)
		}
	}
	return text
}

func (d *daemon) announceProgress(status controller.Status, step progress.Step) {
	about := []zap.Field{zap.String("source", status.Name), zap.String("crd", step.CRD)}
	switch step.Stage {
	case progress.Repairing:
		d.Log.Info("repaired drift", append(about, zap.Strings("paths", step.Drift))...)
		d.metrics.repairs.WithLabelValues(status.Name).Inc()
		d.event(status.Inventory, corev1.EventTypeNormal, "Repaired", strings.TrimSuffix("Repaired drift in "+step.CRD+", at "+prose.List(step.Drift, 10), ", at "))
	case progress.Pruning:
		d.Log.Info("pruned", about...)
		d.event(status.Inventory, corev1.EventTypeNormal, "Pruned", "Deleted the unused CRD "+step.CRD)
	case progress.Applying:
		d.Log.Info("applied", about...)
	case progress.Migrating:
		if step.Done%1000 == 0 {
			d.Log.Info("migrating", append(about, zap.Int("objects", step.Done))...)
		}
	}
}

// announceBrokenConfig leaves the Event to the leader, so that there is one.
func (d *daemon) announceBrokenConfig(err error) {
	if d.term.Load() != nil {
		d.event(d.namespaceReference(), corev1.EventTypeWarning, "ConfigBroken", "The last good config stays in force: "+err.Error())
	}
}

// namespaceReference is for an Event that concerns no single source.
func (d *daemon) namespaceReference() corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Name: d.namespace, Namespace: d.namespace}
}

// The events API refuses a longer note.
const longestEvent = 1024

// newRecorder returns a recorder that works in the background until ctx is done.
func newRecorder(ctx context.Context, core corev1client.CoreV1Interface) record.EventRecorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		// A burst of repairs must not use up the rate for a change of state.
		SpamKeyFunc: func(e *corev1.Event) string { return e.InvolvedObject.Name + " " + e.Reason },
	}))
	broadcaster.StartRecordingToSink(creatingSink{&corev1client.EventSinkImpl{Interface: core.Events("")}})
	return broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: inventory.FieldManager})
}

// creatingSink records a repeated Event as a new one, because crdsync's roles may only create them.
type creatingSink struct{ record.EventSink }

func (s creatingSink) Patch(event *corev1.Event, _ []byte) (*corev1.Event, error) {
	repeated := *event
	repeated.Name, repeated.GenerateName, repeated.ResourceVersion = "", event.InvolvedObject.Name+".", ""
	return s.Create(&repeated)
}

func (d *daemon) event(about corev1.ObjectReference, kind, reason, message string) {
	// A source whose inventory could never be read has nothing to put an Event on.
	if about.Name != "" {
		d.recorder.Event(&about, kind, reason, strings.ToValidUTF8(message[:min(len(message), longestEvent)], ""))
	}
}
