package scan

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/schemadiff"
)

// comparison reads objects through one version of the live CRD, and holds them
// against one version of the next.
type comparison struct {
	// from is empty if no version is served.
	from, to      string
	before, after *versionSchema
	// stored are the live schemas whose defaults may be in an object.
	stored []*versionSchema
}

// comparisonsFor returns the ways in which an object meets a schema that could
// affect it. A write is pruned by the version that it goes through, and again
// by the storage version.
func comparisonsFor(live, next *crdspec.CRD, convertsFirst bool) []*comparison {
	before, after := schemasOf(live), schemasOf(next)
	var stored []*versionSchema
	for _, version := range live.Status.StoredVersions {
		if schema, ok := before[version]; ok {
			stored = append(stored, schema)
		}
	}
	var comparisons []*comparison
	add := func(from, to string) {
		known := slices.ContainsFunc(comparisons, func(c *comparison) bool { return c.from == from && c.to == to })
		if !known && differs(live, from, next, to) {
			comparisons = append(comparisons, &comparison{from: from, to: to, before: before[from], after: after[to], stored: stored})
		}
	}
	readable := ReadableVersions(live)
	if len(readable) == 0 {
		readable = []string{""}
	}

	storage := crdspec.Storage(next)
	for _, version := range next.Spec.Versions {
		holdsData := version.Storage || slices.Contains(live.Status.StoredVersions, version.Name)
		switch {
		case crdspec.Version(live, version.Name) == nil || !version.Served && !holdsData:
		case crdspec.Serves(live, version.Name):
			add(version.Name, version.Name)
		case holdsData && !convertsFirst && differs(live, version.Name, next, version.Name):
			for _, from := range readable {
				add(from, version.Name)
			}
		}
	}
	// What a webhook makes of an object cannot be known here.
	if crdspec.HasWebhook(next) || convertsFirst {
		return comparisons
	}
	rewritesAll := storage != crdspec.Storage(live) || crdspec.HasWebhook(live) || len(crdspec.Removed(live, next)) > 0
	for _, from := range readable {
		if rewritesAll && from != storage {
			add(from, storage)
		}
	}
	return comparisons
}

func differs(live *crdspec.CRD, from string, next *crdspec.CRD, to string) bool {
	return schemadiff.AffectsObjects(schemadiff.Versions(live, from, next, to))
}

func (c *comparison) inspect(ctx context.Context, s subject, object map[string]any, result *Result) error {
	after, err := c.after.compile()
	if err != nil {
		return err
	}
	// A legacy schema may not be structural. It then has no defaults to apply.
	before, _ := c.before.compile()
	before.applyDefaults(object)

	written := copyContent(object)
	after.prune(written)
	lost, expendable := c.droppedFields(object, written, before)
	mistyped := wrongTypes(written, after.structural)
	if c.before.hasStatusSubresource {
		lost, expendable = moveStatus(lost, expendable)
		mistyped, expendable = moveStatus(mistyped, expendable)
	}
	if len(lost)+len(mistyped) > 0 {
		result.Lost.add(s)
		result.LostPaths.add(lost)
		result.MistypedPaths.add(mistyped)
	}
	result.Expendable.addPaths(s, expendable)

	if after.hasDefaults {
		pruned := copyContent(written)
		after.applyDefaults(written)
		result.Defaulted.addPaths(s, addedFields(pruned, written, after.structural))
	}
	if violations := after.validate(ctx, written); len(violations) > 0 && len(before.validate(ctx, object)) == 0 {
		result.Invalid.addPaths(s, violations)
	}
	return ctx.Err()
}

// copyContent copies an object but shares its metadata, which is the larger
// part of a small object and which no schema prunes.
func copyContent(object map[string]any) map[string]any {
	copied := make(map[string]any, len(object))
	for key, value := range object {
		if crdspec.IsMetaField(key) {
			copied[key] = value
		} else {
			copied[key] = runtime.DeepCopyJSONValue(value)
		}
	}
	return copied
}

func moveStatus(from, to []string) (rest, moved []string) {
	for _, path := range from {
		if underStatus(path) {
			to = append(to, path)
		} else {
			rest = append(rest, path)
		}
	}
	return rest, to
}
