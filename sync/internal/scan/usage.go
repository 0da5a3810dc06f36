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

func (r *Result) readManagedFields(s subject, object map[string]any, removed []string) {
	writes := writesOf(object)
	r.written.Insert(versionsInUse(writes)...)
	for _, w := range writes {
		if slices.Contains(removed, w.version) {
			r.NameRemoved.add(s)
		}
		usage := r.InUse[w.version]
		if usage == nil || w.isSuperseded(writes) {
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

// isSuperseded is for a client that creates or patches, which leaves its old entry behind when it moves on.
func (w write) isSuperseded(writes []write) bool {
	return slices.ContainsFunc(writes, func(other write) bool { return other.manager == w.manager && other.time.After(w.time) })
}

// versionsInUse returns the versions of the managers' latest writes.
func versionsInUse(writes []write) []string {
	var versions []string
	for _, w := range writes {
		if !w.isSuperseded(writes) {
			versions = append(versions, w.version)
		}
	}
	return versions
}

// lastWrittenThrough is false if a write through another version may have come last.
func lastWrittenThrough(writes []write, version string) bool {
	return len(writes) > 0 && !slices.ContainsFunc(writes, func(w write) bool {
		return w.version != version && !slices.ContainsFunc(writes, func(later write) bool { return later.time.After(w.time) })
	})
}

// writesOf skips the entries' field sets, which GetManagedFields would encode anew.
func writesOf(object map[string]any) []write {
	field, _, _ := unstructured.NestedFieldNoCopy(object, "metadata", "managedFields")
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
