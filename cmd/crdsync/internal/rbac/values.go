package rbac

import (
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

// Values returns the API groups of the CRDs, as values for the chart.
func (r *Rights) Values() ([]byte, error) {
	rbac := map[string][]string{}
	for key, groups := range map[string]sets.Set[string]{"groups": r.sourceGroups, "readOnlyGroups": r.clusterGroups.Difference(r.sourceGroups)} {
		// An empty list would undo what an earlier values file says.
		if len(groups) > 0 {
			rbac[key] = sets.List(groups)
		}
	}
	return yaml.Marshal(map[string]map[string][]string{"rbac": rbac})
}
