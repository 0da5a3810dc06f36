package check

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// ValuesHidden reports on what arrived between Cutover and the moment when the new CRD took effect.
func ValuesHidden(c *Change, arrived *scan.Result) []report.Finding {
	lost := arrived.Of(scan.Lost)
	if len(c.Source.Accepting(report.Finding{Code: report.DataLoss, CRD: c.Next.Name, Paths: lost.Paths()}, c.Revision.Version)) > 0 {
		return about(lost, Accepted(report.DataLoss, c.Next.Name, fmt.Sprintf(
			"Just as the CRD changed, a client wrote values to %s, of which the new CRD would %s. %s", count(lost), losses(arrived), accepted)))
	}
	wayOut := "Have the client write them in their new form."
	if _, command := reveal(ThreatTo(c.Live, arrived), c.Next); command != "" {
		wayOut = "Have the client write them in their new form, or bring them back before that with: " + command
	}
	return about(lost, c.found(report.ValuesHidden,
		"Just as the CRD changed, a client wrote values to %s, of which the new CRD would %s. They stay in etcd until each object's next write. %s",
		count(lost), losses(arrived), wayOut))
}

// ThreatTo returns what a change drops from the objects of a CRD, or nil if that is nothing.
func ThreatTo(live *crdspec.CRD, objects *scan.Result) *inventory.Threat {
	dropped := objects.Of(scan.Dropped)
	if dropped.Count == 0 {
		return nil
	}
	threat := &inventory.Threat{
		UID: live.UID, Generation: live.Generation, Storage: crdspec.Storage(live),
		Paths: map[string]map[string]bool{}, Count: dropped.Count, Objects: dropped.Sample,
	}
	for _, path := range dropped.Paths() {
		threat.Paths[path] = map[string]bool{}
		for _, version := range live.Spec.Versions {
			_, pruned := crdspec.PrunedAt(live, version.Name, path)
			threat.Paths[path][version.Name] = !pruned
		}
	}
	return threat
}

// ThreatCameTrue reports on a CRD that another writer has changed. threat may be nil.
func ThreatCameTrue(threat *inventory.Threat, live *crdspec.CRD) []report.Finding {
	hidden, command := reveal(threat, live)
	if len(hidden) == 0 {
		return nil
	}
	writer := "Another writer"
	if manager := merge.LastInstaller(live); manager != "" {
		writer = "The field manager " + strconv.Quote(manager)
	}
	f := Finding(report.ValuesHidden, live.Name,
		"%s changed the CRD, which dropped %s, where %s had values. They are still in etcd until each object's next write, "+
			"so stop the clients that write them. Unless the CRD has the fields again by now, bring the values back at once with: %s",
		writer, prose.List(hidden, shownPaths), prose.Count(threat.Count, "object"), command)
	f.Count, f.Objects, f.Paths = threat.Count, threat.Objects, hidden
	return []report.Finding{f}
}

// reveal returns the threatened paths that a CRD hides, and a command that shows them again.
// The command needs no copy of the former CRD, which may be nowhere to be had.
func reveal(threat *inventory.Threat, crd *crdspec.CRD) (hidden []string, command string) {
	if threat == nil {
		return nil, ""
	}
	var operations []string
	for _, path := range slices.Sorted(maps.Keys(threat.Paths)) {
		for i, version := range crd.Spec.Versions {
			pointer, pruned := crdspec.PrunedAt(crd, version.Name, path)
			had, existed := threat.Paths[path][version.Name]
			// Behind a webhook, another version may well have the value under another path.
			takesOver := !crdspec.HasWebhook(crd) && (version.Storage && version.Name != threat.Storage || !existed && version.Name == crdspec.Preferred(crd))
			if pruned && (had || takesOver) {
				hidden = append(hidden, path)
				operations = append(operations, fmt.Sprintf(`{"op":"add","path":%q,"value":true}`,
					fmt.Sprintf("/spec/versions/%d/schema/openAPIV3Schema%s/x-kubernetes-preserve-unknown-fields", i, pointer)))
			}
		}
	}
	if len(hidden) == 0 {
		return nil, ""
	}
	slices.Sort(operations)
	return slices.Compact(hidden), fmt.Sprintf("kubectl patch crd %s --type=json -p %s", crd.Name, prose.ShellWord("["+strings.Join(slices.Compact(operations), ",")+"]"))
}

// Recreated reports on a managed CRD that was deleted. threat is that of a revision which its objects were blocking.
func Recreated(crd string, threat inventory.Threat) report.Finding {
	f := Finding(report.Recreated, crd, "The CRD was deleted, and the API server deleted every object of its kind with it. A sync puts back the CRD, but not the objects: "+
		"apply them again from where they are declared, or from a backup of the cluster. The API server's audit log names who deleted it.")
	if len(threat.Paths) > 0 {
		f.Message += fmt.Sprintf(" They were blocking an upgrade that drops %s, and no longer do. If that has gone through, go back before you apply them.",
			prose.List(slices.Sorted(maps.Keys(threat.Paths)), shownPaths))
	}
	return f
}
