package merge

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// leaves are the values in an API struct, by paths like webhook.clientConfig.url.
// They are the units that field managers own.
type leaves map[string]any

func flatten[T any](value *T) (leaves, error) {
	flat := leaves{}
	if value == nil {
		return flat, nil
	}
	nested, err := runtime.DefaultUnstructuredConverter.ToUnstructured(value)
	flat.add("", nested)
	return flat, err
}

func (l leaves) add(parent string, nested map[string]any) {
	for key, value := range nested {
		if child, ok := value.(map[string]any); ok {
			l.add(crdspec.FieldPath(parent, key), child)
		} else if value != nil {
			l[crdspec.FieldPath(parent, key)] = value
		}
	}
}

func (l leaves) nest() (map[string]any, error) {
	nested := map[string]any{}
	for path, value := range l {
		if err := unstructured.SetNestedField(nested, value, strings.Split(path, ".")...); err != nil {
			return nil, err
		}
	}
	return nested, nil
}

func dotted(path string) fieldpath.Path {
	return fieldPath(strings.Split(path, ".")...)
}

func fieldPath(names ...string) fieldpath.Path {
	path := make(fieldpath.Path, len(names))
	for i := range names {
		path[i].FieldName = &names[i]
	}
	return path
}
