package scan

import (
	"fmt"
	"slices"

	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// findMisfits notes what stops the server from tracking an object's managers. It converts
// each write to the version of every managedFields entry, without pruning. If the object
// does not fit one, an apply fails, and any other write may drop all the entries.
func (in *inspection) findMisfits() {
	allAlike := !slices.ContainsFunc(in.writes, func(w write) bool {
		return in.next.schemas[in.entryVersion(w)] != in.next.schemas[in.next.preferred]
	})
	if allAlike && in.next.schemas[Successor(in.next.CRD)] == in.next.schemas[in.next.preferred] || len(in.candidates) == 0 {
		return
	}
	read := in.readFrom(in.candidates[len(in.candidates)-1])
	for _, w := range in.writes {
		if !w.applies || !slices.Contains(in.live.served, w.version) {
			continue
		}
		version := w.version
		if !slices.Contains(in.next.served, version) {
			version = Successor(in.next.CRD)
		}
		in.eachMisfit(w.version, version, read, (*crschema.Schema).Pruned, func(path, reason string) {
			in.note(Invalid, crschema.Violation{Path: path, Kind: "server-side apply", Rule: reason}.String())
		})
	}
	in.eachMisfit(in.live.preferred, in.next.preferred, read, (*crschema.Schema).Read, func(path, reason string) {
		in.note(Untracked, fmt.Sprintf("%s in %s %s", path, in.next.preferred, reason))
	})
}

// eachMisfit judges a client that moves from one version to another with the change, or stays. send makes of the object what the server converts.
func (in *inspection) eachMisfit(from, version string, read crschema.Object, send func(*crschema.Schema, crschema.Object) crschema.Object, found func(path, reason string)) {
	was, is := in.live.schemas[from], in.next.schemas[version]
	if was == nil || is == nil {
		return
	}
	for _, other := range in.writes {
		target := in.next.schemas[in.entryVersion(other)]
		if target == is || len(misfits(was.Root(send(was, in.object)), in.live.schemas[other.version])) > 0 {
			continue
		}
		for _, path := range misfits(is.Root(send(is, read)), target) {
			found(path, fmt.Sprintf("must also fit %s, in which %q owns fields", in.entryVersion(other), other.manager))
		}
	}
}

// entryVersion returns the version that a managedFields entry names after the change.
func (in *inspection) entryVersion(w write) string {
	if in.next.has(w.version) {
		return w.version
	}
	return Successor(in.next.CRD)
}

// misfits goes by the sender's schema for its paths, since only that knows a map's keys for the user's data.
func misfits(sent *crschema.Node, schema *crschema.Schema) []string {
	if schema == nil {
		return nil
	}
	object, _ := sent.Value.(crschema.Object)
	paths := schema.Root(object).Mistyped()
	sent.EachMissing(schema.Pruned(object), func(unknown *crschema.Node) { paths = append(paths, unknown.Path()) })
	return paths
}
