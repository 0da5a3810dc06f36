package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strings"
	"sync"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// guarded is one case's share of a cluster that has crdsync's chart, with admission on.
type guarded struct {
	*neighbourhood
	chart *harness.Chart
}

// daemons returns the Env of the chart's namespace, for this case.
func (g guarded) daemons() *harness.Env {
	own := *g.chart.Env
	own.TB = g.TB
	return &own
}

type guardedCase struct {
	// source, if set, returns the case's entry in the config.
	source func(guarded) string
	// unreadable leaves the case's group out of the daemon's rights.
	unreadable bool
	test       func(guarded)
}

// underAdmission installs the chart once, and runs the cases all at once, since they mostly wait. settings are more keys of the config.
func underAdmission(t *testing.T, e *harness.Env, settings string, cases map[string]guardedCase, prepare func(*harness.Chart)) *harness.Chart {
	var groups, sources []string
	shares := map[string]*neighbourhood{}
	for name, c := range cases {
		shares[name] = newNeighbourhood(harness.On(t, e.ControlPlane))
		if !c.unreadable {
			groups = append(groups, shares[name].Group)
		}
		if c.source != nil {
			sources = append(sources, c.source(guarded{neighbourhood: shares[name]}))
		}
	}
	chart := e.InstallChart(fmt.Sprintf("{admission: {enabled: true}, log: {level: debug}, rbac: {groups: [%s]}, config: {interval: 1h, sources: [%s], %s}}",
		strings.Join(groups, ", "), strings.Join(sources, ", "), settings))
	prepare(chart)
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() {
			t.Run(name, func(t *testing.T) {
				own := *shares[name].Env
				own.TB = t
				c.test(guarded{&neighbourhood{&own, shares[name].charts}, chart})
			})
		})
	}
	running.Wait()
	return chart
}

type warningList struct{ texts []string }

func (w *warningList) HandleWarningHeader(_ int, _, text string) { w.texts = append(w.texts, text) }

// applyCRD applies as kubectl does, and returns the warnings.
func applyCRD(e *harness.Env, crd fixture.CRD, dryRun ...string) (string, error) {
	e.Helper()
	var warnings warningList
	config := rest.CopyConfig(e.Config)
	config.WarningHandler = &warnings
	_, err := dynamic.NewForConfigOrDie(config).Resource(crdspec.Resource).Apply(e.Context(), crd.Name(), e.Parse(fixture.YAML(crd))[0],
		metav1.ApplyOptions{FieldManager: "kubectl", Force: true, DryRun: dryRun})
	return strings.Join(warnings.texts, "\n"), err
}

func wantAdmitted(e *harness.Env, crd fixture.CRD, warnings ...string) {
	e.Helper()
	got, err := applyCRD(e, crd)
	e.Must(err)
	wantText(e, got, warnings...)
}

// wantRefusal returns the message.
func wantRefusal(tb testing.TB, err error, phrases ...string) string {
	tb.Helper()
	if err == nil {
		tb.Fatalf("it went through; want a refusal with %q", phrases)
	}
	wantText(tb, err.Error(), append(phrases, "crdsync")...)
	if strings.Contains(err.Error(), secretValue) {
		tb.Errorf("the refusal has a value of the user's: %v", err)
	}
	return err.Error()
}

func wantRefused(e *harness.Env, crd fixture.CRD, phrases ...string) string {
	e.Helper()
	before := e.CRD(crd.Name()).Generation
	_, err := applyCRD(e, crd)
	wantEqual(e, "the CRD's generation", e.CRD(crd.Name()).Generation, before)
	return wantRefusal(e, err, phrases...)
}

// waive runs the command at the end of a refusal.
func waive(e *harness.Env, refusal string) {
	e.Helper()
	command := regexp.MustCompile(`kubectl annotate --overwrite crd (\S+) (\S+)=(\w+)(\s|$)`).FindStringSubmatch(refusal)
	if command == nil {
		e.Fatalf("no command in: %s", refusal)
	}
	e.PatchCRD("kubectl-annotate", command[1], fmt.Sprintf("metadata: {annotations: {%s: %q}}", command[2], command[3]))
}

const secretValue = "hunter2-crimson"

// paintedWidget installs a CRD, and an object that uses its field colour.
func paintedWidget(e *harness.Env) fixture.CRD {
	widget := e.Widget().WithFields("size", "colour", "unused")
	e.Apply("kubectl", fixture.YAML(widget))
	paint(e)
	return widget
}

