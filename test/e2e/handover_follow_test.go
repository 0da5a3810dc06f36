package e2e

import (
	"fmt"
	"testing"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/corpus"
	"github.com/crdsync/crdsync/test/harness"
	"github.com/crdsync/crdsync/test/server"
)

// follow syncs a source that follows the release as Flux would have it, and returns NeighbourWrites.
func (h handover) follow(chart []byte, version, values, settings string) []report.Finding {
	h.Helper()
	n := neighbourhood{h.Env, server.NewChartRepo(h.TB)}
	n.charts.Add(chart)
	h.WriteFile("flux/release.yaml", n.declaredRepository()+fmt.Sprintf(
		"---\n{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: %s, namespace: %s}, spec: {chart: {spec: {%s}}, values: {%s}}}",
		h.release, h.Namespace, chartSpec(h.release, version), values))
	h.WriteConfig("sources: [{name: %[1]s, follow: {helmRelease: %[2]s/%[1]s, path: flux}, adopt: true, %[3]s}]", h.release, h.Namespace, settings)
	return findings(h.Source(done, "sync"), report.NeighbourWrites)
}

func TestObeyingNeighbourWritesDeletesNothing(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		settings string
		misses   bool
	}{
		"the source excludes a CRD":    {"exclude: ['gadgets.*']", true},
		"its values do not render one": {"values: {extras: {create: false}}", true},
		"it ships them all":            {"exclude: ['gizmos.*']", false},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			h := installShop(e)
			found := h.follow(shopChart(e, e.Kind("Gadget")), "1.0.0", "extras: {create: true}", tc.settings)
			if tc.misses {
				wantOnlyProtection(e, found, e.Kind("Gadget").Name())
			} else {
				wantText(t, found[0].Message, "set crds.install to false in its values")
			}
			h.finish(e.Source(done, "sync"))
		})
	}
}

func TestKedaIsFollowedWithoutItsEventingCRDs(t *testing.T) {
	const sources = "cloudeventsources.eventing.keda.sh"
	e := corpusEnv(t)
	h := handover{e, "keda", corpus.Get(t, "keda", "2.20.2").File, valuesOf(e, "crds: {install: false}"), resourceOf(sources, "v1alpha1"), "events"}
	const noWebhook = "webhooks: {enabled: false}" // Nothing here runs it.
	h.install(noWebhook, "{apiVersion: eventing.keda.sh/v1alpha1, kind: CloudEventSource, metadata: {name: events}, spec: {destination: {}}}")

	wantOnlyProtection(e, h.follow(readEntry(e, "keda", "2.20.2"), "2.20.2", noWebhook, "exclude: ['*.eventing.keda.sh']"), sources, "cluster"+sources)
	h.finish(e.Source(done, "sync"))
}
