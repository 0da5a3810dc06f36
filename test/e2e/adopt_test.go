package e2e

import (
	"encoding/base64"
	"fmt"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

func TestAdoptionIsTheUsersDecision(t *testing.T) {
	e := harness.New(t)
	widget, gadget := e.Widget(), e.Kind("Gadget")
	e.Create("helmwave", fixture.YAML(widget))
	file := ship(e, widget.WithFields("size", "colour"), gadget)

	finding(e, wantBlocked(e, "sync", file), report.NotAdopted, "helmwave", "schema would change", `exclude: ["`+widget.Name()+`"]`, "adopt")
	finding(e, wantBlocked(e, "sync", file, "--adopt=gadgets.*"), report.NotAdopted)
	wantNoFindings(e, e.Source(done, "sync", file, "--adopt=widgets.*"))
	wantEqual(t, "fields", specFields(e, widget.Name()), []string{"colour", "size"})
}

func TestAdoptionRemovesWhatTheNewCRDOmits(t *testing.T) {
	t.Parallel()
	for name, install := range map[string]func(*harness.Env, string, string) *unstructured.Unstructured{
		"an installer that creates": (*harness.Env).Create,
		"an installer that applies": (*harness.Env).Apply,
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			old := e.Widget()
			old.ShortNames = []string{"wd"}
			old.Labels = map[string]string{"chart": "old", "app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "tracked"}
			old.Annotations = map[string]string{
				"generator": "old", "meta.helm.sh/release-name": "widgets", "meta.helm.sh/release-namespace": e.Namespace,
				"argocd.argoproj.io/tracking-id": "app", "argocd.argoproj.io/sync-options": "Replace=true, Prune=confirm",
			}
			old.Conversion = harness.WebhookAt("https://127.0.0.1:1/convert", newCA(t))
			uid := install(e, "any-name_v2.4", fixture.YAML(old)).GetUID()
			e.PatchCRD("a-person", old.Name(), "metadata: {labels: {team: shop}}")

			updated := e.Widget()
			updated.Labels = map[string]string{"app.kubernetes.io/instance": "rendered"}
			synced := e.Source(done, "sync", ship(e, updated), "--adopt")
			finding(e, synced, report.HelmStillOwns, e.Namespace+"/widgets", "kubectl annotate crd "+old.Name()+" meta.helm.sh/release-name-")

			live := e.CRD(old.Name())
			wantEqual(t, "UID", live.UID, uid)
			wantEqual(t, "short names", live.Spec.Names.ShortNames, nil)
			wantEqual(t, "conversion", live.Spec.Conversion, &apiextensionsv1.CustomResourceConversion{Strategy: "None"})
			wantEqual(t, "labels", live.Labels, map[string]string{
				"team": "shop", "app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "tracked", "crdsync.dev/source": "crds",
			})
			wantEqual(t, "annotations", live.Annotations, map[string]string{
				"meta.helm.sh/release-name": "widgets", "meta.helm.sh/release-namespace": e.Namespace, "argocd.argoproj.io/tracking-id": "app",
				"argocd.argoproj.io/sync-options": "Replace=true,Prune=false,Delete=false", "helm.sh/resource-policy": "keep",
				"kustomize.toolkit.fluxcd.io/prune": "disabled", "config.k8s.io/owning-inventory": e.Namespace + "_crds",
			})

			e.PatchCRD("kubectl-annotate", old.Name(), "metadata: {annotations: {meta.helm.sh/release-name: null, meta.helm.sh/release-namespace: null}}")
			wantNoFindings(e, syncCRDs(e, updated))
		})
	}
}

func TestAdoptionOfACRDWithoutManagedFields(t *testing.T) {
	e := harness.New(t)
	old := e.Widget()
	old.ShortNames = []string{"wd"}
	e.Create("helm", fixture.YAML(old))
	e.PatchCRD("restore", old.Name(), "metadata: {managedFields: [{}]}")

	e.Source(done, "sync", ship(e, e.Widget()), "--adopt")
	wantEqual(t, "short names", e.CRD(old.Name()).Spec.Names.ShortNames, nil)
}

