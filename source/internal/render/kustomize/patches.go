package kustomize

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/crdsync/crdsync/internal/yamldoc"
	"github.com/crdsync/crdsync/source/internal/render/crd"
)

// Patch is one of kustomize's, as a HelmRelease or an Application has it.
type Patch = types.Patch

// PostRenderers are those of a HelmRelease, as far as they concern CRDs.
type PostRenderers struct {
	// Patches has a list for each post-renderer.
	Patches   [][]Patch
	SkipHooks bool
}

// ForCRDs returns the patches, or the documents of a patch, that can match a CRD.
func ForCRDs(patches []Patch) (kept []Patch) {
	for _, p := range patches {
		switch {
		case p.Target != nil:
			// A CRD's name has a dot, which a plain word cannot match.
			isPlainName := p.Target.Name != "" && regexp.QuoteMeta(p.Target.Name) == p.Target.Name
			if selects(p.Target.Kind, crdKind) && selects(p.Target.Group, "apiextensions.k8s.io") && !isPlainName {
				kept = append(kept, p)
			}
		case p.Path != "":
			kept = append(kept, p)
		default:
			for part := range yamldoc.Split([]byte(p.Patch)) {
				if crd.InText(part.Text) {
					kept = append(kept, Patch{Patch: string(part.Text)})
				}
			}
		}
	}
	return kept
}

// selects takes a field of a patch's target as kustomize does: as a whole regular expression.
func selects(field, text string) bool {
	matched, err := regexp.MatchString("^(?:"+field+")$", text)
	return field == "" || matched || err != nil
}

// ApplyPatches returns the objects that are left after the patches.
func ApplyPatches(objects []crd.Object, patches []Patch) ([]crd.Object, error) {
	if slices.ContainsFunc(patches, func(p Patch) bool { return p.Path != "" }) {
		return nil, errors.New("a patch names a file; write it in place")
	}
	var manifests []byte
	for _, object := range objects {
		manifests = append(object.AppendJSON(append(manifests, "---\n"...)), '\n')
	}
	const input = "input.yaml"
	files := filesys.MakeFsInMemory()
	kustomization, err := json.Marshal(types.Kustomization{Resources: []string{input}, Patches: patches})
	if err = errors.Join(err, files.WriteFile(input, manifests), files.WriteFile(konfig.DefaultKustomizationFileName(), kustomization)); err != nil {
		return nil, err
	}
	resources, err := run(files, ".")
	if err != nil {
		return nil, errors.New(quotedPatch.ReplaceAllString(err.Error(), ""))
	}
	var patched []crd.Object
	for _, resource := range resources.Resources() {
		document, err := yamldoc.FromNode(resource.YNode())
		if err != nil {
			return nil, err
		}
		patched = slices.AppendSeq(patched, crd.Objects(document))
	}
	return patched, nil
}
