package crdspec

import (
	"strings"

	"k8s.io/utils/ptr"
)

var escapePointer = strings.NewReplacer("~", "~0", "/", "~1")

// PointerStep returns a key as a step of a JSON pointer.
func PointerStep(key string) string {
	return "/" + escapePointer.Replace(key)
}

// PrunedAt reports whether a version's schema prunes a path. If so, pointer leads from its root to the node that does.
func PrunedAt(crd *CRD, version, path string) (pointer string, pruned bool) {
	// A list hands x-kubernetes-preserve-unknown-fields down to its items.
	for node, keeps := Schema(crd, version), false; path != "" && !crd.Spec.PreserveUnknownFields; {
		keeps = keeps || ptr.Deref(node.XPreserveUnknownFields, false)
		rest, isElement := CutPath(path, AnyElement)
		switch values := node.AdditionalProperties; {
		case isElement && node.Items != nil && node.Items.Schema != nil:
			node, path, pointer = node.Items.Schema, rest, pointer+"/items"
			continue
		case isElement && values != nil && values.Schema != nil:
			node, path, pointer, keeps = values.Schema, rest, pointer+"/additionalProperties", false
			continue
		case values != nil:
			return "", false
		}
		field := ""
		for name := range node.Properties {
			if _, matches := CutPath(path, name); matches && len(name) > len(field) {
				field = name
			}
		}
		if field == "" {
			return pointer, !keeps
		}
		path, _ = CutPath(path, field)
		node, pointer, keeps = new(node.Properties[field]), pointer+"/properties"+PointerStep(field), false
	}
	return "", false
}
