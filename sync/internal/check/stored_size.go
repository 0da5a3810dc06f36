package check

import (
	"encoding/json"

	apiextensionsv1beta1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// etcdLimit is etcd's default --max-request-bytes. A larger CRD passes a dry
// run, and fails when it is written.
const etcdLimit = 3 << 19

// storedSize returns the size of a CRD in etcd, or estimate if that is far from the limit.
func storedSize(crd *crdspec.CRD, estimate int) int {
	if estimate < etcdLimit*9/10 {
		return estimate
	}
	// CRDs are stored as v1beta1, which holds a schema that all versions share only once.
	var stored apiextensionsv1beta1.CustomResourceDefinition
	internal, err := crdspec.Internal(crd)
	if err != nil || apiextensionsv1beta1.Convert_apiextensions_CustomResourceDefinition_To_v1beta1_CustomResourceDefinition(internal, &stored, nil) != nil {
		return estimate
	}
	encoded, err := json.Marshal(&stored)
	if err != nil {
		return estimate
	}
	return len(encoded)
}
