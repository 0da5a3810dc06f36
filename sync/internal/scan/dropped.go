package scan

import (
	"fmt"
	"slices"

	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// findDropped notes each value that a schema of the next CRD prunes, if the value is then lost or hidden.
func (in *inspection) findDropped() {
	seen := map[*crschema.Schema]bool{in.schema: true}
	for _, schema := range in.next.schemas {
		if seen[schema] {
			continue
		}
		seen[schema] = true
		in.root.EachMissing(in.prunedBy(schema), func(missing *crschema.Node) {
			lost, hiddenIn := false, ""
			missing.EachLeaf(func(value *crschema.Node) {
				if lost = lost || in.loses(value); !lost && hiddenIn == "" {
					hiddenIn = in.hidingVersion(value)
				}
			})
			switch path := missing.Path(); {
			case lost && in.live.holdsDefault(missing):
				in.note(Expendable, path)
			case lost:
				in.noteLoss(Dropped, path, path)
			case hiddenIn != "":
				in.note(HiddenElsewhere, fmt.Sprintf("%s in %s", path, hiddenIn))
			}
		})
	}
}

// loses reports whether a value would vanish, at once or at an ordinary write that keeps it today.
func (in *inspection) loses(value *crschema.Node) bool {
	keptNow := func(version string) bool { return in.keeps(in.live.schemas[version], value) }
	keptNext := func(version string) bool { return in.keeps(in.next.schemas[version], value) }
	switch {
	case slices.ContainsFunc(in.candidates, func(s storedVersion) bool { return !s.rewritten && !in.keeps(s.after, value) }):
		return true
	case len(in.next.served) > 0 && !slices.ContainsFunc(in.next.served, keptNext):
		return true
	case !keptNow(in.live.storage):
		// The object's next write erases the value with or without the change.
		// It counts only if crdsync's own migration would be that write.
		return in.rewrites && !keptNext(in.next.storage)
	case !keptNext(in.next.storage), keptNow(in.live.preferred) && !keptNext(in.next.preferred):
		return true
	}
	return slices.ContainsFunc(in.paths, func(p requestPath) bool {
		return in.entries.lastUsed(p.from) && (p.from == p.to || p.onlyWriters) && keptNow(p.from) && !keptNext(p.to)
	})
}

// hidingVersion returns a served version that stops showing a value, or that is new and does not show it.
func (in *inspection) hidingVersion(value *crschema.Node) string {
	for _, version := range in.next.served {
		shown := !slices.Contains(in.live.served, version) || in.keeps(in.live.schemas[version], value)
		if shown && !in.keeps(in.next.schemas[version], value) {
			return version
		}
	}
	return ""
}
