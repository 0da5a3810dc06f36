package schemadiff

import (
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
)

func TestANewPrinterColumnIsOneChange(t *testing.T) {
	withColumns := func(names ...string) *crdspec.CRD {
		version := apiextensionsv1.CustomResourceDefinitionVersion{Name: "v1", Served: true, Storage: true}
		for _, name := range names {
			version.AdditionalPrinterColumns = append(version.AdditionalPrinterColumns, apiextensionsv1.CustomResourceColumnDefinition{Name: name, JSONPath: ".spec." + name})
		}
		return &crdspec.CRD{Spec: apiextensionsv1.CustomResourceDefinitionSpec{Versions: []apiextensionsv1.CustomResourceDefinitionVersion{version}}}
	}
	changes, err := All(withColumns("Ready", "Age"), withColumns("Size", "Ready", "Age"))
	if err != nil || len(changes) != 1 || changes[0].Path != "additionalPrinterColumns.Size" {
		t.Errorf("got %+v, %v", changes, err)
	}
}
