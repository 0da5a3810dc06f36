package e2e

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

// chartWithTheDaemonDown never starts a Pod.
func chartWithTheDaemonDown(e *harness.Env) {
	e.Create("admin", neighbourCRDs()+"---\n{apiVersion: v1, kind: Namespace, metadata: {name: apps}}\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: flux}}")
	createHelmReleases(e)
	helm, shop := e.Helm(), e.WriteFile("shop.tgz", string(server.Chart(e, "shop", "1.0.0", map[string]string{
		"templates/settings.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}}, data: {size: {{ quote .Values.size }}}}",
	})))
	helm.Namespace = "apps"
	size := func(n int) map[string]any { return map[string]any{"size": n} }
	e.Must(helm.Install("keda", shop, size(1)))
	e.Must(helm.Upgrade("keda", shop, size(2)))
	wantSize := func(want string) {
		e.Helper()
		settings, err := e.Core.CoreV1().ConfigMaps("apps").Get(e.Context(), "keda", metav1.GetOptions{})
		e.Must(err)
		wantEqual(e, "the held release's size", settings.Data["size"], want)
	}

	aggregated := createImpostors(e)
	chart := e.InstallChartAs("crdsync", "crdsync-system", heldValues())
	wantOnlyCustomGroupsGranted(chart)
	// No server is behind it, which Helm would complain of at every step.
	e.Must(e.Dynamic.Resource(aggregated.GroupVersionKind().GroupVersion().WithResource("apiservices")).Delete(e.Context(), aggregated.GetName(), metav1.DeleteOptions{}))
	wantOnlyHeldRecordsToWait(e)
	wantOnlyHeldSyncsToWait(e)

	// A held release waits, and can be rolled back. Another goes ahead.
	wantEqual(e, "the held release waits", waits(e, helm.Upgrade("keda", shop, size(3))), true)
	wantSize("2")
	e.Must(helm.Rollback("keda", 0))
	wantSize("1")
	e.Must(helm.Install("other", shop, size(1)))

	// CRDs can be written.
	widget := e.Widget().WithFields("size", "colour")
	e.Apply("helm", fixture.YAML(widget))
	e.Apply("helm", fixture.YAML(widget.WithFields("size")))
	wantEqual(e, "the fields", specFields(e, widget.Name()), []string{"size"})
	e.DeleteCRD(widget.Name())

	// crdsync itself can be upgraded.
	chart.Upgrade(fmt.Sprintf("{admission: {enabled: true, crds: {failurePolicy: Fail}}, config: %q}", heldConfig+"admission: {exclude: ['Gadgets.*']}"))
	wantOnlyJudgedWritesToWait(e)

	chart.Upgrade(fmt.Sprintf("{admission: {enabled: true, crds: {failurePolicy: Fail}}, config: %q}", heldConfig+"admission: {mode: Warn}"))
	e.Must(helm.Upgrade("keda", shop, size(3)))
	e.DeleteCRD(widget.Name())

	chart.Upgrade(heldValues())
	wantEqual(e, "the held release waits again", waits(e, helm.Upgrade("keda", shop, size(4))), true)
	chart.Uninstall()
	e.Must(helm.Upgrade("keda", shop, size(4)))
	wantSize("4")
}

// wantOnlyJudgedWritesToWait is for a chart whose /crds fails closed.
func wantOnlyJudgedWritesToWait(e *harness.Env) {
	widget, gadget := e.Widget().With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v2"}), e.Kind("Gadget")
	e.Create("helm", fixture.YAML(widget, gadget))
	e.AwaitEstablished(widget.Name())
	crds := e.Dynamic.Resource(crdspec.Resource)
	patchWaits := func(manager, name, patch string, subresource ...string) bool {
		_, err := crds.Patch(e.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: manager}, subresource...)
		return waits(e, err)
	}
	const newSpec = `{"spec": {"names": {"categories": ["all"]}}}`
	wantEqual(e, "a new label waits", patchWaits("helm", widget.Name(), `{"metadata": {"labels": {"a": "b"}}}`), false)
	wantEqual(e, "a new spec waits", patchWaits("helm", widget.Name(), newSpec), true)
	wantEqual(e, "a new spec without a field manager waits", patchWaits("", widget.Name(), newSpec), true)
	wantEqual(e, "crdsync's new spec waits", patchWaits("crdsync", widget.Name(), newSpec), false)
	wantEqual(e, "an excluded CRD's new spec waits", patchWaits("helm", gadget.Name(), newSpec), false)
	wantEqual(e, "one more stored version waits", patchWaits("admin", widget.Name(), `{"status": {"storedVersions": ["v1", "v2"]}}`, "status"), false)
	wantEqual(e, "a trim waits", patchWaits("admin", widget.Name(), `{"status": {"storedVersions": ["v1"]}}`, "status"), true)
	wantEqual(e, "a delete waits", waits(e, crds.Delete(e.Context(), widget.Name(), metav1.DeleteOptions{})), true)
}

// createImpostors makes CRDs that call themselves a built-in resource, and that of another API server.
func createImpostors(e *harness.Env) (apiService *unstructured.Unstructured) {
	approved := map[string]string{"api-approved.kubernetes.io": "unapproved"}
	apiService = e.Create("admin", `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v9.aggregated.example.com},
		spec: {group: aggregated.example.com, version: v9, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: none}}}`)
	e.Create("admin", fixture.YAML(
		fixture.CRD{Kind: "Lease", Group: "coordination.k8s.io", Annotations: approved, Versions: []fixture.Version{{Name: "v9", Unserved: true}}},
		fixture.CRD{Kind: "Token", Group: "aggregated.example.com"},
		fixture.CRD{Kind: "Gateway", Group: "gateway.networking.k8s.io", Annotations: approved},
	))
	return apiService
}

// wantOnlyCustomGroupsGranted checks both the chart's rights, and those that "crdsync rbac" prints without a config.
func wantOnlyCustomGroupsGranted(chart *harness.Chart) {
	printed := harness.On(chart.TB, chart.ControlPlane)
	wantEqual(chart, "the values", printed.Expect(done, "rbac", "--all-crds", "-o", "values").Stdout, `rbac:
  readOnlyGroups:
  - argoproj.io
  - gateway.networking.k8s.io
  - helm.toolkit.fluxcd.io
  - kustomize.toolkit.fluxcd.io
  - source.toolkit.fluxcd.io
`)
	wantText(chart, applyRoles(printed, "--all-crds", "--inventory-namespace", printed.Namespace).Stderr, "leases.coordination.k8s.io", "tokens.aggregated.example.com")
	for _, account := range []*harness.Env{chart.Env, printed} {
		account.AwaitAuthorized("watch", "gateways.gateway.networking.k8s.io")
		for request, want := range map[string]bool{
			"list endpointslices.discovery.k8s.io": true, "patch gateways.gateway.networking.k8s.io": false,
			"list leases.coordination.k8s.io": false, "list tokens.aggregated.example.com": false, "list secrets": false, "get secrets/other": false,
		} {
			verb, what, _ := strings.Cut(request, " ")
			wantEqual(chart, account.User+" may "+request, account.IsAuthorized(verb, what), want)
		}
	}
}
