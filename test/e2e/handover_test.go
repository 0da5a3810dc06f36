package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/corpus"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

// handover is a Helm release with values of its own, and an object whose CRD a source can miss.
type handover struct {
	*harness.Env
	release, chart string
	// off switches the chart's CRDs off.
	off      map[string]any
	resource schema.GroupVersionResource
	object   string
}

// shopChart templates Widget and, with extras.create, the other kinds. crds.install switches them all.
func shopChart(e *harness.Env, extras ...fixture.CRD) []byte {
	return server.Chart(e.TB, "shop", "1.0.0", map[string]string{
		"values.yaml":           "{crds: {install: true}, extras: {create: false}}",
		"templates/map.yaml":    "{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}}",
		"templates/crds.yaml":   "{{ if .Values.crds.install }}\n" + fixture.YAML(e.Widget()) + "{{ end }}",
		"templates/extras.yaml": "{{ if and .Values.crds.install .Values.extras.create }}\n" + fixture.YAML(extras...) + "{{ end }}",
	})
}

func valuesOf(e *harness.Env, text string) (values map[string]any) {
	e.Must(yaml.Unmarshal([]byte(text), &values))
	return values
}

// installShop installs shopChart with Gadget and any more kinds as its extras, and creates a Gadget.
func installShop(e *harness.Env, more ...fixture.CRD) handover {
	gadget := e.Kind("Gadget")
	h := handover{e, "shop", e.WriteFile("shop.tgz", string(shopChart(e, append(more, gadget)...))), valuesOf(e, "crds: {install: false}"), gadget.Resource("v1"), "one"}
	h.install("extras: {create: true}", gadget.Object("v1", "one", "{}"))
	return h
}

func (h handover) install(values, object string) {
	h.Helper()
	h.Must(h.Helm().Install(h.release, h.chart, valuesOf(h.Env, values)))
	for _, crd := range h.heldCRDs() {
		h.AwaitEstablished(crd)
	}
	h.Create("user", object)
}

func (h handover) heldCRDs() (names []string) {
	h.Helper()
	manifest, err := h.Helm().Manifest(h.release)
	h.Must(err)
	for _, object := range h.Parse(manifest) {
		if object.GetKind() == "CustomResourceDefinition" {
			names = append(names, object.GetName())
		}
	}
	return names
}

func (h handover) args(command string, flags ...string) []string {
	return append([]string{command, h.chart, "--name", h.release, "-n", h.Namespace}, flags...)
}

// ownValues returns the flags that give a source the release's values.
func (h handover) ownValues() []string {
	values, err := h.Helm().Values(h.release)
	h.Must(err)
	text, err := yaml.Marshal(values)
	h.Must(err)
	return []string{"-f", h.WriteFile("values.yaml", string(text))}
}

var protectingStep = regexp.MustCompile(`kubectl annotate --overwrite crd (.+) (\S+?)=(\S+)$`)

// wantOnlyProtection checks that the findings give one step, which protects just these CRDs, and takes it.
func wantOnlyProtection(e *harness.Env, found []report.Finding, crds ...string) {
	e.Helper()
	var steps [][]string
	for _, f := range found {
		if strings.Contains(f.Message, "Once this source is Ready") {
			e.Errorf("the finding gives a step that deletes a CRD: %s", f.Message)
		}
		if step := protectingStep.FindStringSubmatch(f.Message); step != nil {
			steps = append(steps, step)
			wantEqual(e, "the CRDs to protect", strings.Fields(step[1]), slices.Sorted(slices.Values(crds)))
		}
	}
	if len(steps) == 0 {
		e.Fatalf("no finding protects %v: %+v", crds, found)
	}
	for _, crd := range strings.Fields(steps[0][1]) {
		e.PatchCRD("kubectl-annotate", crd, fmt.Sprintf("metadata: {annotations: {%s: %q}}", steps[0][2], steps[0][3]))
	}
}

// finish takes the steps that HelmStillOwns gives once nothing is at stake, and uninstalls the release.
func (h handover) finish(synced report.Source) {
	h.Helper()
	found := findings(synced, report.HelmStillOwns)
	if len(found) == 0 {
		h.Fatalf("want HelmStillOwns, got %+v", synced)
	}
	for _, f := range found {
		wantText(h, f.Message, "Once this source is Ready, upgrade the release with its CRDs switched off")
	}
	h.switchOffAndUninstall()
}

// switchOffAndUninstall has to leave every CRD, and the object.
func (h handover) switchOffAndUninstall() {
	h.Helper()
	held := h.heldCRDs()
	h.Must(h.Helm().UpgradeReusingValues(h.release, h.chart, h.off))
	wantEqual(h, "the CRDs left in the release", h.heldCRDs(), nil)
	h.Must(h.Helm().Uninstall(h.release))
	h.wantIntact(held)
}

func (h handover) wantIntact(crds []string) {
	h.Helper()
	for _, name := range crds {
		if crd := h.CRD(name); crd == nil || crd.DeletionTimestamp != nil {
			h.Errorf("%s was deleted", name)
		}
	}
	h.Get(h.resource, h.object)
}

