package migrate

import (
	"slices"

	"github.com/crdsync/crdsync/internal/crdspec"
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