func paint(e *harness.Env) {
	e.Create("shop", e.Widget().Object("v1", "red", "{colour: "+secretValue+"}"))
}

func unpaint(e *harness.Env) {
	e.Patch("shop", e.Widget().Resource("v1"), e.Namespace, "red", "spec: {colour: null}")
}

// wantPainted writes the object first, which erases what its CRD has dropped.
func wantPainted(e *harness.Env) {
	e.Helper()
	object := e.Patch("shop", e.Widget().Resource("v1"), e.Namespace, "red", "metadata: {labels: {touched: 'yes'}}")
	colour, _, _ := unstructured.NestedString(object.Object, "spec", "colour")
	wantEqual(e, "the object's colour", colour, secretValue)
}

var guardCases = map[string]guardedCase{
	"a field that an object uses stays, and an unused one goes": {test: func(g guarded) {
		widget := paintedWidget(g.Env)
		_, err := applyCRD(g.Env, widget.WithFields("size"), metav1.DryRunAll)
		wantRefusal(g, err, "DataLoss")
		wantRefused(g.Env, widget.WithFields("size"), "DataLoss", "spec.colour", g.Namespace+"/red")
		wantRefused(g.Env, widget.WithFields("colour: {type: string, maxLength: 2}"), "InvalidObjects")
		wantPainted(g.Env)
		awaitEvent(g.chart.Env, "Refused", widget.Name())
		wantAdmitted(g.Env, widget.WithFields("colour", "size: {type: string, default: large}"), "BreakingChange", "spec.size")
		unpaint(g.Env)
		wantAdmitted(g.Env, widget.WithFields("size"))
	}},
	"a version that a client writes through stays": {test: func(g guarded) {
		v1, v2 := fixture.Version{Name: "v1"}, fixture.Version{Name: "v2"}
		g.Apply("kubectl", fixture.YAML(g.Widget().With(v1, v2)))
		g.Apply("shop", g.Widget().Object("v2", "one", "{size: big}"))
		wantRefused(g.Env, g.Widget().With(v1), "VersionInUse", `"shop"`)
		g.Apply("shop", g.Widget().Object("v1", "one", "{size: small}"))
		wantAdmitted(g.Env, g.Widget().With(v1))
	}},
	"the annotation lets one change through, and no other": {test: func(g guarded) {
		widget := paintedWidget(g.Env)
		waive(g.Env, wantRefused(g.Env, widget.WithFields("size")))
		wantRefused(g.Env, widget.WithFields("unused"), "DataLoss")
		wantAdmitted(g.Env, widget.WithFields("size"), "allow-change")
		wantEqual(g, "the fields", specFields(g.Env, widget.Name()), []string{"size"})
	}},
	"a CRD with objects is not deleted, and one without is": {test: func(g guarded) {
		widget, crds := paintedWidget(g.Env), g.Dynamic.Resource(crdspec.Resource)
		g.PatchCRD("crdsync", widget.Name(), "metadata: {labels: {case: "+g.Namespace+"}, annotations: {crdsync.dev/allow-delete: pruning}}")
		wantRefusal(g, crds.DeleteCollection(g.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "case=" + g.Namespace}), "DataLoss")
		g.PatchCRD("someone", widget.Name(), "metadata: {annotations: {crdsync.dev/allow-delete: 'false'}}")
		refusal := wantRefusal(g, crds.Delete(g.Context(), widget.Name(), metav1.DeleteOptions{}), "DataLoss", g.Namespace+"/red")
		wantPainted(g.Env)
		waive(g.Env, refusal)
		g.DeleteCRD(widget.Name())

		unused, unserved := g.Kind("Unused"), g.Kind("Unserved").With(fixture.Version{Name: "v1", Unserved: true})
		g.Apply("kubectl", fixture.YAML(unused, unserved))
		g.AwaitEstablished(unused.Name())
		g.AwaitEstablished(unserved.Name())
		g.DeleteCRD(unused.Name())
		wantRefusal(g, crds.Delete(g.Context(), unserved.Name(), metav1.DeleteOptions{}), "Unverifiable")
	}},
	"storedVersions is trimmed only once the objects are rewritten": {test: func(g guarded) {
		widget := g.Widget()
		g.Apply("kubectl", fixture.YAML(widget))
		g.Create("shop", widget.Object("v1", "one", "{size: big}"))
		wantAdmitted(g.Env, widget.With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v2", Storage: true}))
		trim := func() error {
			_, err := g.Dynamic.Resource(crdspec.Resource).Patch(g.Context(), widget.Name(), types.MergePatchType,
				[]byte(`{"status":{"storedVersions":["v2"]}}`), metav1.PatchOptions{}, "status")
			return err
		}
		wantRefusal(g, trim(), "NeedsMigration", g.Namespace+"/one", "crdsync migrate "+widget.Name())
		// This is how other tools migrate. The patch writes nothing until the server has the new storage version.
		g.Eventually("the trim passes", func() bool {
			g.Patch("migrator", widget.Resource("v2"), g.Namespace, "one", "{}")
			return trim() == nil
		})
		wantEqual(g, "storedVersions", g.CRD(widget.Name()).Status.StoredVersions, []string{"v2"})
	}},
	"a working caBundle can be rotated, and not wiped": {test: func(g guarded) {
		widget, converter := g.Widget().With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v2"}), harness.NewConverter(g, func(map[string]any, string) error { return nil })
		widget.Conversion = converter.Conversion
		g.Apply("kubectl", fixture.YAML(widget))
		g.Create("shop", widget.Object("v1", "one", "{size: big}"))
		setCA := func(bundle []byte) error {
			_, err := g.Dynamic.Resource(crdspec.Resource).Patch(g.Context(), widget.Name(), types.MergePatchType,
				fmt.Appendf(nil, `{"spec":{"conversion":{"webhook":{"clientConfig":{"caBundle":%q}}}}}`, base64.StdEncoding.EncodeToString(bundle)), metav1.PatchOptions{})
			return err
		}
		ca := converter.Conversion.Webhook.ClientConfig.CABundle
		g.Must(setCA(append(ca, ca...)))
		refusal := wantRefusal(g, setCA(nil), "caBundle")
		g.Get(widget.Resource("v2"), "one")
		waive(g.Env, refusal)
		g.Must(setCA(nil))
	}},
	"a webhook that is still to come only warns": {test: func(g guarded) {
		widget := paintedWidget(g.Env).With(fixture.Version{Name: "v1", Spec: fixture.Fields("colour")}, fixture.Version{Name: "v2"})
		_, ca := harness.ServeTLS(g, http.NotFound)
		widget.Conversion = serviceWebhook(g.Env, ca)
		dropping := widget.With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v2"})
		wantRefused(g.Env, dropping, "DataLoss")
		wantAdmitted(g.Env, widget, "ConversionUnavailable")
	}},
	"objects that a dead webhook hides are not given up for a new webhook": {test: func(g guarded) {
		converter := harness.NewConverter(g, func(map[string]any, string) error { return nil })
		v1 := fixture.Version{Name: "v1", Spec: fixture.Fields("colour")}
		widget := paintedWidget(g.Env).With(v1, fixture.Version{Name: "v2", Spec: v1.Spec, Storage: true})
		widget.Conversion = converter.Conversion
		converter.Down.Store(true)
		wantAdmitted(g.Env, widget)
		g.Eventually("the server needs the webhook", func() bool {
			_, err := g.Dynamic.Resource(widget.Resource("v2")).Namespace(g.Namespace).Get(g.Context(), "red", metav1.GetOptions{})
			return strings.Contains(fmt.Sprint(err), "conversion webhook")
		})
		widget.Conversion = serviceWebhook(g.Env, converter.Conversion.Webhook.ClientConfig.CABundle)
		g.Eventually("the check has ended", func() bool {
			_, err := applyCRD(g.Env, widget.With(fixture.Version{Name: "v1"}, fixture.Version{Name: "v2", Storage: true}))
			return strings.Contains(wantRefusal(g, err), "Unverifiable")
		})
		wantAdmitted(g.Env, widget, "ConversionUnavailable")
	}},
	"a rule that names a version keeps it, unless the CRD's own release has the rule": {test: func(g guarded) {
		widget, v1 := g.Widget(), fixture.Version{Name: "v1"}
		widget.Annotations = map[string]string{"meta.helm.sh/release-name": "widgets", "meta.helm.sh/release-namespace": g.Namespace}
		g.Apply("kubectl", fixture.YAML(widget.With(v1, fixture.Version{Name: "v2"})))
		g.Apply("helm", ruleOnV2(widget, g.Namespace+"/other"))
		wantRefused(g.Env, widget.With(v1), "VersionInUse")
		g.Apply("helm", ruleOnV2(widget, g.Namespace+"/widgets"))
		wantAdmitted(g.Env, widget.With(v1), "stops serving v2")
	}},
	"a kind that it may not list passes with a warning": {unreadable: true, test: func(g guarded) {
		wantAdmitted(g.Env, paintedWidget(g.Env).WithFields("size"), "Unverifiable", "may not list")
		wantEqual(g, "the unchecked reviews", g.chart.Pod.Metric(`crdsync_admission_reviews_total{verdict="unchecked",webhook="crds"}`), 1)
		awaitEvent(g.daemons(), "Unchecked", g.Group)
	}},
	"an excluded CRD passes": {test: func(g guarded) {
		excluded := g.Kind("Excluded").WithFields("colour")
		g.Apply("kubectl", fixture.YAML(excluded))
		g.Create("shop", excluded.Object("v1", "red", "{colour: red}"))
		wantAdmitted(g.Env, excluded.WithFields("size"))
	}},
	"crdsync's own write passes, from the CLI too": {test: func(g guarded) {
		widget := paintedWidget(g.Env)
		synced := g.Source(done, "sync", ship(g.Env, widget.WithFields("size")), "--adopt", "--allow", "DataLoss:*")
		wantEqual(g, "the state", synced.State, report.Ready)
	}},
}

