package scan

import (
	"fmt"
	"slices"

	"github.com/crdsync/crdsync/sync/internal/crschema"
)

// findMismatches notes what stops the server from tracking an object's managers. The server
// converts each write to the version of every managedFields entry, without pruning. If the object
// does not fit one of those schemas, an apply fails, and any other write may drop all the entries.
func (in *inspection) findMismatches() {
	allAlike := !slices.ContainsFunc(in.entries, func(e managedEntry) bool {
		return in.next.schemas[in.next.entryVersion(e)] != in.next.schemas[in.next.preferred]
	})
	if allAlike && in.next.schemas[Successor(in.next.CRD)] == in.next.schemas[in.next.preferred] || len(in.candidates) == 0 {
		return
	}
	read := in.readFrom(in.candidates[len(in.candidates)-1])
	for _, e := range in.entries {
		if !e.applies || !slices.Contains(in.live.served, e.version) {
			continue
		}
		version := e.version
		if !slices.Contains(in.next.served, version) {
			version = Successor(in.next.CRD)
		}
		in.eachMismatch(e.version, version, read, (*crschema.Schema).Pruned, func(path, reason string) {
			in.noteViolation(Invalid, crschema.Violation{Path: path, Kind: "server-side apply", Rule: reason})
		})
	}
	in.eachMismatch(in.live.preferred, in.next.preferred, read, (*crschema.Schema).Read, func(path, reason string) {
		in.noteDetail(Untracked, path, fmt.Sprintf("%s in %s %s", path, in.next.preferred, reason))
	})
}

// eachMismatch visits the new mismatches of a client that writes through from today, and through
// version after the change. send returns the object as the server has it before it converts.
func (in *inspection) eachMismatch(from, version string, read crschema.Object, send func(*crschema.Schema, crschema.Object) crschema.Object, found func(path, reason string)) {
	was, is := in.live.schemas[from], in.next.schemas[version]
	if was == nil || is == nil {
		return
	}
	for _, other := range in.entries {
		target := in.next.schemas[in.next.entryVersion(other)]
		if target == is || len(Mismatches(was.Root(send(was, in.object)), in.live.schemas[other.version])) > 0 {
			continue
		}
		for _, path := range Mismatches(is.Root(send(is, read)), target) {
			found(path, fmt.Sprintf("must also fit %s, in which %q owns fields", in.next.entryVersion(other), other.manager))
		}
	}
}

// Mismatches returns the paths of the values that a schema lacks, or gives another type. The path of an
// unknown field comes from the sender's schema, since only that can tell a map's key, which must stay private.
func Mismatches(sent *crschema.Node, schema *crschema.Schema) []string {
	if schema == nil {
		return nil
	}
	object, _ := sent.Value.(crschema.Object)
	paths := schema.Root(object).Mistyped()
	sent.EachMissing(schema.Pruned(object), func(unknown *crschema.Node) { paths = append(paths, unknown.Path()) })
	return paths
}