func TestConversionSetByOthersStays(t *testing.T) {
	t.Parallel()
	const url = "https://127.0.0.1:1/convert"
	ca := newCA(t)
	inject := fmt.Sprintf("spec: {conversion: {webhook: {clientConfig: {caBundle: %s}}}}", base64.StdEncoding.EncodeToString(ca))
	operate := fmt.Sprintf("spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s}}}}",
		url, base64.StdEncoding.EncodeToString(ca))
	none := &apiextensionsv1.CustomResourceConversion{Strategy: "None"}

	for name, tc := range map[string]struct {
		installed, rendered, want *apiextensionsv1.CustomResourceConversion
		patch                     string
	}{
		"an injected CA, when the render has none":          {harness.WebhookAt(url, nil), harness.WebhookAt(url, nil), harness.WebhookAt(url, ca), inject},
		"an injected CA, when the render has a placeholder": {harness.WebhookAt(url, nil), harness.WebhookAt(url, []byte("\n")), harness.WebhookAt(url, ca), inject},
		"an injected CA, when the webhook moves":            {harness.WebhookAt(url, nil), harness.WebhookAt(url+"2", nil), harness.WebhookAt(url+"2", ca), inject},
		"the installer's own CA":                            {harness.WebhookAt(url, ca), harness.WebhookAt(url, nil), harness.WebhookAt(url, ca), ""},
		"an operator's webhook, over no conversion":         {nil, nil, harness.WebhookAt(url, ca), operate},
		"an operator's webhook, over an explicit None":      {none, none, harness.WebhookAt(url, ca), operate},
		"but not an injected CA, once the webhook goes":     {harness.WebhookAt(url, nil), nil, none, inject},
		"and not the installer's placeholder":               {harness.WebhookAt(url, []byte("\n")), harness.WebhookAt(url, nil), harness.WebhookAt(url, nil), ""},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			widget := e.Widget()
			widget.Conversion = tc.installed
			e.Create("helm", fixture.YAML(widget))
			if tc.patch != "" {
				e.PatchCRD("injector", widget.Name(), tc.patch)
			}
			widget.Conversion = tc.rendered
			for _, fields := range [][]string{{"size", "adopted"}, {"size", "adopted", "upgraded"}} {
				e.Source(done, "sync", ship(e, widget.WithFields(fields...)), "--adopt")
				wantEqual(t, "conversion", e.CRD(widget.Name()).Spec.Conversion, tc.want)
			}
		})
	}
}

func TestInjectedCAIsNoDriftAndGoesWithTheWebhook(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget()
	widget.Conversion = harness.WebhookAt("https://127.0.0.1:1/convert", nil)
	syncCRDs(e, widget)
	e.PatchCRD("injector", widget.Name(), fmt.Sprintf("spec: {conversion: {webhook: {clientConfig: {caBundle: %s}}}}", base64.StdEncoding.EncodeToString(newCA(t))))

	wantEqual(t, "CRD writes", len(harness.Writes(e.Audit(func() { syncCRDs(e, widget) }), crdResource)), 0)
	syncCRDs(e, e.Widget())
	wantEqual(t, "webhook", e.CRD(widget.Name()).Spec.Conversion.Webhook, nil)
}

