package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

func TestChartRunsTheDaemon(t *testing.T) {
	e := harness.New(t)
	e.Binary = buildAsDockerfile(e, "v9.9.9")
	widget := e.Widget().WithFields("size", "colour")
	values := func(source string, crd fixture.CRD) string {
		return fmt.Sprintf(`
config: {interval: 1h, sources: [%s]}
files: {crds.yaml: %q}
rbac: {groups: [%s]}
webhook: {tokenSecret: hook, tokenKey: bearer}
statusPage: {enabled: true}`, source, fixture.YAML(crd), e.Group)
	}
	const source = "{name: config, local: {path: crds.yaml}}"
	e.Create("admin", "{apiVersion: v1, kind: Secret, metadata: {name: hook}, stringData: {bearer: open-sesame}}")
	chart := e.InstallChartAs(e.Namespace, e.Namespace, values("", widget))
	daemon := chart.StartPod()

	// It starts without a source, and takes one from an upgrade without a restart.
	status, _ := daemon.Request(http.MethodGet, daemon.URL+chart.PodSpec().Containers[0].LivenessProbe.HTTPGet.Path, "")
	wantEqual(t, "the liveness probe's answer", status, http.StatusOK)
	wantEqual(t, "the version that the build set", daemon.Metric(`crdsync_build_info{version="v9.9.9"}`), 1)
	chart.Upgrade(values(source, widget))
	e.AwaitState("config", report.Ready)

	// It checks live objects.
	e.Create("shop", widget.Object("v1", "red", "{colour: red}"))
	chart.Upgrade(values(source, widget.WithFields("size")))
	status, _ = daemon.Request(http.MethodPost, daemon.URL+"/sync/config", "open-sesame")
	wantEqual(t, "the webhook's answer", status, http.StatusAccepted)
	wantEqual(t, "objects at risk", finding(e, e.AwaitState("config", report.Blocked), report.DataLoss).Objects, []string{e.Namespace + "/red"})
	e.Eventually("the status page shows it", func() bool {
		_, page := daemon.Request(http.MethodGet, daemon.Address("ui"), "")
		return strings.Contains(page, "DataLoss")
	})

	// It repairs drift, and says so.
	e.PatchCRD("someone", widget.Name(), "metadata: {annotations: {helm.sh/resource-policy: null}}")
	e.Eventually("the drift is repaired", func() bool { return e.CRD(widget.Name()).Annotations["helm.sh/resource-policy"] == "keep" })
	e.Eventually("an Event tells of it", func() bool {
		events, err := e.Core.CoreV1().Events(e.Namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=Repaired"})
		e.Must(err)
		return len(events.Items) > 0
	})

	// In a rolling update, the new Pod is ready while it stands by, and writes only once the old has gone.
	next := chart.StartPod()
	wantEqual(t, "leaders", []float64{daemon.Metric("crdsync_leader"), next.Metric("crdsync_leader")}, []float64{1, 0})
	wantEqual(t, "exit status", daemon.Stop(), done)
	e.Eventually("the new Pod leads", func() bool { return next.Metric("crdsync_leader") == 1 })

	if log := daemon.Log() + next.Log(); strings.Contains(log, "forbidden") {
		t.Error("the daemon lacked a right")
	}
	wantEqual(t, "may list Secrets", chart.IsAuthorized("list", "secrets"), false)
	wantEqual(t, "may write objects", chart.IsAuthorized("patch", widget.Name()), false)
	wantEqual(t, "may delete CRDs", chart.IsAuthorized("delete", "customresourcedefinitions.apiextensions.k8s.io"), false)
}

func TestChartPodIsRestricted(t *testing.T) {
	e := harness.New(t)
	e.Patch("admin", corev1.SchemeGroupVersion.WithResource("namespaces"), "", e.Namespace,
		"metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
	admit := func(spec corev1.PodSpec) error {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "crdsync"}, Spec: spec}
		_, err := e.Core.CoreV1().Pods(e.Namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	chart := e.InstallChartAs(e.Namespace, e.Namespace, "")
	plain := chart.PodSpec()
	wantEqual(t, "a read-only root", *plain.Containers[0].SecurityContext.ReadOnlyRootFilesystem, true)

	lax := plain.DeepCopy()
	lax.SecurityContext = nil
	e.Eventually("the profile refuses a Pod that may run as root", func() bool {
		err := admit(*lax)
		return err != nil && strings.Contains(err.Error(), "violates PodSecurity")
	})
	e.Must(admit(plain))

	chart.Upgrade(`
replicas: 2
statusPage: {enabled: true}
webhook: {tokenSecret: hook}
dashboard: {enabled: true}
nodeSelector: {pool: system}
extraEnv: [{name: NO_PROXY, value: .svc}]
extraVolumes: [{name: login, secret: {secretName: login}}]
extraVolumeMounts: [{name: login, mountPath: /login}]`)
	full := chart.PodSpec()
	e.Must(admit(full))
	container := full.Containers[0]
	wantEqual(t, "what the values added",
		[]string{full.NodeSelector["pool"], container.Env[0].Name, container.VolumeMounts[len(container.VolumeMounts)-1].MountPath},
		[]string{"system", "NO_PROXY", "/login"})
}
