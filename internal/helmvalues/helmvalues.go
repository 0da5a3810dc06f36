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
