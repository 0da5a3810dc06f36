package merge

import (
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// flatFields are the values in an API struct, by paths like webhook.clientConfig.url.
// They are the units that field managers own.
type flatFields map[string]any

// flatten takes a struct of strings, numbers and lists of them, which always converts.
func flatten[T apiextensionsv1.CustomResourceConversion | apiextensionsv1.CustomResourceDefinitionSpec](value *T) flatFields {
	flat := flatFields{}
	if value != nil {
		nested, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(value)
		flat.add("", nested)
	}
	return flat
}

func (l flatFields) add(parent string, nested map[string]any) {
	for key, value := range nested {
		if child, ok := value.(map[string]any); ok {
			l.add(crdspec.FieldPath(parent, key), child)
		} else if value != nil {
			l[crdspec.FieldPath(parent, key)] = value
		}
	}
}

func (l flatFields) nest() map[string]any {
	nested := map[string]any{}
	for path, value := range l {
		_ = unstructured.SetNestedField(nested, value, strings.Split(path, ".")...) // No path of a struct leads through another's value.
	}
	return nested
}

func parsePath(path string) fieldpath.Path {
	var parsed fieldpath.Path
	for name := range strings.SplitSeq(path, ".") {
		parsed = append(parsed, fieldpath.FieldNameElement(name))
	}
	return parsed
}
