package follow

import (
	"net/url"
	"slices"
	"strings"
)

// Destinations say by which names and URLs Argo CD knows this cluster.
type Destinations struct {
	Names []string
	// Only says that Argo CD runs in another cluster, and that an Application for any other destination is no match.
	Only bool
	// Any takes every destination for this cluster.
	Any bool
}

type destination struct{ Server, Name, Namespace string }

func (d destination) isInCluster() bool {
	if d.Server == "" {
		return d.Name == "in-cluster"
	}
	server, err := url.Parse(d.Server)
	return err == nil && strings.TrimSuffix(server.Hostname(), ".cluster.local") == "kubernetes.default.svc"
}

func (d Destinations) include(to destination) bool {
	return d.Any || !d.Only && to.isInCluster() || slices.ContainsFunc(d.Names, func(name string) bool {
		return name == to.Name || strings.EqualFold(strings.TrimRight(name, "/"), strings.TrimRight(to.Server, "/"))
	})
}

func (d Destinations) leaveOut(object map[string]any) bool {
	var app struct {
		Spec struct{ Destination destination }
	}
	if !d.Only || Decode(object, &app) != nil {
		return false
	}
	// One that is empty, or is a template that was not filled in, may be meant for this cluster.
	to := app.Spec.Destination
	return !d.include(to) && to.Name+to.Server != "" && !strings.ContainsAny(to.Name+to.Server, "{<")
}
