package referrers

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/internal/helmrecord"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

// releases has the kinds in each Helm release's stored manifest, by NAMESPACE/NAME.
// A record also holds the release's values, so nothing else of it is kept.
type releases struct {
	kinds     map[string]sets.Set[schema.GroupVersionKind]
	unchecked []string
}

// Releases returns the Helm releases whose stored manifest has an object of this
// version and kind. Helm can neither upgrade nor uninstall those once it is gone.
func (x *Index) Releases(ctx context.Context, kind schema.GroupVersionKind) Found {
	read := x.releases.get(ctx, x.readReleases)
	found := Found{Unchecked: read.unchecked}
	for _, release := range slices.Sorted(maps.Keys(read.kinds)) {
		if read.kinds[release].Has(kind) {
			found.add(release)
		}
	}
	return found
}

// ReleaseMoved reports whether a release's stored manifest has a kind, and only in other versions.
func (x *Index) ReleaseMoved(ctx context.Context, release string, kind schema.GroupVersionKind) bool {
	kinds := x.releases.get(ctx, x.readReleases).kinds[release]
	return !kinds.Has(kind) && slices.ContainsFunc(kinds.UnsortedList(), func(other schema.GroupVersionKind) bool { return other.GroupKind() == kind.GroupKind() })
}

func (x *Index) readReleases(ctx context.Context) *releases {
	read := &releases{kinds: map[string]sets.Set[schema.GroupVersionKind]{}}
	for _, driver := range []string{"secrets", "configmaps"} {
		resource := corev1.SchemeGroupVersion.WithResource(driver)
		records, err := x.currentRecords(ctx, resource)
		for _, record := range records {
			err = errors.Join(err, read.add(ctx, x.client, resource, record))
		}
		if err != nil {
			read.unchecked = []string{"the stored manifests of Helm releases"}
		}
	}
	return read
}

// currentRecords returns each release's last record, which an uninstall goes by,
// and its deployed one, which an upgrade goes by.
func (x *Index) currentRecords(ctx context.Context, resource schema.GroupVersionResource) ([]*unstructured.Unstructured, error) {
	revision := func(record *unstructured.Unstructured) int {
		number, _ := strconv.Atoi(record.GetLabels()["version"])
		return number
	}
	var records []*unstructured.Unstructured
	last := map[string]*unstructured.Unstructured{}
	listing := cluster.Listing{Resource: resource, MetadataOnly: true, LabelSelector: "owner=helm,status!=superseded"}
	err := x.client.EachObject(ctx, listing, func(record *unstructured.Unstructured) error {
		if record.GetLabels()["status"] == "deployed" {
			records = append(records, record)
		}
		if key := record.GetNamespace() + "/" + record.GetLabels()["name"]; last[key] == nil || revision(record) > revision(last[key]) {
			last[key] = record
		}
		return nil
	})
	for _, record := range last {
		if status := record.GetLabels()["status"]; status != "deployed" && status != "uninstalled" {
			records = append(records, record)
		}
	}
	return records, err
}

func (read *releases) add(ctx context.Context, client *cluster.Client, resource schema.GroupVersionResource, record *unstructured.Unstructured) error {
	record, err := client.GetObject(ctx, resource, record.GetNamespace(), record.GetName())
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	release, err := helmrecord.DecodeObject(record)
	if err != nil {
		return err
	}
	kinds := sets.New[schema.GroupVersionKind]().Union(read.kinds[release.String()])
	read.kinds[release.String()] = kinds
	for object, err := range release.Objects("kind") {
		if err != nil {
			return err
		}
		kinds.Insert(object.GroupVersionKind())
	}
	return nil
}