// ruleOnV2 returns an admission rule on that version, as a Helm release has it. Its condition keeps it from being called.
func ruleOnV2(crd fixture.CRD, release string) string {
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
  metadata: {name: %[1]s, annotations: {meta.helm.sh/release-namespace: %[2]s, meta.helm.sh/release-name: %[3]s}},
  webhooks: [{name: %[1]s, clientConfig: {url: 'https://127.0.0.1:1'}, sideEffects: None, admissionReviewVersions: [v1], matchConditions: [{name: never, expression: 'false'}],
    rules: [{apiGroups: [%[1]s], apiVersions: [v2], resources: ['*'], operations: [CREATE]}]}]}`, crd.Group, path.Dir(release), path.Base(release))
}

func serviceWebhook(e *harness.Env, ca []byte) *apiextensionsv1.CustomResourceConversion {
	conversion := harness.WebhookAt("", ca)
	conversion.Webhook.ClientConfig.URL = nil
	conversion.Webhook.ClientConfig.Service = &apiextensionsv1.ServiceReference{Namespace: e.Namespace, Name: "converter"}
	return conversion
}

func TestAdmissionWithNoSource(t *testing.T) {
	t.Parallel()
	e := harness.Isolated(t)
	chart := underAdmission(t, e, "admission: {exclude: ['Excludeds.*']}", guardCases, func(*harness.Chart) {})
	if strings.Contains(chart.Pod.Log(), secretValue) {
		t.Error("the log has an object's value")
	}

	widget := paintedWidget(e)
	chart.Upgrade("{admission: {enabled: true}, config: {admission: {mode: Warn}}, rbac: {groups: [" + e.Group + "]}}")

	// This runs alone, since the check of a version that goes lists every kind.
	t.Log("a change that can hurt no object makes no request")
	for _, request := range chart.Audit(func() {
		e.PatchCRD("someone", widget.Name(), "metadata: {labels: {team: shop}}")
		wantAdmitted(e, widget.WithFields("size", "colour", "unused", "added"))
	}) {
		if strings.Contains(request.URI, e.Group) {
			t.Errorf("the daemon sent %s", request)
		}
	}

	t.Log("the mode warn admits what it would refuse")
	wantAdmitted(e, widget.WithFields("size"), "admission.mode is warn", "DataLoss")
	wantEqual(t, "the warned reviews", chart.Pod.Metric(`crdsync_admission_reviews_total{verdict="warned",webhook="crds"}`), 1)

	t.Log("status tells of that mode, and of a mistake that the chart cannot see")
	chart.Upgrade("{admission: {enabled: true}, config: {sources: [{name: lacks-a-locator}]}}")
	e.Eventually("status says that the config is broken", func() bool {
		return strings.Contains(e.Expect(done, "status", "--inventory-namespace", chart.Namespace).Stderr, "refuses nothing. Its config file is broken")
	})
}
