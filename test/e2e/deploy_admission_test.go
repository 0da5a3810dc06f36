package e2e

import (
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// chartWithTools is set if kubectl and Helm 4 are there.
var chartWithTools func(*harness.Env)

// TestChartWithAdmission has one server for all its parts. Each uninstalls the chart at its end.
func TestChartWithAdmission(t *testing.T) {
	t.Parallel()
	plane := harness.Isolated(t).ControlPlane
	run := func(name string, part func(*harness.Env)) {
		if part != nil && !t.Failed() {
			t.Run(name, func(t *testing.T) { part(harness.On(t, plane)) })
		}
	}
	run("with the daemon up", chartWithTheDaemonUp)
	run("with kubectl and Helm 4", chartWithTools)
	run("with the daemon down", chartWithTheDaemonDown)
}

func chartWithTheDaemonUp(e *harness.Env) {
	widget, gadget := e.Widget().WithFields("size", "colour"), e.Kind("Gadget")
	e.Create("helm", fixture.YAML(widget))
	e.Create("shop", widget.Object("v1", "red", "{colour: red}"))
	wantProtected := func() {
		e.Helper()
		_, err := e.TryApply(fixture.YAML(widget.WithFields("size")), metav1.ApplyOptions{FieldManager: "helm", Force: true})
		wantText(e, fmt.Sprint(err), "denied the request: crdsync", "spec.colour")
		wantEqual(e, "the fields", specFields(e, widget.Name()), []string{"colour", "size"})
	}

	// It needs no source, no list of groups and no certificate.
	chart := e.InstallChart("admission: {enabled: true}")
	wantProtected()
	wantEqual(e, "the Pod answers for a while after it is told to stop", chart.PodSpec().Containers[0].Lifecycle != nil, e.ServerIsAtLeast(30))
	leader := chart.Pod
	e.Eventually("the first Pod leads", func() bool { return leader.Metric("crdsync_leader") == 1 })

	wantStatus := func(text string) {
		wantText(e, e.Expect(done, "status", "--inventory-namespace", chart.Namespace).Stderr, text)
	}
	// A change to the configuration saves the wait for the daemon's next round.
	hurry := func(label string) {
		e.Patch("admin", admissionv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations"), "", "crdsync", "metadata: {labels: {"+label+": b}}")
	}
	wantStatus("Admission answers.\n")

	// It tells of a group that came after the chart, until the next upgrade grants it.
	late := fixture.CRD{Kind: "Latecomer", Group: "late." + e.Group}
	e.Create("helm", fixture.YAML(late))
	hurry("late")
	awaitEvent(chart.Env, "Unreadable", late.Group)
	wantStatus("may not list the objects of " + late.Group)

	// Without its Secret a new Pod is not ready, and the old one still answers. An upgrade brings the Secret back.
	e.Must(e.Core.CoreV1().Secrets(chart.Namespace).Delete(e.Context(), "crdsync-admission", metav1.DeleteOptions{}))
	standby := chart.StartUnreadyPod()
	e.Eventually("the log says why", func() bool { return strings.Contains(standby.Log(), "it has to exist") })
	wantEqual(e, "ready without a certificate", standby.IsReady(), false)
	wantProtected()
	// It also adds a webhook, which needs a caBundle, and a Ready source with a finding, which has every series.
	chart.Upgrade(fmt.Sprintf("{admission: {enabled: true}, config: {sources: [{name: crds, hold: true, local: {path: crds.yaml}}]}, files: {crds.yaml: %q}}",
		strings.Replace(fixture.YAML(gadget), "spec:", "stray: true\nspec:", 1)))
	wantProtected()
	wantMonitoringToMatch(e, leader.Daemon)
	e.Eventually("every group is readable", func() bool { return leader.Metric("crdsync_admission_unreadable_groups") == 0 })
	e.Eventually("the new Pod is ready", standby.IsReady)
	chart.RouteTo(standby)
	wantProtected()

	// The leader finds out that the Service leads nowhere.
	wantEqual(e, "exit status", standby.Stop(), done)
	hurry("nowhere")
	awaitEvent(chart.Env, "Unreachable", "failed calling webhook")
	wantEqual(e, "reachable", leader.Metric("crdsync_admission_reachable"), 0)
	wantStatus("Admission does not answer")
	chart.RouteTo(leader)
	awaitEvent(chart.Env, "Reachable", "again")
	wantEqual(e, "reachable", leader.Metric("crdsync_admission_reachable"), 1)
	if strings.Contains(leader.Log()+standby.Log(), "forbidden") {
		e.Error("the daemon lacked a right")
	}

	// It takes a certificate of the user's own, and then loses the rights that went with its own.
	leader.Stop()
	chain, key, err := cert.GenerateSelfSignedCertKey("crdsync.crdsync-system.svc", nil, nil)
	e.Must(err)
	chart.Create("admin", fmt.Sprintf("{apiVersion: v1, kind: Secret, type: %s, metadata: {name: own}, stringData: {tls.crt: %q, tls.key: %q}}", corev1.SecretTypeTLS, chain, key))
	chart.Upgrade(fmt.Sprintf("admission: {enabled: true, certificate: {secret: own, caBundle: %q}}", chain))
	chart.Restart()
	wantProtected()
	own, err := cert.ParseCertsPEM(chain)
	e.Must(err)
	wantEqual(e, "the expiry", chart.Pod.Metric("crdsync_admission_certificate_expiry_timestamp_seconds"), float64(own[0].NotAfter.Unix()))
	wantEqual(e, "may change its webhooks", chart.IsAuthorized("patch", "validatingwebhookconfigurations.admissionregistration.k8s.io/crdsync"), false)

	chart.Uninstall()
	e.DeleteCRD(widget.Name())
	e.DeleteCRD(gadget.Name())
	e.DeleteCRD(late.Name())
}
