package restore

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/internal/backup"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/limit"
)

func (k *kind) explain(reason report.SkipReason) string {
	export := ` "crdsync backups --export ` + k.backupID + `" prints the object as it was.`
	switch reason {
	case report.ObjectGone:
		return "The object was deleted. If there is one of that name now, it is a new one." + export
	case report.NewerValue:
		return "The field has a newer value, which stays."
	case report.PlaceGone:
		return "What held the value has been removed, or has changed too much to be found again." + export
	case report.NothingDropped:
		return "A value changed its type or its owners, and none was dropped." + export
	case report.WouldBeDropped:
		return "The CRD would drop the values again. " + k.wayBack
	case report.Refused:
		return "The API server took the write, but not the value; look for an admission or conversion webhook that removes it."
	}
	return ""
}

// restore fails only for what would fail for the other objects too.
func (k *kind) restore(ctx context.Context, record backup.Record) error {
	saved := &unstructured.Unstructured{Object: record.Object}
	o := k.objects[record.UID]
	if o == nil {
		o = &outcome{name: cluster.ObjectName(saved)}
		k.objects[record.UID] = o
	}
	if len(record.Dropped) == 0 {
		o.skip(report.NothingDropped, k.explain(report.NothingDropped))
		return nil
	}
	wanted := slices.DeleteFunc(slices.Clone(record.Dropped), func(d backup.Dropped) bool { return slices.Contains(o.settled, placeOf(d)) })
	for _, d := range wanted {
		o.settled = append(o.settled, placeOf(d))
	}
	resource, isServed := k.resourceFor(path.Base(record.APIVersion))
	var edits []edit
	switch {
	case len(wanted) == 0:
	case k.live == nil:
		edits = skipAll(wanted, report.ObjectGone)
	case !isServed:
		edits = skipAll(wanted, report.WouldBeDropped)
	default:
		err := retry.RetryOnConflict(limit.ObjectConflicts, func() (err error) {
			edits, err = k.write(ctx, resource, record, wanted)
			return err
		})
		if why := refusal(err, resource); why != "" {
			o.skip(report.Refused, "The API server refused: "+why+".", pathsOf(wanted)...)
			return nil
		} else if err != nil {
			return errors.New(o.name + ": " + failure(err, resource))
		}
	}
	for _, e := range edits {
		if o.restored = o.restored || e.writes(); e.skipped != "" {
			o.skip(e.skipped, k.explain(e.skipped), e.Path)
		}
	}
	return nil
}

// resourceFor returns the version to write through. Without a webhook, any but the storage version might prune other values.
func (k *kind) resourceFor(savedAs string) (_ schema.GroupVersionResource, isServed bool) {
	if k.live == nil {
		return schema.GroupVersionResource{}, false
	}
	version := savedAs
	if storage := crdspec.Storage(k.live); !crdspec.HasWebhook(k.live) && crdspec.Serves(k.live, storage) {
		version = storage
	}
	return crdspec.GroupResource(k.name).WithVersion(version), crdspec.Serves(k.live, version)
}

// write reads the object, and puts back what it can.
func (k *kind) write(ctx context.Context, resource schema.GroupVersionResource, record backup.Record, wanted []backup.Dropped) ([]edit, error) {
	saved := &unstructured.Unstructured{Object: record.Object}
	current, err := k.Client.GetObject(ctx, resource, saved.GetNamespace(), saved.GetName())
	if cluster.IsGone(err, resource.GroupResource(), saved.GetName()) || err == nil && current.GetUID() != saved.GetUID() {
		return skipAll(wanted, report.ObjectGone), nil
	} else if err != nil {
		return nil, err
	}
	m := newMerger(k.schemas[resource.Version], record, current)
	if !crdspec.HasWebhook(k.live) {
		m.storage = k.schemas[crdspec.Storage(k.live)]
	}
	edits, formerOwners := m.plan(wanted), current.GetManagedFields()
	if slices.ContainsFunc(edits, edit.writes) {
		if current, err = k.Client.AddValues(ctx, resource, current, additionsOf(edits), fieldManager, k.dryRun); err != nil {
			return nil, err
		}
		m.verify(edits, current)
	}
	if k.dryRun {
		return edits, nil
	}
	return edits, k.handBack(ctx, resource, current, append(formerOwners, m.savedOwners(formerOwners)...))
}

// refusal says why the server would not have this one object, or returns "".
func refusal(err error, resource schema.GroupVersionResource) string {
	switch {
	case cluster.Admitter(err) != "":
		return "the " + cluster.Admitter(err) + " did not let it through"
	case apierrors.IsConflict(err):
		return "a client wrote the object again before each try; restore again when it is quieter"
	case apierrors.IsInvalid(err), apierrors.IsRequestEntityTooLargeError(err):
		return cluster.Explain(err, "patch", resource.GroupResource())
	}
	return ""
}

func failure(err error, resource schema.GroupVersionResource) string {
	if cluster.IsUnauthorized(err) {
		return fmt.Sprintf("this kubeconfig may not get and patch %s; use one that may", resource.GroupResource())
	}
	return cluster.Explain(err, "patch", resource.GroupResource())
}

func placeOf(d backup.Dropped) string { return strings.Join(d.Place, "\x00") }

func pathsOf(dropped []backup.Dropped) (paths []string) {
	for _, d := range dropped {
		paths = append(paths, d.Path)
	}
	return paths
}

func skipAll(dropped []backup.Dropped, reason report.SkipReason) (edits []edit) {
	for _, d := range dropped {
		edits = append(edits, edit{Dropped: d, skipped: reason})
	}
	return edits
}
