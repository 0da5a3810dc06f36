// Package crd recognises CustomResourceDefinitions among parsed documents,
// patches them, and gives each its canonical form.
package crd

import (
	"bytes"
	"iter"
	"regexp"
	"strings"
)

const (
	group      = "apiextensions.k8s.io"
	apiVersion = group + "/v1"
	kind       = "CustomResourceDefinition"
)

// Object is a Kubernetes object, made of yamldoc's values.
type Object map[string]any

// Objects yields the objects of a document: itself, or the items of a list.
func Objects(document any) iter.Seq[Object] {
	return func(yield func(Object) bool) { visit(document, yield) }
}

func visit(document any, yield func(Object) bool) bool {
	items, _ := document.([]any)
	if fields, ok := document.(map[string]any); ok {
		object := Object(fields)
		list, hasItems := object["items"].([]any)
		if !hasItems || !strings.HasSuffix(object.text("kind"), "List") {
			return object.text("kind") == "" && !object.IsCRD() || yield(object)
		}
		items = list
		if object.text("kind") == kind+"List" {
			inheritType(items, object["apiVersion"])
		}
	}
	for _, item := range items {
		if !visit(item, yield) {
			return false
		}
	}
	return true
}

// inheritType completes the items of a list as the API server sends it.
func inheritType(items []any, version any) {
	for _, item := range items {
		if fields, ok := item.(map[string]any); ok && fields["kind"] == nil {
			fields["apiVersion"], fields["kind"] = version, kind
		}
	}
}

// IsCRD reports whether the object is meant as a CRD. One with a mistyped kind
// or apiVersion counts, since skipping it would look like its removal.
func (o Object) IsCRD() bool {
	if strings.EqualFold(o.text("kind"), kind) {
		return o["apiVersion"] != nil || o["metadata"] != nil // With neither, it is a selector.
	}
	return strings.HasPrefix(o.text("apiVersion"), group+"/") && o["metadata"] != nil && o["spec"] != nil
}

// Name returns metadata.name, or "".
func (o Object) Name() string {
	return o.at("metadata").text("name")
}

// IsWhole tells a CRD from a patch on one.
func (o Object) IsWhole() bool {
	return o.at("spec", "names") != nil && o.at("spec")["versions"] != nil
}

func (o Object) text(key string) string {
	text, _ := o[key].(string)
	return text
}

func (o Object) at(path ...string) Object {
	for _, key := range path {
		o, _ = o[key].(map[string]any)
	}
	return o
}

var (
	kindField    = regexp.MustCompile(`(?:^|[\s{,])["']?kind["']?\s*:\s*["']?$`)
	versionField = regexp.MustCompile(`(?:^|[\s{,])["']?apiVersion["']?\s*:\s*["']?$`)
)

// InText reports whether text that may not parse seems to hold a CRD: it has
// the kind or the apiVersion of one at the top level, or both further in.
func InText(text []byte) bool {
	hasKind, kindOnTop := findField(text, kindField, kind)
	hasVersion, versionOnTop := findField(text, versionField, group)
	return kindOnTop || versionOnTop || hasKind && hasVersion
}

// findField looks for the value first: a regexp is slow on megabytes.
func findField(text []byte, key *regexp.Regexp, value string) (found, onTop bool) {
	const longestKey = 200
	for {
		before, after, ok := bytes.Cut(text, []byte(value))
		if !ok {
			return found, false
		}
		before = before[max(0, len(before)-longestKey):]
		line := before[bytes.LastIndexByte(before, '\n')+1:]
		if at := key.FindIndex(line); at != nil && !bytes.HasPrefix(bytes.TrimSpace(line), []byte("#")) {
			if at[0] == 0 && !bytes.ContainsAny(line[:1], " \t") {
				return true, true
			}
			found = true
		}
		text = after
	}
}
