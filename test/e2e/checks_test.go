package e2e

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// chartVersion writes the CRDs as a chart in the folder "chart", and returns that.
func chartVersion(e *harness.Env, version string, crds ...fixture.CRD) string {
	e.WriteFile("chart/Chart.yaml", "{apiVersion: v2, name: widgets, version: "+version+"}")
	e.WriteFile("chart/crds/crds.yaml", fixture.YAML(crds...))
	return "chart"
}

// grant gives crdsync's user cluster-wide rules, written in YAML.
func grant(e *harness.Env, name, rules string) {
	e.Helper()
	e.Create("test", fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s-%[2]s}, rules: [%[3]s, {nonResourceURLs: [/%[2]s], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s-%[2]s},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s-%[2]s}, subjects: [{kind: User, name: %[1]s}]}`, e.User, name, rules))
	e.Eventually("the grant is in effect", func() bool {
		review := e.Create("test", fmt.Sprintf(
			"{apiVersion: authorization.k8s.io/v1, kind: SubjectAccessReview, spec: {user: %s, nonResourceAttributes: {path: /%s, verb: get}}}", e.User, name))
		allowed, _, _ := unstructured.NestedBool(review.Object, "status", "allowed")
		return allowed
	})
}

// becomeBlind makes crdsync a user who may sync and delete CRDs, and list no object.
func becomeBlind(e *harness.Env) {
	e.BecomeUser(e.Namespace + "-blind")
	grant(e, "crds", `{apiGroups: [apiextensions.k8s.io, ""], resources: [customresourcedefinitions, customresourcedefinitions/status, configmaps], verbs: ["*"]}`)
}

func TestDuplicateFiles(t *testing.T) {
	e := harness.New(t)
	e.WriteFile("crds/a.yaml", fixture.YAML(e.Widget(), e.Kind("Gadget")))
	e.WriteFile("crds/b.yaml", fixture.YAML(e.Widget().WithFields("other")))
	finding(e, wantBlocked(e, "sync", "crds"), report.DuplicateCRD, "a.yaml", "b.yaml")
	wantText(t, e.Expect(blocked, "render", "crds").Stderr, "DuplicateCRD")

	e.WriteFile("crds/b.yaml", fixture.YAML(e.Widget()))
	wantNoFindings(e, e.Source(done, "sync", "crds"))
}

func TestNameConflict(t *testing.T) {
	t.Parallel()
	named := func(crd fixture.CRD, shortNames ...string) fixture.CRD {
		crd.ShortNames = shortNames
		return crd
	}
	t.Run("with a live CRD, on create and on update", func(t *testing.T) {
		e := harness.New(t)
		e.Create("other", fixture.YAML(named(e.Kind("Wedge"), "wd")))
		e.Create("user", e.Kind("Wedge").Object("v1", "one", "{}"))
		finding(e, wantBlocked(e, "sync", ship(e, named(e.Widget(), "wd"))), report.NameConflict, `"wd"`, "wedges.")
		syncCRDs(e, named(e.Widget(), "wg"))
		finding(e, wantBlocked(e, "sync", ship(e, named(e.Widget(), "wedge"))), report.NameConflict, `"wedge"`)
	})
	t.Run("inside one revision, unless the name is given up", func(t *testing.T) {
		e := harness.New(t)
		both := wantBlocked(e, "sync", ship(e, named(e.Widget(), "wd"), named(e.Kind("Wedge"), "wd")))
		wantEqual(t, "conflicts", len(findings(both, report.NameConflict)), 2)
		syncCRDs(e, named(e.Widget(), "wd"), e.Kind("Wedge"))
		syncCRDs(e, e.Widget(), named(e.Kind("Wedge"), "wd"))
		wantEqual(t, "accepted", e.CRD(e.Kind("Wedge").Name()).Status.AcceptedNames.ShortNames, []string{"wd"})
	})
	t.Run("between two sources of one wave", func(t *testing.T) {
		e := harness.New(t)
		e.WriteFile("a.yaml", fixture.YAML(named(e.Widget(), "wd")))
		e.WriteFile("b.yaml", fixture.YAML(named(e.Kind("Wedge"), "wd")))
		e.WriteConfig("sources: [{name: a, local: {path: a.yaml}}, {name: b, local: {path: b.yaml}}]")
		wantEqual(t, "states", states(e.Report(blocked, "sync")), []report.State{report.Ready, report.Blocked})
	})
}

func TestTerminating(t *testing.T) {
	e := harness.New(t)
	widget := e.Widget()
	syncCRDs(e, widget)
	e.Create("user", widget.Object("v1", "one, finalizers: [example.com/hold]", "{}"))
	e.Must(e.Dynamic.Resource(crdspec.Resource).Delete(t.Context(), widget.Name(), metav1.DeleteOptions{}))
	e.AwaitCache(widget.Name())
	finding(e, wantBlocked(e, "sync", ship(e, widget)), report.Terminating)

	e.Patch("user", widget.Resource("v1"), e.Namespace, "one", "metadata: {finalizers: null}")
	e.Eventually("the CRD is gone", func() bool { return e.CRD(widget.Name()) == nil })
	e.AwaitCache(widget.Name())
	wantEqual(t, "action", syncCRDs(e, widget).CRDs[0].Action, report.Create)
}

func TestDowngradeByVersion(t *testing.T) {
	e := harness.New(t)
	old, updated := e.Widget(), e.Widget().WithFields("size", "colour")
	wantEqual(t, "version", e.Source(done, "sync", chartVersion(e, "1.10.0", updated)).Version, "1.10.0")

	finding(e, wantBlocked(e, "sync", chartVersion(e, "1.9.0", old)), report.Downgrade, "1.9.0", "1.10.0")
	wantEqual(t, "the version last made Ready", e.Inventory("widgets").Ready.Version, "1.10.0")
	wantBlocked(e, "sync", "chart", "--allow", "Downgrade:*:1.8.x")
	wantNoFindings(e, e.Source(done, "sync", chartVersion(e, "1.9.5", updated)))
	e.Source(done, "sync", chartVersion(e, "1.9.0", old), "--allow", "Downgrade:widgets.*:1.9.x")
}

func TestDowngradeByGatewayBundleVersion(t *testing.T) {
	e := harness.New(t)
	bundle := func(version string) fixture.CRD {
		crd := e.Widget()
		crd.Annotations = map[string]string{"gateway.networking.k8s.io/bundle-version": version}
		return crd
	}
	e.Create("kubectl", fixture.YAML(bundle("v1.3.0")))
	finding(e, wantBlocked(e, "sync", ship(e, bundle("v1.2.1")), "--adopt"), report.Downgrade, "v1.2.1", "v1.3.0")
	wantNoFindings(e, e.Source(done, "sync", ship(e, bundle("v1.4.0")), "--adopt"))
}

func TestRejected(t *testing.T) {
	t.Parallel()
	t.Run("a change of scope", func(t *testing.T) {
		e := harness.New(t)
		widget := e.Widget()
		syncCRDs(e, widget)
		widget.ClusterScoped = true
		finding(e, wantBlocked(e, "sync", ship(e, widget)), report.Rejected, "scope")
	})
	t.Run("a CEL function that the server lacks", func(t *testing.T) {
		e := harness.New(t)
		rule := e.Widget().WithFields("size: {type: string, x-kubernetes-validations: [{rule: 'self.fromTheFuture()'}]}")
		finding(e, wantBlocked(e, "sync", ship(e, rule, e.Kind("Gadget"))), report.Rejected, "API server v1.", "fromTheFuture")
	})
	t.Run("a CRD too large for etcd, but not one that only repeats its schema", func(t *testing.T) {
		e := harness.New(t)
		long := func(bytes int) string {
			return fixture.Fields(fmt.Sprintf("size: {type: string, description: %s}", strings.Repeat("x", bytes)))
		}
		finding(e, wantBlocked(e, "sync", ship(e, e.Widget().With(fixture.Version{Name: "v1", Spec: long(1_590_000)}))), report.Rejected, "etcd")
		syncCRDs(e, e.Widget().With(fixture.Version{Name: "v1", Spec: long(900_000)}, fixture.Version{Name: "v2", Spec: long(900_000)}))
		e.DeleteCRD(e.Widget().Name())
	})
	t.Run("an admission policy, also on adoption", func(t *testing.T) {
		e := harness.New(t)
		e.NeedsServer(30, "ValidatingAdmissionPolicy")
		widget := e.Widget()
		e.Create("helm", fixture.YAML(widget))
		e.Create("admin", fmt.Sprintf(`
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: no-%[1]s}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [UPDATE], resourceNames: [%[2]s]}]},
  validations: [{expression: "!has(object.spec.names.shortNames)"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: no-%[1]s}, spec: {policyName: no-%[1]s, validationActions: [Deny]}}`,
			e.Namespace, widget.Name()))
		widget.ShortNames = []string{"wd"}
		e.Eventually("the policy is in force", func() bool {
			_, err := e.TryApply(fixture.YAML(widget), metav1.ApplyOptions{FieldManager: "probe", Force: true, DryRun: []string{"All"}})
			return err != nil
		})
		finding(e, wantBlocked(e, "sync", ship(e, widget, e.Kind("Gadget")), "--adopt"), report.Rejected, "no-"+e.Namespace)
		e.Source(done, "sync", ship(e, e.Widget()), "--adopt")
	})
	t.Run("in-process, for a plan that may not write", func(t *testing.T) {
		e := harness.New(t)
		e.BecomeUser(e.Namespace + "-reader")
		grant(e, "read", `{apiGroups: [apiextensions.k8s.io, ""], resources: [customresourcedefinitions, configmaps], verbs: [get, list]}`)
		finding(e, e.Source(blocked, "plan", ship(e, e.Widget().WithFields("size: {type: string, default: 3}"))), report.Rejected, "default")
		wantNoFindings(e, e.Source(done, "plan", ship(e, e.Widget())))
		wantText(t, e.Source(failed, "sync", "crds.yaml").Error, "forbidden", "crdsync rbac")
	})
}
