package check

import (
	"slices"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/schemadiff"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// Diff returns the changes, and says of each breaking one what it does to the objects. These are nil if they were not looked at.
func Diff(changes []schemadiff.Change, objects *scan.Result) *report.Diff {
	if len(changes) == 0 {
		return nil
	}
	diff := &report.Diff{Changes: make([]report.Change, len(changes))}
	for i, c := range changes {
		diff.Changes[i] = report.Change{CRD: c.CRD, Version: c.Version, Path: c.Path, Type: string(c.Type), Breaking: c.Breaking, Detail: c.Detail}
		if c.Breaking {
			diff.Changes[i].Impact = impactWithoutPaths(c, objects)
		}
	}
	if objects == nil {
		return diff
	}
	blame := func(effect scan.Effect, impact report.Impact) {
		for _, path := range objects.Of(effect).Paths() {
			for _, i := range causes(changes, path) {
				diff.Changes[i].Impact = impact
			}
		}
	}
	for _, e := range clientEffects {
		blame(e.effect, report.Affects)
	}
	blame(scan.Lost, report.Hurts)
	blame(scan.Invalid, report.Hurts)
	return diff
}

func impactWithoutPaths(c schemadiff.Change, objects *scan.Result) report.Impact {
	switch {
	case objects == nil || objects.Err != nil:
		return report.Unchecked
	case c.IsInSchema() || objects.Listed && objects.Of(scan.Exists).Count == 0:
		return report.Harmless
	case (c.Type == schemadiff.VersionRemoved || c.Type == schemadiff.VersionUnserved) && objects.WrittenThrough(c.Version).Count > 0:
		return report.Hurts
	}
	return report.Affects
}

// causes returns the indexes of the breaking changes that come closest to a path where something happens to an object.
// A rule can reach any field below it, and a lost webhook any at all. So no harm is left without a cause.
func causes(changes []schemadiff.Change, path string) (indexes []int) {
	for _, isCause := range []func(schemadiff.Change) bool{
		func(c schemadiff.Change) bool { return c.IsInSchema() && c.Path == path },
		func(c schemadiff.Change) bool { return c.IsInSchema() && crdspec.PathsOverlap(c.Path, path) },
		func(c schemadiff.Change) bool { return !c.IsInSchema() },
	} {
		for i, c := range changes {
			if c.Breaking && isCause(c) {
				indexes = append(indexes, i)
			}
		}
		if len(indexes) > 0 {
			break
		}
	}
	return indexes
}

// Drift names where a live CRD differs from what a repair puts back.
func Drift(changes []schemadiff.Change) (paths []string) {
	for _, c := range changes {
		// A change with neither a path nor a version has another beside it that has the path.
		if c.Path != "" {
			paths = append(paths, c.Path)
		} else if c.Version != "" {
			paths = append(paths, "spec.versions["+c.Version+"]")
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
