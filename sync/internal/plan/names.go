package plan

import (
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// renderedNames returns the names that this revision asks for, and those of the
// CRDs that an earlier source is about to create.
func (c *checker) renderedNames() map[string]apiextensionsv1.CustomResourceDefinitionNames {
	names := map[string]apiextensionsv1.CustomResourceDefinitionNames{}
	src, passed := c.Target.Source, false
	for _, peer := range c.Peers {
		passed = passed || peer.Source.Name == src.Name
		earlier := peer.Source.Wave < src.Wave || peer.Source.Wave == src.Wave && !passed
		if !earlier || peer.Bundle == nil || peer.Source.Observe {
			continue
		}
		for _, crd := range peer.Bundle.CRDs {
			if c.Live[crd.Name] == nil {
				names[crd.Name] = crd.Names
			}
		}
	}
	if c.Target.Bundle != nil {
		for _, crd := range c.Target.Bundle.CRDs {
			names[crd.Name] = crd.Names
		}
	}
	return names
}

// exclusion returns a glob on a foreign CRD's group if every CRD that the source
// ships there is foreign too, and else the CRD's name.
func exclusion(in Input, name string) string {
	suffix := "." + crdspec.GroupResource(name).Group
	alike := 0
	for other := range in.Target.CRDs {
		if !strings.HasSuffix(other, suffix) {
			continue
		}
		if live := in.Live[other]; live == nil || in.Inventory.Owner.Owns(live) {
			return name
		}
		alike++
	}
	if alike == 1 {
		return name
	}
	return "*" + suffix
}
