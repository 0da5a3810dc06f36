package follow

import (
	"regexp"
	"slices"
	"strings"
)

// patch is one of kustomize's.
type patch struct {
	Patch, Path string
	Target      *struct{ Group, Kind, Name string }
}

func mayPatchCRDs(patches []patch) bool {
	const kind = "CustomResourceDefinition"
	return slices.ContainsFunc(patches, func(p patch) bool {
		if p.Target == nil {
			return p.Path != "" || strings.Contains(p.Patch, kind)
		}
		// A CRD's name has a dot, which a plain word cannot match.
		plainName := p.Target.Name != "" && regexp.QuoteMeta(p.Target.Name) == p.Target.Name
		return selects(p.Target.Kind, kind) && selects(p.Target.Group, "apiextensions.k8s.io") && !plainName
	})
}

// selects takes a field of a patch's target as kustomize does: as a whole regular expression.
func selects(field, text string) bool {
	matched, err := regexp.MatchString("^(?:"+field+")$", text)
	return field == "" || matched || err != nil
}
