//go:build fleet

package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/corpus"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

// These are the values that the README gives.
const holdEverything = `
admission: {enabled: true}
config:
  sources:
    - name: releases
      follow: {helmRelease: "*/*"}
      adopt: true
      hold: true
`

var helmReleases = schema.GroupVersionResource{Group: "helm.toolkit.fluxcd.io", Version: "v2", Resource: "helmreleases"}

// A chart's name in the third place picks it alone, as in RUN=Held/Helm_3//keda.
func TestHeldReleases(t *testing.T) {
	for name, engine := range map[string]engine{"Helm 3": helm3, "Helm 4 forced": helm4, "Helm 4 unforced": helm4Unforced} {
		t.Run(name, func(t *testing.T) {
			flux := corpus.Get(t, "flux2", "2.18.3")
			// The test reads the past.
			e, charts := harness.Isolated(t, "etcd-compaction-interval=0"), server.NewChartRepo(t)
			e.Create("flux", e.Expect(0, "render", flux.File, "--include", "helm*").Stdout)

			var releases []*release
			for _, u := range upgrades {
				t.Run("installed/"+u.chart, func(t *testing.T) {
					r := &release{harness.On(t, e.ControlPlane), u, engine}
					r.setUp(charts)
					releases = append(releases, r)
				})
			}
			if t.Failed() {
				return
			}
			crdsync := holdAll(e, releases)
			for _, r := range releases {
				t.Run("upgraded/"+r.chart, func(t *testing.T) {
					r.TB, r.Dir = t, t.TempDir()
					held{r, crdsync}.goThrough()
				})
			}
		})
	}
}

// setUp leaves the release as a team has it before crdsync.
func (r *release) setUp(charts *server.ChartRepo) {
	charts.Add(r.archive(r.from))
	charts.Add(r.archive(r.to))
	r.Apply("user", fmt.Sprintf(`
{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts}, spec: {interval: 1h, url: %q}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[2]s}
spec:
  interval: 1h
  chart: {spec: {chart: %[2]s, version: %[3]q, sourceRef: {kind: HelmRepository, name: charts}}}
  upgrade: {crds: %[4]s, remediation: {retries: 3}}
  values: %[5]s`, charts.URL, r.chart, r.from, cmp.Or(r.policy, create), cmp.Or(r.values, "{}")))
	r.install()
	if r.harm != nil {
		r.Apply("user", r.harm.object)
	} else {
		r.Apply("user", r.object)
	}
}

// holdAll takes two commands: helm install, and crdsync status.
func holdAll(e *harness.Env, releases []*release) *harness.Chart {
	untouched := func() []any {
		list, err := e.Dynamic.Resource(helmReleases).List(e.Context(), metav1.ListOptions{})
		e.Must(err)
		return []any{list.Items, generations(e)}
	}
	before := untouched()
	crdsync := e.InstallChart(holdEverything)
	for _, r := range releases {
		r.TB = e.TB
		held{r, crdsync}.wantAtPeace(r.from)
	}
	status := e.Expect(0, "status", "--inventory-namespace", crdsync.Namespace).Stdout
	for _, r := range releases {
		if !strings.Contains(status, r.source()) {
			e.Errorf("crdsync status lacks %s:\n%s", r.source(), status)
		}
	}
	wantEqual(e, "the HelmReleases and the CRDs' generations", untouched(), before)
	return crdsync
}

func (r *release) source() string { return "releases-" + r.Namespace + "-" + r.chart }

// held is a release under crdsync.
type held struct {
	*release
	crdsync *harness.Chart
}

