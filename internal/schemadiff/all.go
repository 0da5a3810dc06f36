package schemadiff

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/ssa/jsondiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
)

// All is CRDs, with the changes that can matter to no object: to descriptions, and to what lies outside the schema.
func All(before, after *crdspec.CRD) ([]Change, error) {
	changes := CRDs(before, after)
	if before == nil || after == nil {
		return changes, nil
	}
	var both []string
	for _, version := range after.Spec.Versions {
		if crdspec.Version(before, version.Name) == nil {
			continue
		}
		both = append(both, version.Name)
		if len(Versions(before, version.Name, after, version.Name)) == 0 && !reflect.DeepEqual(crdspec.Schema(before, version.Name), crdspec.Schema(after, version.Name)) {
			changes = append(changes, Change{CRD: after.Name, Version: version.Name, Type: DescriptionChanged})
		}
	}
	was, errWas := outsideSchema(before, both)
	is, errIs := outsideSchema(after, both)
	patch, err := jsondiff.DiffUnstructured(was, is)
	if err := cmp.Or(errWas, errIs, err); err != nil {
		return nil, fmt.Errorf("comparing the CRD with the live one: %w", err)
	}
	for _, operation := range patch {
		change := outsideChange(operation.Path, operation.OldValue, operation.Value)
		change.CRD = after.Name
		changes = append(changes, change)
	}
	return changes, nil
}

// outsideSchema returns what CRDs does not describe. Versions and printer columns go by name, so that a new one does not move the others.
func outsideSchema(crd *crdspec.CRD, versions []string) (*unstructured.Unstructured, error) {
	spec, byName := crd.Spec, map[string]any{}
	spec.Versions, spec.Scope, spec.PreserveUnknownFields = nil, "", false
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&spec)
	for _, name := range versions {
		version := *crdspec.Version(crd, name)
		version.Schema, version.Subresources, version.Served, version.Storage = nil, nil, false, false
		rest, errVersion := runtime.DefaultUnstructuredConverter.ToUnstructured(&version)
		if err = cmp.Or(err, errVersion); err != nil {
			return nil, err
		}
		columns := map[string]any{}
		listed, _ := rest["additionalPrinterColumns"].([]any)
		for i, column := range listed {
			columns[version.AdditionalPrinterColumns[i].Name] = column
		}
		rest["additionalPrinterColumns"], byName[name] = columns, rest
	}
	// jsondiff leaves out the key "metadata".
	object := &unstructured.Unstructured{Object: map[string]any{"spec": fields, "versions": byName}}
	return object, cmp.Or(err, unstructured.SetNestedStringMap(object.Object, crd.Labels, "labels"), unstructured.SetNestedStringMap(object.Object, crd.Annotations, "annotations"))
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

func outsideChange(pointer string, before, after any) Change {
	steps := strings.Split(pointer, "/")[1:]
	for i := range steps {
		steps[i] = unescapePointer.Replace(steps[i])
	}
	change := Change{Type: SpecChanged, Detail: fromTo(asJSON(before), asJSON(after))}
	// An annotation or a webhook's URL may hold a credential.
	if steps[0] == "annotations" || slices.Contains(steps, "webhook") {
		switch change.Detail = "changed"; {
		case before == nil:
			change.Detail = "added"
		case after == nil:
			change.Detail = "removed"
		}
	}
	switch steps[0] {
	case "versions":
		change.Version, steps = steps[1], steps[2:]
	case "labels", "annotations":
		if change.Type, steps = MetadataChanged, append([]string{"metadata"}, steps...); marks.IsOurs(steps[2]) {
			change.Type = MarksChanged
		}
	}
	change.Path = strings.TrimSuffix(strings.Join(steps, "."), ".-")
	return change
}
