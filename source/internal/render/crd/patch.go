package crd

import (
	"errors"
	"fmt"
	"path"

	jsonpatch "github.com/evanphx/json-patch/v5"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/kustomize/kyaml/yaml/merge2"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/yamldoc"
)

// Patch is one strategic merge patch or JSON patch.
type Patch struct {
	// Setting is where the config has it, as in patches[0].
	Setting string
	// Target is a glob on names.
	Target string
	// NamesItsTarget says that Target is the patch's own metadata.name.
	NamesItsTarget bool

	operations jsonpatch.Patch
	merge      []byte
}

// ParsePatches returns a Patch for each document of each patch.
func ParsePatches(settings []config.Patch) ([]Patch, error) {
	var patches []Patch
	for i, setting := range settings {
		at := fmt.Sprintf("patches[%d]", i)
		documents, err := yamldoc.Parse([]byte(setting.Patch))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", at, err)
		}
		for _, document := range documents {
			patch := Patch{Setting: at, Target: setting.Target.Name}
			if err := patch.read(document); err != nil {
				return nil, fmt.Errorf("%s: %w", at, err)
			}
			patches = append(patches, patch)
		}
	}
	return patches, nil
}

func (p *Patch) read(document any) (err error) {
	switch document := document.(type) {
	case []any:
		if p.operations, err = jsonpatch.DecodePatch(yamldoc.AppendJSON(nil, document)); err != nil {
			return errors.New("it is not a JSON patch; each item needs op, path and, by its op, value or from")
		}
	case map[string]any:
		object := Object(document)
		if p.Target == "" {
			p.Target, p.NamesItsTarget = object.Name(), true
		}
		// As in kustomize, a merge leaves the identity of its target alone.
		delete(object, "apiVersion")
		delete(object, "kind")
		delete(object.at("metadata"), "name")
		p.merge = object.AppendJSON(nil)
	default:
		return errors.New("write a strategic merge patch (an object) or a JSON patch (a list)")
	}
	if p.Target == "" {
		return errors.New(`it names no CRD; set target.name, to "*" for all of them`)
	}
	return nil
}

// Matches reports whether the patch is for the named CRD.
func (p Patch) Matches(name string) bool {
	matched, _ := path.Match(p.Target, name) // The config refuses malformed globs.
	return matched
}

// Apply returns the patched CRD, or nil if the patch deletes it.
func (p Patch) Apply(o Object) (Object, error) {
	apply := p.applyOperations
	if p.merge != nil {
		apply = p.applyMerge
	}
	patched, err := apply(o.AppendJSON(nil))
	if err != nil {
		return nil, fmt.Errorf("%s does not apply: %w", p.Setting, err)
	}
	fields, _ := patched.(map[string]any)
	return fields, nil
}

func (p Patch) applyOperations(original []byte) (any, error) {
	patched, err := p.operations.Apply(original)
	if err != nil {
		return nil, err
	}
	documents, err := yamldoc.Parse(patched)
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 || patched[0] != '{' {
		return nil, errors.New("the result is not an object")
	}
	return documents[0], nil
}

func (p Patch) applyMerge(original []byte) (any, error) {
	target, err := kyaml.Parse(string(original))
	if err != nil {
		return nil, err
	}
	patch, err := kyaml.Parse(string(p.merge)) // Merging changes it, so each CRD gets its own.
	if err != nil {
		return nil, err
	}
	merged, err := merge2.Merge(patch, target, kyaml.MergeOptions{ListIncreaseDirection: kyaml.MergeOptionsListPrepend})
	if err != nil || merged.IsNilOrEmpty() {
		return nil, err
	}
	return yamldoc.FromNode(merged.YNode())
}