func (h held) goThrough() {
	admitted := func() float64 {
		return h.crdsync.Pod.Metric(`crdsync_admission_reviews_total{verdict="admitted",webhook="helm-releases"}`)
	}
	admittedBefore, object := admitted(), h.object
	if h.harm != nil {
		object = h.harm.object
	}
	kept := []*unstructured.Unstructured{h.read(object)}
	history := h.recordHistory()
	h.Patch("user", helmReleases, h.Namespace, h.chart, fmt.Sprintf("spec: {chart: {spec: {version: %q}}}", h.to))

	if h.harm != nil {
		h.wantStopped(history)
		h.wantKept(kept)
		history = h.recordHistory()
		kept[0] = h.Apply("user", h.object)
	}
	err := h.reconcile(h.failsOnce)
	if h.failsOnce {
		if !slices.Equal(h.records(), []string{"deployed", "failed"}) {
			h.Fatalf("the upgrade was to fail in its wait, and left the records %q: %v", h.records(), err)
		}
		history.wantCRDsFirst()
		kept = append(kept, h.Apply("user", h.rollbackMeets))
		h.Must(h.helm(false).Rollback(h.chart, 1))
		wantEqual(h, "the Deployments after the rollback", h.deployments(), history.deployments)
		h.wantKept(kept)
		h.Must(h.reconcile(false))
	} else {
		h.Must(err)
		history.wantCRDsFirst()
	}
	if maps.Equal(h.deployments(), history.deployments) {
		h.Error("the upgrade changed no Deployment")
	}
	if admitted() == admittedBefore {
		h.Error("crdsync was not asked about the record")
	}
	// A server-side apply fails on a field that the CRD lacks.
	h.Apply("user", h.newObject)
	h.wantAtPeace(h.to)
	h.wantKept(kept)
}

// wantStopped tries twice, since the second try meets what the first has left.
func (h held) wantStopped(before *history) {
	var err error
	for range 2 {
		h.Eventually("crdsync has a verdict", func() bool {
			err = h.attempt(false)
			return err == nil || strings.Contains(err.Error(), string(h.harm.code)) || len(h.records()) > 1
		})
		wantRefusal(h, err, string(h.harm.code), h.harm.crd, h.Namespace+"/"+h.Parse(h.harm.object)[0].GetName())
	}
	h.Logf("refused: %v", err)
	wantEqual(h, "the records", h.records(), []string{"deployed"})
	wantEqual(h, "the Deployments", h.deployments(), before.deployments)
	if now := h.generations(); h.overwritesCRDs() {
		wantEqual(h, "the harmful CRD's generation", now[h.harm.crd], before.generations[h.harm.crd])
	} else {
		wantEqual(h, "the CRDs' generations", now, before.generations)
	}
}

// wantAtPeace waits until the source is Ready, and fails if it tells of a fight or a loss.
func (h held) wantAtPeace(version string) {
	var last report.Source
	defer func() {
		if h.Failed() {
			h.Logf("the source: %+v", last)
		}
	}()
	h.Eventually(h.source()+" is Ready at "+version, func() bool {
		last = h.crdsync.Inventory(h.source()).Report
		return last.State == report.Ready && last.Version == version
	})
	for _, f := range last.Findings {
		if slices.Contains([]report.Code{report.Contended, report.HelmStillOwns, report.NeighbourWrites, report.ValuesHidden, report.Unverifiable}, f.Code) {
			h.Errorf("%s has %s on %s: %s", h.source(), f.Code, f.CRD, f.Message)
		}
	}
}

// read gets the object that a manifest names.
func (r *release) read(manifest string) *unstructured.Unstructured {
	return r.reread(r.Parse(manifest)[0])
}

func (r *release) reread(object *unstructured.Unstructured) *unstructured.Unstructured {
	kind := object.GroupVersionKind()
	return r.Get(kind.GroupVersion().WithResource(strings.ToLower(kind.Kind)+"s"), object.GetName())
}

// wantKept lets a new CRD add defaults, and nothing else.
func (r *release) wantKept(objects []*unstructured.Unstructured) {
	r.Helper()
	for _, before := range objects {
		now := r.reread(before)
		if now.GetResourceVersion() != before.GetResourceVersion() || !equality.Semantic.DeepDerivative(before.Object["spec"], now.Object["spec"]) {
			r.Errorf("%s was %v, and is %v", before.GetName(), before, now)
		}
	}
}
