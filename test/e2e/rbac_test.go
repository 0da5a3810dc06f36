package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// applyRoles applies what "crdsync rbac" prints for an admin, and goes on as the account that it binds.
func applyRoles(e *harness.Env, flags ...string) harness.Result {
	e.Helper()
	e.Kubeconfig = e.ControlPlane.Kubeconfig
	result := e.Expect(done, append([]string{"rbac", "--name", e.Namespace + "-rbac"}, flags...)...)
	e.Apply("admin", result.Stdout+"---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: crdsync}}")
	e.BecomeServiceAccount("crdsync")
	e.AwaitAuthorized("update", "configmaps")
	return result
}

func TestPrintedRolesAreEnoughToSyncCheckMigrateAndPrune(t *testing.T) {
	e := harness.New(t)
	widget, gadget, gizmo := e.Widget().WithFields("size", "colour"), e.Kind("Gadget"), e.Kind("Gizmo")
	ship(e, widget)
	e.WriteConfig("sources: [{name: crds, local: {path: crds.yaml}}]")
	wantEqual(t, "warnings", applyRoles(e).Stderr, "")
	ship(e, widget, gadget, gizmo)
	e.Source(done, "sync")
	object := e.Create("shop", widget.Object("v1", "red", "{colour: red}"))

	// The roles know the widget, and not the gadget that came after them.
	ship(e, widget.WithFields("size"), gadget.WithFields("weight"), gizmo)
	checked := wantBlocked(e, "sync")
	wantEqual(t, "the CRD that was checked", finding(e, checked, report.DataLoss).CRD, widget.Name())
	finding(e, checked, report.Unverifiable, fmt.Sprintf(`{apiGroups: [%q], resources: ["gadgets"], verbs: ["list"]}`, e.Group))
	wantEqual(t, "may write objects", e.IsAuthorized("patch", widget.Name()), false)
	wantEqual(t, "may delete CRDs", e.IsAuthorized("delete", "customresourcedefinitions.apiextensions.k8s.io"), false)

	// Only the inventory still tells of the gizmo.
	ship(e, widget.With(fixture.Version{Name: "v2", Spec: fixture.Fields("size", "colour")}), gadget.WithFields("weight"))
	e.WriteConfig("sources: [{name: crds, local: {path: crds.yaml}, migrate: true, prune: true, pruneAfter: 0s, allow: [VersionInUse]}]")
	applyRoles(e)
	e.AwaitAuthorized("patch", widget.Name())
	wantEqual(t, "actions", actions(e.Source(done, "sync")),
		map[string]report.Action{widget.Name(): report.Update, gadget.Name(): report.Update, gizmo.Name(): report.Prune})
	wantEqual(t, "stored versions", storedVersions(e, widget), []string{"v2"})
	wantEqual(t, "the object", content(e.Get(widget.Resource("v2"), "red")), content(object))
}

func TestPrintedRolesLetAnObserverCheckAndNotWrite(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget().WithFields("size", "colour")
	e.Create("helm", fixture.YAML(widget))
	e.Create("shop", widget.Object("v1", "red", "{colour: red}"))
	e.Create("admin", "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {username: a, password: b}}")
	ship(e, widget.WithFields("size"))
	e.WriteConfig("sources: [{name: crds, local: {path: crds.yaml}, observe: true, auth: {secret: login}}]")
	applyRoles(e)

	finding(e, e.Source(blocked, "sync"), report.DataLoss)
	for request, want := range map[string]bool{
		"patch customresourcedefinitions.apiextensions.k8s.io": false, "get secrets/login": true, "get secrets/other": false, "list secrets": false,
	} {
		verb, what, _ := strings.Cut(request, " ")
		wantEqual(t, request, e.IsAuthorized(verb, what), want)
	}
}

func TestPrintedRolesAreEnoughToFollow(t *testing.T) {
	t.Parallel()
	n := newNeighbourhood(harness.Isolated(t))
	n.Create("admin", neighbourCRDs())
	n.Create("user", "{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {values.yaml: 'size: 1'}}")
	n.publish("plain", "1.0.0")
	n.publish("widgets", "1.0.0", n.Widget())
	n.publish("widgets", "1.1.0", n.Widget().WithFields("size", "colour"))
	const valuesFrom = "valuesFrom: [{kind: Secret, name: values}]"
	n.release("plain", "plain", "1.0.0", "")
	n.release("widgets", "widgets", "1.0.0", valuesFrom)
	n.WriteConfig("interval: 1h\nsources: [{name: all, follow: {helmRelease: '%s/*'}}]", n.Namespace)
	wantEqual(t, "warnings", applyRoles(n.Env).Stderr, "")

	daemon := n.Start("--leader-elect")
	n.awaitVersion(n.member("widgets"), "1.0.0")
	n.release("widgets", "widgets", "1.1.0", valuesFrom)
	n.awaitVersion(n.member("widgets"), "1.1.0")
	wantEqual(t, "the log tells of a missing right", strings.Contains(daemon.Log(), "forbidden"), false)
	wantEqual(t, "may list the followed CRD's objects", n.IsAuthorized("list", n.Widget().Name()), true)
	wantEqual(t, "may read another Secret", n.IsAuthorized("get", "secrets/other"), false)
}

func TestRBACWithoutACluster(t *testing.T) {
	e := harness.New(t)
	e.Kubeconfig = e.WriteFile(".kube/none", "")
	ship(e, e.Widget())
	e.WriteConfig(`sources: [{name: crds, local: {path: crds.yaml}}, {name: flux, follow: {helmRelease: "*/*"}, auth: {secret: shop/login}}]`)
	result := e.Expect(done, "rbac", "--service-account", "ci/deployer")
	wantText(t, result.Stdout, "- widgets", "- helmreleases", "- login", "namespace: shop", "name: deployer\n  namespace: ci")
	wantText(t, result.Stderr, "still retained are not covered", "flux: a followed release could not be read")

	wantText(t, e.Expect(failed, "rbac", "--service-account", "system:serviceaccount:ci:deployer").Stderr, "NAMESPACE/NAME")

	wantEqual(t, "the values", e.Expect(done, "rbac", "-o", "values").Stdout, "rbac:\n  groups:\n  - "+e.Group+"\n")
	wantText(t, e.Expect(done, "rbac", "--admission-secret", "own", "--admission-configuration", "hooks").Stdout, "- own", "- hooks")
	wantText(t, e.Expect(failed, "rbac", "--admission-secret", "own").Stderr, "needs --admission-configuration")
	wantText(t, e.Expect(failed, "rbac", "--all-crds").Stderr, "no cluster is configured")
	wantText(t, e.Expect(failed, "rbac", "--all-crds", "-c", "typo.yaml").Stderr, "typo.yaml")

	// Roles that lack a source would take its rights away when they are applied.
	e.WriteConfig("sources: [{name: crds, local: {path: typo.yaml}}]")
	result = e.Expect(failed, "rbac")
	wantText(t, result.Stderr, "crds: ", "typo.yaml")
	wantEqual(t, "output", result.Stdout, "")
}
