package scan

import (
	"math"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
)

// scaleViolations returns the paths of a scale subresource whose values it cannot
// show. The server then refuses every update of the object, with no ratcheting.
func scaleViolations(object map[string]any, scale *apiextensionsv1.CustomResourceSubresourceScale) []string {
	if scale == nil {
		return nil
	}
	var violations []string
	for _, path := range []string{scale.SpecReplicasPath, scale.StatusReplicasPath} {
		path = strings.TrimPrefix(path, ".")
		if replicas, _, err := unstructured.NestedInt64(object, strings.Split(path, ".")...); err != nil || replicas < 0 || replicas > math.MaxInt32 {
			violations = append(violations, path+" (not a number of replicas)")
		}
	}
	if path := strings.TrimPrefix(ptr.Deref(scale.LabelSelectorPath, ""), "."); path != "" {
		if _, _, err := unstructured.NestedString(object, strings.Split(path, ".")...); err != nil {
			violations = append(violations, path+" (not a selector's text)")
		}
	}
	return violations
}