func TestHelmDeletesACRDThatIsNotKept(t *testing.T) {
	e := harness.New(t)
	h := installShop(e)
	e.PatchCRD("user", e.Kind("Gadget").Name(), "metadata: {annotations: {helm.sh/resource-policy: Keep}}")
	e.Source(done, h.args("sync", "--adopt")...)
	e.Must(e.Helm().UpgradeReusingValues(h.release, h.chart, h.off))
	e.Eventually("the CRD is gone", func() bool { return e.CRD(e.Kind("Gadget").Name()) == nil })
}

func TestHandoverFirstProtectsWhatTheSourceMisses(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(handover) []string{
		"its values do not render a CRD": func(handover) []string { return nil },
		"it excludes one":                func(h handover) []string { return append(h.ownValues(), "--exclude", "gadgets.*") },
		"one is kept in a spelling that Helm ignores": func(h handover) []string {
			h.PatchCRD("user", h.Kind("Gadget").Name(), "metadata: {annotations: {helm.sh/resource-policy: Keep}}")
			return append(h.ownValues(), "--include", "widgets.*")
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			h := installShop(e)
			flags := append(prepare(h), "--adopt")
			planned := e.Source(done, h.args("plan", flags...)...)
			wantEqual(t, "the findings of the sync", e.Source(done, h.args("sync", flags...)...).Findings, planned.Findings)
			e.AwaitCache(e.Widget().Name())
			wantEqual(t, "the writes of the next", len(harness.Writes(e.Audit(func() { e.Source(done, h.args("sync", flags...)...) }))), 0)

			wantOnlyProtection(e, planned.Findings, e.Kind("Gadget").Name())
			h.finish(e.Source(done, h.args("sync", flags...)...))
		})
	}
}

func TestHandoverWithTheReleasesValuesGoesThrough(t *testing.T) {
	e := harness.New(t)
	h := installShop(e)
	// The same name in another namespace is another release.
	other := e.Kind("Gizmo")
	other.Annotations = map[string]string{"meta.helm.sh/release-name": h.release, "meta.helm.sh/release-namespace": "other"}
	e.Create("helm", fixture.YAML(other))

	flags := append(h.ownValues(), "--adopt")
	planned := e.Source(done, h.args("plan", flags...)...)
	synced := e.Source(done, h.args("sync", flags...)...)
	wantEqual(t, "the findings of the sync", synced.Findings, planned.Findings)
	h.finish(synced)
}

func TestShippingACRDDoesNotAlwaysKeepIt(t *testing.T) {
	t.Parallel()
	t.Run("when it is not adopted", func(t *testing.T) {
		e := harness.New(t)
		h := installShop(e)
		synced := wantBlocked(e, h.args("sync", append(h.ownValues(), "--adopt=widgets.*")...)...)
		wantOnlyProtection(e, findings(synced, report.HelmStillOwns), e.Kind("Gadget").Name())
	})
	t.Run("when it is only observed", func(t *testing.T) {
		e := harness.New(t)
		h := installShop(e)
		e.WriteConfig("sources: [{name: shop, local: {path: shop.tgz}, values: {extras: {create: true}}, adopt: true, observe: true}]")
		observed := e.Source(done, "sync")
		wantEqual(t, "the state, which steps wait for", observed.State, report.OutOfSync)
		wantOnlyProtection(e, observed.Findings, e.Widget().Name(), e.Kind("Gadget").Name())
		h.switchOffAndUninstall()
	})
}

func TestALongListOfUnkeptCRDsIsGivenOnce(t *testing.T) {
	e := harness.New(t)
	var parts []fixture.CRD
	var names []string
	for i := range 21 {
		parts = append(parts, e.Kind(fmt.Sprint("Part", i)))
		names = append(names, parts[i].Name())
	}
	h := installShop(e, parts...)
	synced := e.Source(done, h.args("sync", append(h.ownValues(), "--adopt", "--exclude", "part*")...)...)
	wantText(t, synced.Findings[1].Message, "21 CRDs", "the finding on "+synced.Findings[0].CRD)
	wantOnlyProtection(e, synced.Findings, names...)
	h.switchOffAndUninstall()
}

func TestFluxIsHandedOverWithItsOptionalCRD(t *testing.T) {
	t.Parallel()
	const generators = "artifactgenerators.source.extensions.fluxcd.io"
	for name, withOwnValues := range map[string]bool{"by default values": false, "by the release's values": true} {
		t.Run(name, func(t *testing.T) {
			e := corpusEnv(t)
			h := handover{e, "flux", corpus.Get(t, "flux2", "2.18.3").File, valuesOf(e, "installCRDs: false"), resourceOf(generators, "v1beta1"), "apps"}
			h.install("sourceWatcher: {create: true}", `{apiVersion: source.extensions.fluxcd.io/v1beta1, kind: ArtifactGenerator, metadata: {name: apps},
  spec: {sources: [{alias: git, kind: GitRepository, name: git}], artifacts: [{name: apps, copy: [{from: "@git/apps", to: "@artifact/apps"}]}]}}`)
			args := h.args("sync", "--adopt")
			if withOwnValues {
				args = append(args, h.ownValues()...)
			} else {
				wantOnlyProtection(e, e.Source(done, args...).Findings, generators)
			}
			h.finish(e.Source(done, args...))
		})
	}
}
