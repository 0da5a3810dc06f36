package merge

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// flatFields are the values in an API struct, by paths like webhook.clientConfig.url.
// They are the units that field managers own.
type flatFields map[string]any

func flatten[T any](value *T) (flatFields, error) {
	flat := flatFields{}
	if value == nil {
		return flat, nil
	}
	nested, err := runtime.DefaultUnstructuredConverter.ToUnstructured(value)
	flat.add("", nested)
	return flat, err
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

func (l flatFields) nest() (map[string]any, error) {
	nested := map[string]any{}
	for path, value := range l {
		if err := unstructured.SetNestedField(nested, value, strings.Split(path, ".")...); err != nil {
			return nil, err
		}
	}
	return nested, nil
}

func parsePath(path string) fieldpath.Path {
	var parsed fieldpath.Path
	for name := range strings.SplitSeq(path, ".") {
		parsed = append(parsed, fieldpath.FieldNameElement(name))
	}
	return parsed
}
