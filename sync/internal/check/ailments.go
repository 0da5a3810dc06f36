package check

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/conversion"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// Ailments returns what is wrong with a live CRD and its objects, with no change in view. Each finding ends in a command, if one helps.
func Ailments(live *crdspec.CRD, webhook conversion.Outcome, objects *scan.Result) (findings []report.Finding) {
	add := func(about *scan.Tally, code report.Code, format string, args ...any) {
		f := report.Finding{Code: code, CRD: live.Name, Message: fmt.Sprintf(format, args...)}
		if about != nil {
			setObjects(&f, about)
		}
		if about == nil || about.Count > 0 {
			findings = append(findings, f)
		}
	}
	if live.DeletionTimestamp != nil {
		add(nil, report.Terminating, "%s", beingDeleted(live.Name))
	}
	switch failure := webhookFailure(live, webhook, objects.Err); {
	case failure != "":
		add(nil, report.ConversionFailing, "%s", failure)
	case objects.Err != nil:
		add(nil, report.Unverifiable, "Its objects were not checked, since they cannot be listed: %s.", whyUnlisted(live, objects.Err))
	case objects.Of(scan.Exists).Count == 0:
		add(nil, report.Unused, "It has no objects. Its operator may need it all the same.")
	}
	stale := objects.Of(scan.NamesRemoved)
	add(stale, report.StaleManagedFields, "The managedFields of %s name %s, which the CRD no longer has, so every server-side apply to them fails. Run: crdsync migrate %s",
		count(stale), paths(stale), live.Name)
	if invalid := objects.Of(scan.Invalid); invalid.Count > 0 {
		namespace, name := path.Split(invalid.Sample[0])
		add(invalid, report.InvalidObjects, "The schema refuses %s, at %s. A write can fail for that, and so can a restore. Correct each where it is declared, or with: %s",
			count(invalid), rules(invalid), strings.TrimSuffix(fmt.Sprintf("kubectl edit %s %s -n %s", live.Name, name, strings.TrimSuffix(namespace, "/")), " -n "))
	}
	if versions := crdspec.Stale(live); len(versions) > 0 {
		add(nil, report.StaleStoredVersions, "status.storedVersions still has %s, so no upgrade can remove that version. Run: crdsync migrate %s", prose.List(versions, 5), live.Name)
	}
	for _, version := range live.Spec.Versions {
		writers := objects.WrittenThrough(version.Name)
		add(writers, report.DeprecatedVersionInUse, "%s last wrote %s through %s, which is deprecated. Change the apiVersion in their manifests or clients to %s.",
			prose.Quoted(writers.Details(), 5), count(writers), version.Name, currentVersions(live))
	}
	return findings
}

func webhookFailure(live *crdspec.CRD, tried conversion.Outcome, listErr error) string {
	if tried.Version == "" && cluster.IsConversionFailure(listErr) {
		tried.Version, tried.Reason = scan.ReadableVersion(live), cluster.Explain(listErr, "list", crdspec.GroupResource(live.Name))
	}
	switch service := conversion.AddressOf(live).Service; {
	case tried.MissingService.Name != "":
		return fmt.Sprintf("The conversion webhook's Service %s does not exist, so no object can be converted between versions. Deploy the operator that serves it.", service)
	case tried.Version == "":
		return ""
	case service.Name == "":
		return fmt.Sprintf("Objects cannot be read through %s: %s.", tried.Version, tried.Reason)
	default:
		return fmt.Sprintf("Objects cannot be read through %s: %s. See what runs behind its Service: kubectl describe service %s -n %s", tried.Version, tried.Reason, service.Name, service.Namespace)
	}
}

func whyUnlisted(live *crdspec.CRD, err error) string {
	if cluster.IsUnauthorized(err) {
		return `this kubeconfig lacks the right, which "crdsync rbac --read-only" prints`
	}
	return cluster.Explain(err, "list", crdspec.GroupResource(live.Name))
}

func currentVersions(live *crdspec.CRD) string {
	var current []string
	for _, version := range live.Spec.Versions {
		if version.Served && !version.Deprecated {
			current = append(current, version.Name)
		}
	}
	return cmp.Or(strings.Join(current, " or "), "that of the kind which replaces this one")
}

// Rewrite returns what stands against storing every object of a live CRD in its storage version.
func Rewrite(ctx context.Context, client *cluster.Client, live *crdspec.CRD) ([]report.Finding, error) {
	server, err := scan.ServerOf(ctx, client)
	if err != nil {
		return nil, err
	}
	objects := scan.Run(ctx, client, scan.Change{Live: live, Next: live, Server: server, Rewrites: true}, scan.ListOnly).Result()
	if objects.Err != nil {
		return nil, fmt.Errorf("listing its objects: %s", cluster.Explain(objects.Err, "list", crdspec.GroupResource(live.Name)))
	}
	lost := objects.Of(scan.Lost)
	return about(lost, []report.Finding{Finding(report.DataLoss, live.Name,
		"In %s, storing them as %s would %s. Their next write does the same. Move or remove those values first.", count(lost), crdspec.Storage(live), losses(objects))}), nil
}
