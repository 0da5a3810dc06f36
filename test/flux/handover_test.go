//go:build flux

package flux

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

var annotatingStep = regexp.MustCompile(`kubectl annotate --overwrite crd (\S+) (\S+)=(\S+)$`)

func TestTheStepOfNeighbourWritesStopsAKustomization(t *testing.T) {
	t.Parallel()
	c := startFlux(harness.Isolated(t))
	files := c.operatorAt(first)
	c.land("the install", "operator", files)
	c.createRedWidget()
	sync := func() []report.Finding {
		c.AwaitCache(widgetAt(first).Name())
		return c.Source(0, "sync", c.WriteFile("crds.yaml", fixture.YAML(widgetAt(harmless))), "--adopt").Findings
	}

	// The finding is true: Flux reverts the adopted CRD.
	sync()
	c.wantCRD(harmless)
	c.reconcile("operator")
	c.wantCRD(first)

	found := sync()
	if len(found) != 1 || found[0].Code != report.NeighbourWrites {
		t.Fatalf("want NeighbourWrites, got %+v", found)
	}
	wantText(t, found[0].Message, "Kustomization flux-system/operator")
	step := annotatingStep.FindStringSubmatch(found[0].Message)
	c.PatchCRD("kubectl-annotate", step[1], fmt.Sprintf("metadata: {annotations: {%s: %s}}", step[2], step[3]))
	if ready := c.reconcile("operator"); ready.Status != "True" {
		t.Errorf("the Kustomization is not Ready: %+v", ready)
	}
	c.wantCRD(harmless)
	if found := sync(); len(found) > 0 {
		t.Errorf("the step did not end the finding: %+v", found)
	}

	delete(files, "operator/crd.yaml")
	c.land("the commit without the CRD", "operator", files)
	c.wantCRD(harmless)
}
