//go:build tools

package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

// recovering is someone with the recovery page open, and the source "widgets" in trouble.
type recovering struct {
	*neighbourhood
	widget fixture.CRD
}

func newRecovering(t *testing.T) recovering {
	n := newNeighbourhood(harness.New(t))
	r := recovering{n, n.Widget().WithFields("size", "colour")}
	n.publish("widgets", "1.0.0", r.widget)
	return r
}

// follow runs the block under a heading of the recovery page, as it is written apart from the names.
func (r recovering) follow(heading string) {
	r.Helper()
	runFromDocs(r.Env, "recovery.md", heading, "https://charts.example.com", r.charts.URL, "example.com", r.Group, "-n shop", "-n "+r.Namespace,
		"crdsync ", r.Command().Path+" --inventory-namespace "+r.Namespace+" ")
}

// publishShop adds a chart whose one Widget takes its size from the values.
func (r recovering) publishShop(version, apiVersion string) {
	r.charts.Add(server.Chart(r.TB, "shop", version, map[string]string{
		"values.yaml":           "size: small",
		"templates/widget.yaml": fmt.Sprintf("apiVersion: %s/%s\nkind: Widget\nmetadata: {name: checkout}\nspec: {size: {{ .Values.size }}}\n", r.Group, apiVersion),
	}))
}

func (r recovering) helm(arguments string) error {
	return shell(r.Env, fmt.Sprintf("helm %s shop shop --repo %s -n %s", arguments, r.charts.URL, r.Namespace))
}

func TestRecoveryOfValuesThatASyncDropped(t *testing.T) {
	r := newRecovering(t)
	r.publish("widgets", "2.0.0", r.Widget())
	r.at(done, "sync", "1.0.0")
	paint(r.Env)
	r.Create("other-team", r.widget.Object("v1", "checkout", "{size: large, colour: blue}"))

	r.follow("Find the objects and their owners")
	r.follow("Have the values moved or removed")
	wantObjects(r.Env, finding(r.Env, r.at(blocked, "plan", "2.0.0"), report.DataLoss), "red")
	r.follow("Or accept the loss")
	touchAll(r.Env, r.widget, "v1")
	r.follow("If a sync dropped them")
	wantPainted(r.Env)
	wantSpec(r.Env, r.widget, "v1", "checkout", "{size: large}")
}

func TestRecoveryOfValuesThatAnotherToolHid(t *testing.T) {
	t.Parallel()
	nested := func(fields ...string) []string {
		inner := fixture.Fields(append(fields, "name")...)
		return append(fields, "size", "parts: {type: array, items: "+inner+"}", "byKey: {type: object, additionalProperties: "+inner+"}")
	}
	for name, tc := range map[string]struct {
		spec   string
		reveal func(r recovering, message string)
	}{
		"by the page's command": {"{colour: red}", func(r recovering, _ string) { r.follow("If another tool hid them") }},
		"by the finding's": {"{colour: red, parts: [{name: a, colour: red}], byKey: {k: {colour: red}}}", func(r recovering, message string) {
			r.Must(shell(r.Env, suggested(r, `with: (kubectl .*)$`, message)))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			r := recovering{newNeighbourhood(e), e.Widget().WithFields(nested("colour")...)}
			syncCRDs(e, r.widget)
			e.Create("user", r.widget.Object("v1", "one", tc.spec))
			lossy := e.Widget().WithFields(nested()...)
			e.Source(blocked, "sync", ship(e, lossy))
			e.Apply("helm", fixture.YAML(lossy))

			tc.reveal(r, finding(e, syncCRDs(e, lossy), report.ValuesHidden, `"helm"`).Message)
			e.Eventually("the values are back", func() bool { return specOf(e, r.widget, "v1", "one")["colour"] == "red" })
			finding(e, wantBlocked(e, "sync", "crds.yaml"), report.DataLoss)
			touchAll(e, r.widget, "v1")
			wantSpec(e, r.widget, "v1", "one", tc.spec)
		})
	}
}

func TestRecoveryOfADeletedCRD(t *testing.T) {
	r := newRecovering(t)
	r.publishShop("1.0.0", "v1")
	r.at(done, "sync", "1.0.0")
	r.Must(r.helm("install --set size=huge"))
	r.DeleteCRD(r.widget.Name())

	r.follow("A CRD was deleted")
	finding(r.Env, r.Source(done, "status"), report.Recreated)
	wantSpec(r.Env, r.widget, "v1", "checkout", "{size: huge}")
}

