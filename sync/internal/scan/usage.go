package scan

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Usage is the objects that were last written through a version, and by whom.
type Usage struct {
	Tally
	// LastWrite is the time of each manager's latest write.
	LastWrite map[string]time.Time
}

type write struct {
	manager, version string
	time             time.Time
}

func (r *Result) readManagedFields(s subject, object *unstructured.Unstructured, removed []string) {
	if len(r.InUse) == 0 && len(removed) == 0 {
		return
	}
	writes := writesOf(object)
	for _, w := range writes {
		if slices.Contains(removed, w.version) {
			r.NameRemoved.add(s)
		}
		// A client that creates or patches leaves its old entry behind when it moves on.
		movedOn := slices.ContainsFunc(writes, func(other write) bool { return other.manager == w.manager && other.time.After(w.time) })
		usage := r.InUse[w.version]
		if usage == nil || movedOn {
			continue
		}
		usage.add(s)
		if usage.LastWrite == nil {
			usage.LastWrite = map[string]time.Time{}
		}
		if last, known := usage.LastWrite[w.manager]; known && w.time.After(last) || !known && len(usage.LastWrite) < maxPaths {
			usage.LastWrite[w.manager] = w.time
		}
	}
}

// writesOf skips the entries' field sets, which GetManagedFields would encode anew.
func writesOf(object *unstructured.Unstructured) []write {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "managedFields")
	entries, _ := field.([]any)
	writes := make([]write, len(entries))
	for i, raw := range entries {
		entry, _ := raw.(map[string]any)
		apiVersion, _ := entry["apiVersion"].(string)
		stamp, _ := entry["time"].(string)
		writes[i].manager, _ = entry["manager"].(string)
		_, writes[i].version, _ = strings.Cut(apiVersion, "/")
		writes[i].time, _ = time.Parse(time.RFC3339, stamp)
	}
	return writes
}
