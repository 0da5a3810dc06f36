// Package helmvalues reads and merges values as Helm does.
package helmvalues

import (
	"maps"

	"github.com/crdsync/crdsync/internal/yamldoc"
)

// Parse reads a values file. Its errors never quote a value.
func Parse(data []byte) (map[string]any, error) {
	documents, err := yamldoc.Settings(data)
	if err != nil {
		return nil, err
	}
	values := map[string]any{}
	for _, document := range documents {
		fields, err := yamldoc.Values(document)
		if err != nil {
			return nil, err
		}
		values = Merge(values, fields)
	}
	return values, nil
}

// Merge returns top laid over base, as Helm merges two values files.
func Merge(base, top map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, base)
	for key, value := range top {
		below, belowIsMap := merged[key].(map[string]any)
		if above, ok := value.(map[string]any); ok && belowIsMap {
			value = Merge(below, above)
		}
		merged[key] = value
	}
	return merged
}

// Replace returns a copy of the values, with each scalar of one type replaced.
func Replace[T, R any](values map[string]any, replace func(T) R) map[string]any {
	var copyOf func(any) any
	copyOf = func(value any) any {
		switch value := value.(type) {
		case map[string]any:
			return Replace(value, replace)
		case []any:
			items := make([]any, len(value))
			for i, item := range value {
				items[i] = copyOf(item)
			}
			return items
		case T:
			return replace(value)
		}
		return value
	}
	copied := make(map[string]any, len(values))
	for key, value := range values {
		copied[key] = copyOf(value)
	}
	return copied
}
