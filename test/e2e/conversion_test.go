package e2e

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// hookedWidget installs a Widget in v1 and v2, with one object.
func hookedWidget(e *harness.Env, hook *harness.Converter) fixture.CRD {
	widget := e.Widget().With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v2"})
	widget.Conversion = hook.Conversion
	wantNoFindings(e, syncCRDs(e, widget))
	e.Create("user", widget.Object("v1", "one", "{size: "+secret+"}"))
	return widget
}

func convertsAll(map[string]any, string) error { return nil }

func isReadable(e *harness.Env, crd fixture.CRD, version string) bool {
	_, err := e.Dynamic.Resource(crd.Resource(version)).Namespace(e.Namespace).Get(e.Context(), "one", metav1.GetOptions{})
	return err == nil
}

func TestAStorageVersionThatTheWebhookDoesNotKnowYet(t *testing.T) {
	e := harness.New(t)
	var upgraded atomic.Bool
	widget := hookedWidget(e, harness.NewConverter(t, func(spec map[string]any, version string) error {
		if version == "v3" && !upgraded.Load() {
			return fmt.Errorf("cannot convert %v", spec)
		}
		return nil
	}))
	widget = widget.With(append(widget.Versions, fixture.Version{Name: "v3", Storage: true})...)

	for _, synced := range []report.Source{syncCRDs(e, widget), syncCRDs(e, widget)} {
		message := finding(e, synced, report.ConversionFailing, "through v3", "answered with an error").Message
		wantEqual(t, "whether the webhook's message, with a value, was passed on", strings.Contains(message, secret), false)
	}
	wantEqual(t, "readable", isReadable(e, widget, "v3"), false)
	upgraded.Store(true)
	wantNoFindings(e, syncCRDs(e, widget))
	wantEqual(t, "readable", isReadable(e, widget, "v3"), true)
}

func TestANewWebhookWithoutItsCA(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v2"})
	syncCRDs(e, widget)
	e.Create("user", widget.Object("v1", "one", "{}"))
	client := harness.NewConverter(t, convertsAll).Conversion.Webhook.ClientConfig
	widget.Conversion = harness.WebhookAt(*client.URL, nil)

	syncCRDs(e, widget)
	e.Eventually("the webhook is in effect", func() bool { return !isReadable(e, widget, "v2") })
	writes := harness.Writes(e.Audit(func() { finding(e, syncCRDs(e, widget), report.ConversionFailing, "through v2", "x509") }))
	wantEqual(t, "writes while nothing is new", len(writes), 0)

	e.PatchCRD("cainjector", widget.Name(), fmt.Sprintf("spec: {conversion: {webhook: {clientConfig: {caBundle: %s}}}}", base64.StdEncoding.EncodeToString(client.CABundle)))
	e.Eventually("the CA is in effect", func() bool { return isReadable(e, widget, "v2") })
	wantNoFindings(e, syncCRDs(e, widget))
}

func TestAWebhookThatMovesToAnotherURLIsAnnounced(t *testing.T) {
	e := harness.New(t)
	widget := hookedWidget(e, harness.NewConverter(t, convertsAll))
	moved := harness.NewConverter(t, convertsAll)
	moved.Down.Store(true)
	widget.Conversion = moved.Conversion

	finding(e, e.Source(done, "plan", ship(e, widget)), report.BreakingChange, "new URL")
	syncCRDs(e, widget)
	e.Eventually("the move is in effect", func() bool { return !isReadable(e, widget, "v2") })
	moved.Down.Store(false)
	wantNoFindings(e, syncCRDs(e, widget))
}

func TestTheDaemonTriesAWebhookAtEachPoll(t *testing.T) {
	e := harness.New(t)
	hook := harness.NewConverter(t, convertsAll)
	hookedWidget(e, hook)
	e.WriteFile("later.yaml", fixture.YAML(e.Kind("Gadget")))
	e.WriteConfig("interval: 1s\nsources: [{name: crds, local: {path: crds.yaml}}, {name: later, wave: 1, local: {path: later.yaml}}]")
	e.Start()
	e.AwaitState("later", report.Ready)
	says := func(phrase string) bool {
		found := findings(e.Inventory("crds").Report, report.ConversionFailing)
		return slices.ContainsFunc(found, func(f report.Finding) bool { return strings.Contains(f.Message, phrase) })
	}

	hook.Down.Store(true)
	e.Eventually("the failure is reported", func() bool { return says("through v2") })
	hook.Down.Store(false)
	e.Eventually("the finding is gone", func() bool { return !says("") })

	hook.Hung.Store(true)
	e.WriteFile("later.yaml", fixture.YAML(e.Kind("Gadget").WithFields("size", "added")))
	awaitFields(e, e.Kind("Gadget"), "added", "size")
	e.Eventually("the silence is reported", func() bool { return says("does not answer") })
	wantEqual(t, "the state", e.Inventory("crds").Report.State, report.Ready)
}

func TestALaterWaveIsWrittenBeforeAHungWebhookIsWaitedFor(t *testing.T) {
	e := harness.New(t)
	hook := harness.NewConverter(t, convertsAll)
	hookedWidget(e, hook)
	hook.Hung.Store(true)
	e.WriteFile("later.yaml", fixture.YAML(e.Kind("Gadget")))
	e.WriteConfig("sources: [{name: crds, local: {path: crds.yaml}}, {name: later, wave: 1, local: {path: later.yaml}}]")

	var synced report.Report
	tried := false
	for _, request := range e.Audit(func() { synced = e.Report(done, "sync") }) {
		tried = tried || request.Resource == "widgets"
		if tried && request.IsWrite() && request.Resource == crdResource {
			t.Errorf("%s came after the webhook was tried", request)
		}
	}
	finding(e, synced.Sources[0], report.ConversionFailing, "does not answer")
}