func TestKeepMarksAlsoStopOurPruning(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		live, rendered map[string]string
		want           string
	}{
		"no mark":                       {},
		"Helm's in the render":          {rendered: map[string]string{"helm.sh/resource-policy": "keep"}, want: "disabled"},
		"Flux's on the live CRD":        {live: map[string]string{"kustomize.toolkit.fluxcd.io/prune": "disabled"}, want: "disabled"},
		"Argo CD's on the live CRD":     {live: map[string]string{"argocd.argoproj.io/sync-options": "Prune=false"}, want: "disabled"},
		"our own, set by the installer": {live: map[string]string{"crdsync.dev/prune": "disabled"}, want: "disabled"},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			widget := e.Widget()
			widget.Annotations = tc.live
			e.Create("helm", fixture.YAML(widget))
			widget.Annotations = tc.rendered
			e.Source(done, "sync", ship(e, widget), "--adopt")
			syncCRDs(e, e.Widget().WithFields("size", "colour"))
			wantEqual(t, "crdsync.dev/prune after a revision without marks", e.CRD(widget.Name()).Annotations["crdsync.dev/prune"], tc.want)
		})
	}
}

func TestExternallyManaged(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ patch, want string }{
		"an add-on manager": {"metadata: {labels: {addonmanager.kubernetes.io/mode: Reconcile}}", "add-on manager"},
		"GKE":               {"metadata: {annotations: {components.gke.io/layer: addon}}", "add-on manager"},
		"OLM":               {`metadata: {labels: {olm.managed: "true"}}`, "OLM"},
		"a controller":      {"metadata: {ownerReferences: [{apiVersion: a.example.com/v1, kind: Provider, name: one, uid: abc, controller: true}]}", "Provider one"},
		"not a mere owner":  {"metadata: {ownerReferences: [{apiVersion: a.example.com/v1, kind: Provider, name: one, uid: abc}]}", ""},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			e.Create("platform", fixture.YAML(e.Widget()))
			e.PatchCRD("platform", e.Widget().Name(), tc.patch)
			file := ship(e, e.Widget())
			if tc.want == "" {
				wantNoFindings(e, e.Source(done, "sync", file, "--adopt"))
				return
			}
			finding(e, wantBlocked(e, "sync", file, "--adopt"), report.ExternallyManaged, tc.want)
			allowed := finding(e, e.Source(done, "sync", file, "--adopt", "--allow", "externallymanaged"), report.ExternallyManaged)
			wantEqual(t, "blocking and allowed", []bool{allowed.Blocking, allowed.Allowed}, []bool{false, true})
		})
	}
}

func TestDisownKeepsAllButOurMarks(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget()
	file := ship(e, widget)
	e.Source(done, "sync", file)
	want := e.CRD(widget.Name())

	other := harness.On(t, e.ControlPlane)
	finding(other, wantBlocked(other, "sync", file, "--adopt"), report.NotAdopted, "crdsync disown crds --inventory-namespace "+e.Namespace)

	wantText(t, e.Expect(done, "disown", "crds", "--inventory-namespace", e.Namespace).Stdout, widget.Name())
	delete(want.Annotations, "config.k8s.io/owning-inventory")
	got := e.CRD(widget.Name())
	wantEqual(t, "the CRD", []any{got.UID, got.Spec, len(got.Labels), got.Annotations}, []any{want.UID, want.Spec, 0, want.Annotations})
	wantEqual(t, "an inventory exists", e.Inventory("crds").Exists(), false)
	wantText(t, e.Expect(failed, "disown", "crds", "--inventory-namespace", e.Namespace).Stderr, `no source named "crds"`)
	other.Source(done, "sync", file, "--adopt")
}

func TestMarksInTheSourceDoNotOverrideTheCluster(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget()
	widget.Labels = map[string]string{"addonmanager.kubernetes.io/mode": "Reconcile"}
	widget.Annotations = map[string]string{"crdsync.dev/prune": "enabled", "crdsync.dev/allow-delete": "true"}
	syncCRDs(e, widget)
	e.PatchCRD("person", widget.Name(), "metadata: {annotations: {crdsync.dev/prune: disabled}}")

	wantNoFindings(e, syncCRDs(e, widget.WithFields("size", "colour")))
	annotations := e.CRD(widget.Name()).Annotations
	wantEqual(t, "prune and allow-delete", []string{annotations["crdsync.dev/prune"], annotations["crdsync.dev/allow-delete"]}, []string{"disabled", ""})
}
