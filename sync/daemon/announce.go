package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
)

const (
	eventTimeout = 15 * time.Second
	// The events API refuses a longer note.
	longestEvent = 1024
)

// announce logs a change of state or revision, and records it as an Event.
func (s *scheduler) announce(ctx context.Context, before, after report.Source) {
	log := s.Log.With(zap.String("source", after.Name), zap.String("state", string(after.State)),
		zap.String("version", after.Version), zap.String("revision", after.Revision))
	changed := before.State != after.State || before.Revision != after.Revision
	for _, f := range after.Findings {
		known := slices.ContainsFunc(before.Findings, func(g report.Finding) bool { return g.Code == f.Code && g.CRD == f.CRD && g.Allowed == f.Allowed })
		if !known || f.Allowed && changed {
			log.Warn("finding", zap.String("code", string(f.Code)), zap.String("crd", f.CRD), zap.Bool("blocking", f.Blocking), zap.Bool("allowed", f.Allowed),
				zap.String("message", f.Message), zap.Strings("objects", f.Objects))
		}
	}
	switch {
	case after.Error != "" && (changed || after.Error != before.Error):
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
		s.event(ctx, after.Name, kind, string(after.State), summary(after))
	}
}

func summary(result report.Source) string {
	text := strings.TrimSpace(result.Name+" "+result.Version) + " is " + string(result.State)
	if at := slices.IndexFunc(result.Findings, func(f report.Finding) bool { return f.Blocking }); at >= 0 {
		f := result.Findings[at]
		text += fmt.Sprintf(": %s on %s: %s", f.Code, f.CRD, f.Message)
	}
	if result.Error != "" {
		text += ": " + result.Error
	}
	for _, f := range result.Findings {
		if f.Allowed {
			text += fmt.Sprintf("; %s on %s is allowed", f.Code, f.CRD)
		}
	}
	return text
}

// announceBrokenConfig leaves the Event to the leader, so that there is one.
func (d *daemon) announceBrokenConfig(ctx context.Context, err error) {
	if d.scheduler.Load() != nil {
		about := corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Name: d.namespace, Namespace: d.namespace}
		d.record(ctx, about, corev1.EventTypeWarning, "ConfigBroken", "The last good config stays in force: "+err.Error())
	}
}

// event records an Event on a source's inventory.
func (d *daemon) event(ctx context.Context, source, kind, reason, message string) {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	if inv, err := d.store.Get(ctx, source); err == nil {
		d.record(ctx, inv.Reference(), kind, reason, message)
	}
}

// record only logs a failure: the inventory and the log hold the same news.
func (d *daemon) record(ctx context.Context, about corev1.ObjectReference, kind, reason, message string) {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	now := metav1.Now()
	_, err := d.core.Events(d.namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: about.Name + "."},
		InvolvedObject: about,
		Type:           kind,
		Reason:         reason,
		Message:        strings.ToValidUTF8(message[:min(len(message), longestEvent)], ""),
		Source:         corev1.EventSource{Component: inventory.FieldManager},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}, metav1.CreateOptions{FieldManager: inventory.FieldManager})
	if err != nil {
		d.Log.Warn("an Event could not be recorded", zap.Error(err))
	}
}
