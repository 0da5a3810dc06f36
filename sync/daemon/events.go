package daemon

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/crdsync/crdsync/inventory"
)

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
