package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// installDeleteGuard returns once the guard refuses to delete the managed CRD.
func installDeleteGuard(e *harness.Env, managed string) {
	e.NeedsServer(30, "ValidatingAdmissionPolicy")
	policy, err := os.ReadFile("../../deploy/delete-guard/policy.yaml")
	e.Must(err)
	e.Create("admin", string(policy))
	e.Eventually("the guard is in force", func() bool {
		return e.Dynamic.Resource(crdspec.Resource).Delete(e.Context(), managed, metav1.DeleteOptions{DryRun: []string{"All"}}) != nil
	})
}

func TestDeleteGuard(t *testing.T) {
	t.Parallel()
	e := harness.Isolated(t)
	stays, unused, used := e.Widget(), e.Kind("Unused"), e.Kind("Used")
	syncCRDs(e, stays, unused, used)
	e.Create("user", used.Object("v1", "one", "{}"))
	installDeleteGuard(e, stays.Name())
	crds := e.Dynamic.Resource(crdspec.Resource)

	t.Log("it refuses a cluster admin, for managed CRDs alone")
	wantText(t, fmt.Sprint(crds.Delete(t.Context(), stays.Name(), metav1.DeleteOptions{})), "crdsync.dev/allow-delete")
	e.Create("other", fixture.YAML(e.Kind("Unmanaged")))
	e.DeleteCRD(e.Kind("Unmanaged").Name())

	t.Log("crdsync prunes under it, and takes back the annotation of a run that was killed")
	e.PatchCRD("crdsync", used.Name(), "metadata: {annotations: {crdsync.dev/allow-delete: pruning}}")
	e.PatchCRD("person", stays.Name(), "metadata: {annotations: {crdsync.dev/allow-delete: 'true'}}")
	synced := pruneNow(e, []fixture.CRD{stays})
	wantPruned(e, synced, unused)
	wantRetained(e, synced, used, "it has objects")
	wantEqual(t, "the annotation of a CRD that stays", e.CRD(used.Name()).Annotations["crdsync.dev/allow-delete"], "")
	e.DeleteCRD(stays.Name())

	t.Log("a delete that another policy refuses leaves no annotation")
	kept := e.Kind("Kept")
	syncCRDs(e, stays, kept)
	e.Create("admin", `
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: never}, spec: {validations: [{expression: "false"}],
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: [v1], resources: [customresourcedefinitions], operations: [DELETE], resourceNames: [`+kept.Name()+`, absent.example.com]}]}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: never}, spec: {policyName: never, validationActions: [Deny]}}`)
	e.PatchCRD("person", kept.Name(), "metadata: {annotations: {crdsync.dev/allow-delete: 'true'}}")
	e.Eventually("the policy is in force", func() bool {
		return crds.Delete(t.Context(), kept.Name(), metav1.DeleteOptions{DryRun: []string{"All"}}) != nil
	})
	e.PatchCRD("person", kept.Name(), "metadata: {annotations: {crdsync.dev/allow-delete: null}}")
	wantRetained(e, pruneNow(e, []fixture.CRD{stays}), kept, `"never"`)
	wantEqual(t, "its annotation", e.CRD(kept.Name()).Annotations["crdsync.dev/allow-delete"], "")

	t.Log("a daemon tries such a delete once")
	e.WriteConfig("interval: 200ms\nsources: [{name: crds, prune: true, pruneAfter: 0s, local: {path: crds.yaml}}]")
	d := e.Start()
	awaitSyncs(e, d, "crds", report.Ready, 2)
	for _, write := range harness.Writes(e.Audit(func() { d.AwaitPolls("crds", 5) }), crdResource) {
		t.Errorf("a later poll sent %s", write)
	}
	wantText(t, fmt.Sprint(e.Inventory("crds").Report.Findings), `"never"`)
	d.Kill()

	t.Log("it refuses the uninstall of a release that holds the CRD")
	templated := e.Kind("Templated")
	e.WriteFile("chart/Chart.yaml", "{apiVersion: v2, name: templated, version: 1.0.0}")
	e.WriteFile("chart/templates/crd.yaml", fixture.YAML(templated))
	e.Must(e.Helm().Install("templated", filepath.Join(e.Dir, "chart"), nil))
	e.Create("user", templated.Object("v1", "one", "{}"))
	e.Source(done, "sync", "chart", "--adopt")
	if e.Helm().Uninstall("templated") == nil {
		t.Error("the uninstall succeeded")
	}
	e.Get(templated.Resource("v1"), "one")

	t.Log("deleting the release's records finishes that uninstall, as the docs say")
	e.Must(e.Core.CoreV1().Secrets(e.Namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "owner=helm,name=templated"}))
	wantText(t, fmt.Sprint(e.Helm().Uninstall("templated")), "not found")
	e.Get(templated.Resource("v1"), "one")
}
