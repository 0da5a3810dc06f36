package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

const (
	fluxReconcile = "kustomize.toolkit.fluxcd.io/reconcile"
	fluxSSA       = "kustomize.toolkit.fluxcd.io/ssa"
)

func inKustomization(crd fixture.CRD) fixture.CRD {
	crd.Labels = map[string]string{"kustomize.toolkit.fluxcd.io/name": "infra", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}
	return crd
}

func applyAsFlux(e *harness.Env, annotations map[string]string) {
	crd := inKustomization(e.Widget())
	crd.Annotations = annotations
	e.Apply("kustomize-controller", fixture.YAML(crd))
	e.AwaitEstablished(crd.Name())
}

func applyAsArgoCD(e *harness.Env) {
	e.Apply("argocd-controller", fixture.YAML(e.Widget()))
	e.AwaitEstablished(e.Widget().Name())
}

// applyClientSideAsArgoCD makes the write of a client-side apply to a CRD that exists.
func applyClientSideAsArgoCD(e *harness.Env) {
	e.PatchCRD("argocd-controller", e.Widget().Name(), `{metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}},
  spec: {versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
}

// neighbourWrites returns the messages that a plan, its sync and a quiet sync after it have to agree on.
func neighbourWrites(e *harness.Env, args ...string) (messages []string) {
	e.Helper()
	planned := findings(e.Source(done, append([]string{"plan"}, args...)...), report.NeighbourWrites)
	sync := func() {
		synced := e.Source(done, append([]string{"sync"}, args...)...)
		wantEqual(e, "the findings of a sync and its plan", findings(synced, report.NeighbourWrites), planned)
	}
	sync()
	e.AwaitCache(e.Widget().Name())
	for _, request := range e.Audit(sync) {
		if request.IsWrite() || request.Resource == crdResource && request.Verb != "list" {
			e.Errorf("a sync with nothing to do made the request %s", request)
		}
	}
	for _, f := range planned {
		messages = append(messages, f.Message)
	}
	return messages
}

var annotatingStep = regexp.MustCompile(`: kubectl annotate --overwrite crd (\S+) (\S+?)=(.+)$`)

// takeLastStep does what the command at the end of a message would do in a shell.
func takeLastStep(e *harness.Env, message string) {
	e.Helper()
	step := annotatingStep.FindStringSubmatch(message)
	if step == nil {
		e.Fatalf("the message ends with no command: %s", message)
	}
	value, err := exec.CommandContext(e.Context(), "sh", "-c", "echo "+step[3]).Output()
	e.Must(err)
	e.PatchCRD("kubectl-annotate", step[1], fmt.Sprintf("metadata: {annotations: {%s: %q}}", step[2], strings.TrimSpace(string(value))))
}

func TestNeighbourWritesOnAnAdoptedCRD(t *testing.T) {
	t.Parallel()
	const flux, argo = "The Flux Kustomization flux-system/infra", "Argo CD has applied"
	for name, tc := range map[string]struct {
		install func(*harness.Env)
		// rendered are the annotations of the source's copy.
		rendered map[string]string
		// want has a phrase for each finding. The next comes once the step of the one before is taken.
		want []string
	}{
		"a Kustomization applied it": {install: func(e *harness.Env) { applyAsFlux(e, nil) }, want: []string{flux}},
		"Flux is told to ignore it":  {install: func(e *harness.Env) { applyAsFlux(e, map[string]string{fluxSSA: "ignore"}) }},
		"Flux only creates it":       {install: func(e *harness.Env) { applyAsFlux(e, map[string]string{fluxSSA: "IfNotPresent"}) }},
		"the source's copy stops Flux": {
			install: func(e *harness.Env) { applyAsFlux(e, nil) }, rendered: map[string]string{fluxReconcile: "disabled"},
		},
		"Argo CD applied it server-side": {install: applyAsArgoCD, want: []string{argo}},
		"Argo CD applied it client-side, over Helm's": {
			install: func(e *harness.Env) { e.Create("helm", fixture.YAML(e.Widget())); applyClientSideAsArgoCD(e) }, want: []string{argo},
		},
		"someone labelled it in Argo CD's web page": {install: func(e *harness.Env) {
			e.Create("helm", fixture.YAML(e.Widget()))
			e.PatchCRD("argocd-server", e.Widget().Name(), "metadata: {labels: {team: shop}}")
		}},
		"both applied it": {install: func(e *harness.Env) { applyAsFlux(e, nil); applyAsArgoCD(e) }, want: []string{flux, argo}},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			tc.install(e)
			newer := e.Widget().WithFields("size", "colour")
			newer.Annotations = tc.rendered
			args := []string{ship(e, newer), "--adopt"}
			for _, phrase := range tc.want {
				found := neighbourWrites(e, args...)
				if len(found) != 1 {
					t.Fatalf("want one finding, got %q", found)
				}
				wantText(t, found[0], phrase, "Once this source is Ready")
				takeLastStep(e, found[0])
			}
			wantEqual(t, "the findings that are left", neighbourWrites(e, args...), nil)
		})
	}
}

func TestNeighbourWritesComesBackWhenArgoCDDoes(t *testing.T) {
	t.Parallel()
	for name, sync := range map[string]func(*harness.Env){"server-side": applyAsArgoCD, "client-side": applyClientSideAsArgoCD} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			applyAsArgoCD(e)
			file := ship(e, e.Widget().WithFields("size", "colour"))
			takeLastStep(e, finding(e, e.Source(done, "sync", file, "--adopt"), report.NeighbourWrites).Message)
			harness.AwaitNextSecond()
			sync(e)
			wantEqual(t, "the number of findings", len(neighbourWrites(e, file)), 1)
		})
	}
}

func TestNeighbourWritesNamesTheKustomizationBehindContended(t *testing.T) {
	e := harness.New(t)
	applyAsFlux(e, nil)
	ship(e, e.Widget().WithFields("size", "colour"))
	e.WriteConfig("sources: [{name: crds, local: {path: crds.yaml}, adopt: true}]")
	e.Start()
	e.AwaitState("crds", report.Ready)
	e.Eventually("the source is Contended", func() bool {
		if len(specFields(e, e.Widget().Name())) == 2 {
			applyAsFlux(e, nil)
		}
		return len(findings(e.Inventory("crds").Report, report.Contended)) > 0
	})
	finding(e, e.Inventory("crds").Report, report.NeighbourWrites, "Kustomization flux-system/infra")
}

func TestNeighbourWritesNeedsAnAdoptedCRD(t *testing.T) {
	e := harness.New(t)
	applyAsFlux(e, nil)
	wantEqual(t, "the findings without adopt", len(findings(wantBlocked(e, "sync", ship(e, e.Widget())), report.NeighbourWrites)), 0)
	e.WriteConfig("sources: [{name: crds, local: {path: crds.yaml}, adopt: true, observe: true}]")
	wantEqual(t, "the findings with observe", len(findings(e.Source(done, "sync"), report.NeighbourWrites)), 0)

	// Flux's labels prove nothing when the source ships them.
	e.DeleteCRD(e.Widget().Name())
	wantEqual(t, "the findings on a CRD that crdsync created", neighbourWrites(e, ship(e, inKustomization(e.Widget()))), nil)
}

func TestTheFollowedApplicationsRenderDecidesNeighbourWrites(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		helm, settings string
		want           int
	}{
		"it still has the CRD": {want: 1},
		"it skips its CRDs":    {helm: "skipCrds: true"},
		"it is held":           {settings: "hold: true"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNeighbourhood(harness.New(t))
			n.publish("widgets", "1.0.0", n.Widget())
			applyAsArgoCD(n.Env)
			n.WriteFile("application.yaml", fmt.Sprintf("{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: widgets, namespace: argocd}, spec: {%s}}",
				strings.Replace(n.appSpec("widgets", "1.0.0"), "}", ", helm: {"+tc.helm+"}}", 1)))
			n.WriteConfig("sources: [{name: widgets, follow: {application: argocd/widgets, path: application.yaml}, adopt: true, %s}]", tc.settings)
			found := neighbourWrites(n.Env)
			wantEqual(t, "the number of findings", len(found), tc.want)
			for _, message := range found {
				wantText(t, message, "Application argocd/widgets", "skipCrds")
			}
		})
	}
}