func TestRecoveryByRollingAnOperatorBack(t *testing.T) {
	r := newRecovering(t)
	newer := r.widget.WithFields("size", "colour", "shape")
	for version, crd := range map[string]fixture.CRD{"1.0.1": r.widget, "2.0.0": newer} {
		r.charts.Add(server.Chart(t, "widgets", version, map[string]string{
			"crds/crds.yaml":          fixture.YAML(crd),
			"templates/operator.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: operator}, data: {running: '{{ .Chart.Version }} {{ .Values.mode }}'}}",
		}))
	}
	for _, version := range []string{"1.0.1", "2.0.0"} {
		r.at(done, "sync", version)
		r.Must(shell(r.Env, fmt.Sprintf("helm upgrade --install widgets widgets --repo %s --version %s -n %s --skip-crds --set mode=ours", r.charts.URL, version, r.Namespace)))
	}
	object, crd := r.Create("user", newer.Object("v1", "one", "{shape: round}")), r.CRD(newer.Name())

	r.follow("An operator has to be rolled back")
	wantEqual(t, "the operator", r.Get(corev1.SchemeGroupVersion.WithResource("configmaps"), "operator").Object["data"], any(map[string]any{"running": "1.0.1 ours"}))
	wantEqual(t, "the CRD", r.CRD(newer.Name()), crd)
	wantEqual(t, "the object", r.Get(newer.Resource("v1"), "one"), object)
}

func TestRecoveryOfAReleaseThatNamesARetiredVersion(t *testing.T) {
	r := newRecovering(t)
	r.publishShop("1.0.0", "v1beta1")
	r.publishShop("2.0.0", "v1")
	syncCRDs(r.Env, r.widget.With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v1beta1"}))
	r.Must(r.helm("install --version 1.0.0 --set size=huge"))
	r.Source(done, "sync", ship(r.Env, r.Widget()), "--migrate", "--allow", "VersionInUse")
	uid := r.Get(r.widget.Resource("v1"), "checkout").GetUID()
	wantText(t, fmt.Sprint(r.helm("upgrade --version 2.0.0 --reuse-values")), "no matches for kind")

	r.follow("A Helm release is stuck on a retired version")
	wantSpec(r.Env, r.widget, "v1", "checkout", "{size: huge}")
	wantEqual(t, "the object's UID", r.Get(r.widget.Resource("v1"), "checkout").GetUID(), uid)
	wantText(t, fmt.Sprint(shell(r.Env, "helm get manifest shop -n "+r.Namespace+"; false")), r.Group+"/v1\n")
}

func TestRecoveryOfANamespaceBehindADeadWebhook(t *testing.T) {
	e := harness.New(t)
	r, hook := recovering{newNeighbourhood(e), e.Widget().With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v2"})}, harness.NewConverter(t, convertsAll)
	r.widget.Conversion = hook.Conversion
	r.publish("widgets", "1.0.0", r.widget)
	r.at(done, "sync", "1.0.0")
	doomed := *e
	doomed.Namespace += "-doomed"
	e.Create("admin", "{apiVersion: v1, kind: Namespace, metadata: {name: "+doomed.Namespace+"}}")
	doomed.Create("user", r.widget.Object("v2", "one", "{size: s}"))
	e.Create("user", r.widget.Object("v2", "bystander", "{size: s}"))
	// This is what the namespace controller does with each kind, through its preferred version.
	empty := func() error {
		objects := e.Dynamic.Resource(r.widget.Resource(crdspec.Preferred(e.CRD(r.widget.Name())))).Namespace(doomed.Namespace)
		return objects.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{})
	}
	hook.Down.Store(true)
	wantText(t, fmt.Sprint(empty()), "conversion webhook")

	r.follow("A namespace is stuck on a dead webhook")
	wantEqual(t, "the state", r.at(done, "sync", "1.0.0", "--suspend").State, report.Suspended)
	e.Must(empty())
	wantEqual(t, "the objects that are left", len(listAll(e, r.widget, "v1")), 1)
	wantSpec(e, r.widget, "v1", "bystander", "{size: s}")
}
