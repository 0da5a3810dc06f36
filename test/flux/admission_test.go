//go:build flux

package flux

import (
	"testing"

	"github.com/crdsync/crdsync/test/fixture"
	"github.com/crdsync/crdsync/test/harness"
)

// operatorAt returns a repository with one Kustomization that holds both the CRD and the Deployment.
func (c *cluster) operatorAt(version string) map[string]string {
	return map[string]string{
		"cluster/operator.yaml":    kustomization("operator", "operator"),
		"operator/crd.yaml":        fixture.YAML(widgetAt(version)),
		"operator/deployment.yaml": c.deploymentAt(version),
	}
}

func TestAdmissionStopsAHarmfulCommit(t *testing.T) {
	t.Parallel()
	for name, parent := range parents {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startFlux(harness.Isolated(t))
			c.land("the install", "operator", c.operatorAt(first))
			c.createRedWidget()
			c.InstallChart("admission: {enabled: true}")

			c.land("the harmless commit", "operator", besideParent(c.operatorAt(harmless), parent))
			c.wantDeployment(harmless, 2)
			c.wantCRD(harmless)

			revision := c.commit(besideParent(c.operatorAt(harmful), parent))
			c.awaitParent(parent, revision)
			wantText(t, c.awaitFailure("operator", revision), "crdsync refuses", "DataLoss", "spec.colour")
			c.wantDeployment(harmless, 2)
			c.wantCRD(harmless)

			c.land("the revert", "operator", besideParent(c.operatorAt(harmless), parent))
			c.wantDeployment(harmless, 2)
			c.wantCRD(harmless)
		})
	}
}
