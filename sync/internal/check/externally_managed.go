package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/merge"
)

// These managers put their CRDs back when they change, so adopting one only starts a fight.
func externallyManaged(_ context.Context, c *Change) ([]report.Finding, error) {
	if c.Live == nil {
		return nil, nil
	}
	manager := ExternalManager(c.Live)
	if manager == "" {
		return nil, nil
	}
	return c.allowable(report.ExternallyManaged, fmt.Sprintf("The CRD is managed by %s, which would put it back", manager),
		fmt.Sprintf("Leave it out with exclude: [%q] (--exclude '%[1]s'), or write it anyway with %s", c.Exclusion(), c.allowing(report.ExternallyManaged))), nil
}

// ExternalManager names the controller or platform that keeps a CRD as it is, or returns "".
func ExternalManager(crd *crdspec.CRD) string {
	if owner := metav1.GetControllerOf(crd); owner != nil {
		return fmt.Sprintf("its controller, the %s %s", owner.Kind, owner.Name)
	}
	for _, metadata := range []map[string]string{crd.Labels, crd.Annotations} {
		for _, key := range slices.Sorted(maps.Keys(metadata)) {
			switch {
			case merge.OnlyWeSet(crd, key): // The source itself has the mark.
			case key == "addonmanager.kubernetes.io/mode", strings.HasPrefix(key, "components.gke.io/"):
				return fmt.Sprintf("the platform's add-on manager (it has %s)", key)
			case key == "olm.managed" && metadata[key] != "false", strings.HasPrefix(key, "operators.coreos.com/"):
				return fmt.Sprintf("OLM (it has %s)", key)
			}
		}
	}
	return ""
}
