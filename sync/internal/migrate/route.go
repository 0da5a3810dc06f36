package migrate

import (
	"slices"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/schemadiff"
)

// Route is the way from a live CRD to the next one, past what objects still depend on.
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
	// Only those that can be listed can be shown to survive that.
	unchecked := slices.ContainsFunc(unconverted, func(v string) bool { return !crdspec.Serves(live, v) })
	if len(unconverted) > 0 && (mayRewrite || unchecked || len(route.Stranded) > 0) {
		return Route{Stranded: unconverted, ConvertsFirst: true}
	}
	return route
}

// NeedsBridge reports whether the live storage version cannot hold all that the
// next one can, so that it has to change before objects are rewritten.
func NeedsBridge(live, next *crdspec.CRD) bool {
	storage := crdspec.Storage(next)
	// Backwards: an object from a former version may fit the next schema, and not the live one.
	widens := schemadiff.AffectsObjects(schemadiff.Versions(next, storage, live, storage))
	return crdspec.Storage(live) != storage || widens && len(live.Status.StoredVersions) > 1
}

// Bridge returns next with the live form of each version that objects have to
// leave or that goes, none of them for storage. The server accepts that while
// objects are still stored in those, and reads them as it does today.
func (r Route) Bridge(live, next *crdspec.CRD) *crdspec.CRD {
	bridge := *next
	bridge.Spec.Versions = slices.Clone(next.Spec.Versions)
	for _, version := range live.Spec.Versions {
		version.Storage = false
		if kept := crdspec.Version(&bridge, version.Name); kept == nil {
			bridge.Spec.Versions = append(bridge.Spec.Versions, version)
		} else if slices.Contains(r.Stranded, version.Name) {
			*kept = version
		}
	}
	if r.ConvertsFirst {
		bridge.Spec.Conversion = live.Spec.Conversion
	}
	return &bridge
}
