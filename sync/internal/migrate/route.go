package migrate

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/schemadiff"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// Route says what has to happen to the objects before a live CRD can become the next one.
type Route struct {
	// Stranded are the stored versions that objects have to leave first.
	Stranded []string
	// ConvertsFirst is true if the next CRD has no webhook, and objects are
	// rewritten through the live one before it goes.
	ConvertsFirst bool
}

// RouteTo finds the route. mayRewrite says that the user allows a migration.
func RouteTo(live, next *crdspec.CRD, mayRewrite bool) Route {
	route := Route{Stranded: crdspec.RemovedStored(live, next)}
	storage := crdspec.Storage(next)
	if !crdspec.HasWebhook(live) || crdspec.HasWebhook(next) || !crdspec.Serves(live, storage) {
		return route
	}
	// Without the webhook, objects in these versions are read as if they were in the storage version.
	unconverted := slices.DeleteFunc(slices.Clone(live.Status.StoredVersions), func(v string) bool { return v == storage })
	// The live check can show that this is harmless only for a version that it can list.
	unchecked := slices.ContainsFunc(unconverted, func(v string) bool { return !crdspec.Serves(live, v) })
	if len(unconverted) > 0 && (mayRewrite || unchecked || len(route.Stranded) > 0) {
		return Route{Stranded: unconverted, ConvertsFirst: true}
	}
	return route
}

// NeedsBridge reports whether the live CRD has to change before objects are rewritten,
// because it cannot store them in the next storage version, or not with all their values.
func NeedsBridge(live, next *crdspec.CRD) bool {
	storage := crdspec.Storage(next)
	// This compares from next to live, since an object from a former version may fit only the next schema.
	widens := schemadiff.AffectsObjects(schemadiff.Versions(next, storage, live, storage))
	return crdspec.Storage(live) != storage || widens && len(live.Status.StoredVersions) > 1 ||
		!crdspec.Serves(live, storage) || crdspec.Version(live, scan.Successor(next)) == nil
}

// Bridge returns the temporary CRD that is in effect while objects are rewritten. It has the live
// versions as they are, plus the next CRD's storage version and new versions. Those also keep
// whatever a live version accepts, so that no write is acknowledged and then dropped.
func (r Route) Bridge(live, next *crdspec.CRD) *crdspec.CRD {
	bridge := *next
	if r.ConvertsFirst {
		bridge.Spec.Conversion = live.Spec.Conversion
	}
	if live.Spec.PreserveUnknownFields {
		// The server refuses that setting together with defaults, which the next CRD may have.
		// Schemas that keep every field have the same effect.
		live = live.DeepCopy()
		for i := range live.Spec.Versions {
			live.Spec.Versions[i].Schema, live.Spec.Versions[i].SelectableFields = anyObject(), nil
		}
	}
	bridge.Spec.Versions = nil
	for _, version := range next.Spec.Versions {
		if was := crdspec.Version(live, version.Name); was != nil && !version.Storage {
			continue
		}
		version = *version.DeepCopy()
		// The rewrite goes through the storage version, since any other could prune.
		version.Served = version.Served || version.Storage
		for _, was := range live.Spec.Versions {
			if version.Schema != nil && (was.Name == version.Name || !crdspec.HasWebhook(&bridge)) {
				widen(version.Schema.OpenAPIV3Schema, crdspec.Schema(live, was.Name), true)
			}
		}
		bridge.Spec.Versions = append(bridge.Spec.Versions, version)
	}
	for _, version := range live.Spec.Versions {
		if version.Storage = false; crdspec.Version(&bridge, version.Name) == nil {
			bridge.Spec.Versions = append(bridge.Spec.Versions, version)
		}
	}
	return &bridge
}

// Withdrawal returns next with each version that it removes, no longer served and
// without a schema. Under that CRD no client can name one of them in managedFields,
// and an object that already does still works.
func Withdrawal(live, next *crdspec.CRD) *crdspec.CRD {
	withdrawn := *next
	withdrawn.Spec.Versions = slices.Clone(next.Spec.Versions)
	for _, name := range crdspec.Removed(live, next) {
		withdrawn.Spec.Versions = append(withdrawn.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{Name: name, Schema: anyObject()})
	}
	return &withdrawn
}

func anyObject() *apiextensionsv1.CustomResourceValidation {
	return &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &props{Type: "object", XPreserveUnknownFields: ptr.To(true)}}
}
