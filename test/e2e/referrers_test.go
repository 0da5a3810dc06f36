package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// twoVersions installs a Widget in v1 and v1beta1, and returns it with the arguments of a sync that removes v1beta1.
func twoVersions(e *harness.Env) (fixture.CRD, []string) {
	widget := e.Widget().With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v1beta1"})
	syncCRDs(e, widget)
	return widget, []string{"sync", ship(e, e.Widget()), "--migrate"}
}

func TestAnAdmissionRuleThatNamesOnlyTheRemovedVersion(t *testing.T) {
	t.Parallel()
	for name, manifest := range map[string]string{
		"ValidatingWebhookConfiguration": `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: GROUP}, webhooks: [{
      name: deny.GROUP, sideEffects: None, admissionReviewVersions: [v1], clientConfig: CLIENT, rules: [RULE]}]}`,
		"MutatingWebhookConfiguration": `{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: GROUP}, webhooks: [{
      name: deny.GROUP, sideEffects: None, admissionReviewVersions: [v1], clientConfig: CLIENT, rules: [RULE]}]}`,
		"ValidatingAdmissionPolicy": `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: GROUP}, spec: {
      matchConstraints: {resourceRules: [RULE]}, validations: [{expression: "false"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: GROUP}, spec: {policyName: GROUP, validationActions: [Deny]}}`,
	} {
		for _, followed := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, advice followed: %t", name, followed), func(t *testing.T) {
				e := harness.New(t)
				if strings.HasSuffix(name, "Policy") {
					e.NeedsServer(30, name)
				}
				widget, args := twoVersions(e)
				url, ca := harness.ServeTLS(t, http.NotFound)
				deny := func(versions string) {
					e.Apply("admin", strings.NewReplacer(
						"GROUP", e.Group, "CLIENT", fmt.Sprintf("{url: %q, caBundle: %s}", url, base64.StdEncoding.EncodeToString(ca)),
						"RULE", fmt.Sprintf("{apiGroups: [%s], apiVersions: [%s], resources: [widgets], operations: [CREATE]}", e.Group, versions),
					).Replace(manifest))
				}
				isDenied := func() bool {
					_, err := e.TryApply(widget.Object("v1", "one", "{}"), metav1.ApplyOptions{FieldManager: "user", DryRun: []string{metav1.DryRunAll}})
					return err != nil
				}
				deny("v1beta1")
				e.Eventually("the rule applies", isDenied)
				finding(e, wantBlocked(e, args...), report.VersionInUse, strings.ToLower(name[:len(name)-1]), "s/"+e.Group, "add v1 to the apiVersions")

				if !followed {
					// The rule still applies through a version that is not served.
					ship(e, widget.With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v1beta1", Unserved: true}))
					e.Source(done, args...)
					wantEqual(t, "whether the rule applies", isDenied(), true)
					ship(e, e.Widget())
					finding(e, wantBlocked(e, args...), report.VersionInUse, "v1beta1 would be removed", "s/"+e.Group)
				}
				if followed {
					deny("v1beta1, v1")
				} else {
					args = append(args, "--allow", "VersionInUse")
				}
				e.Source(done, args...)
				e.Eventually(fmt.Sprint("whether the rule applies is ", followed), func() bool { return isDenied() == followed })
			})
		}
	}
}

func TestAHelmReleaseWhoseManifestHasTheRemovedVersion(t *testing.T) {
	t.Parallel()
	install := func(t *testing.T) (e *harness.Env, args []string, upgrade func(version string) error) {
		e = harness.New(t)
		widget, args := twoVersions(e)
		e.WriteFile("shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
		e.WriteFile("shop/templates/widget.yaml", "apiVersion: "+e.Group+"/{{ .Values.version }}\nkind: Widget\nmetadata: {name: one}\nspec: {size: {{ .Values.size }} }")
		chart, values := e.Dir+"/shop", map[string]any{"version": "v1beta1", "size": secret}
		e.Must(e.Helm().Install("shop", chart, values))
		e.Get(widget.Resource("v1"), "one")
		return e, args, func(version string) error {
			values["version"] = version
			return e.Helm().Upgrade("shop", chart, values)
		}
	}
	t.Run("blocks until it has moved, which leaves managedFields as they were", func(t *testing.T) {
		e, args, upgrade := install(t)
		finding(e, wantBlocked(e, args...), report.VersionInUse, e.Namespace+"/shop", "upgrade each release to a manifest with v1")
		e.Must(upgrade("v1"))
		wantEqual(t, "the entry's version", e.Get(e.Widget().Resource("v1"), "one").GetManagedFields()[0].APIVersion, e.Group+"/v1beta1")
		wantEqual(t, "VersionInUse", len(findings(e.Source(done, args...), report.VersionInUse)), 0)
		e.Must(upgrade("v1"))
		e.Must(e.Helm().Uninstall("shop"))
	})
	t.Run("blocks though its object is gone, and rightly", func(t *testing.T) {
		e, args, upgrade := install(t)
		e.Must(e.Dynamic.Resource(e.Widget().Resource("v1")).Namespace(e.Namespace).Delete(t.Context(), "one", metav1.DeleteOptions{}))
		finding(e, wantBlocked(e, args...), report.VersionInUse, e.Namespace+"/shop")
		e.Source(done, append(args, "--allow", "VersionInUse")...)
		wantEqual(t, "whether an upgrade fails", upgrade("v1") != nil, true)
	})
	t.Run("is explained where crdsync may not read it", func(t *testing.T) {
		e, args, upgrade := install(t)
		e.Must(upgrade("v1"))
		becomeBlind(e)
		grant(e, "objects", fmt.Sprintf(`{apiGroups: [%s], resources: [widgets], verbs: ["*"]}`, e.Group))
		finding(e, wantBlocked(e, args...), report.VersionInUse,
			"changes only the apiVersion", e.Namespace+"/shop", "helm get manifest", "Not checked", "Helm releases", "validatingwebhookconfigurations")
		finding(e, e.Source(done, append(args, "--allow", "VersionInUse")...), report.VersionInUse, "the ownerReferences of ")
		e.Must(upgrade("v1"))
	})
}

func TestAnOwnerReferenceInTheRemovedVersion(t *testing.T) {
	e := harness.New(t)
	widget, args := twoVersions(e)
	owner := e.Create("user", widget.Object("v1", "one", "{}"))
	own := func(version string) {
		e.Apply("operator", fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: dependent, ownerReferences: [{apiVersion: %s/%s, kind: Widget, name: one, uid: %s}]}}",
			e.Group, version, owner.GetUID()))
	}
	own("v1beta1")
	finding(e, wantBlocked(e, args...), report.VersionInUse, "configmaps "+e.Namespace+"/dependent", "apiVersion of each ownerReference to v1")
	own("v1")
	finding(e, e.Source(done, args...), report.BreakingChange, "stops serving v1beta1")
}
