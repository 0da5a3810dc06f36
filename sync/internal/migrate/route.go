package migrate

import (
	"slices"

	"github.com/crdsync/crdsync/internal/crdspec"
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
