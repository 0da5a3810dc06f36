// Package rbac works out the least rights that a config needs, and writes them as roles.
package rbac

import (
	"fmt"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/kube"
	"github.com/crdsync/crdsync/source"
)

// Rights are the verbs that crdsync needs on each thing.
type Rights map[target]sets.Set[string]

// target is a resource. An empty namespace or name stands for all.
type target struct {
	schema.GroupResource
	namespace, name string
}

var (
	crds      = target{GroupResource: crdspec.Resource.GroupResource()}
	crdStatus = target{GroupResource: schema.GroupResource{Group: crds.Group, Resource: crds.Resource + "/status"}}
)

// New returns what the daemon needs before it has a source: to watch CRDs, keep
// inventories, record Events and hold its lease.
func New(namespace string) Rights {
	r := Rights{}
	r.grant(crds, "get", "list", "watch")
	r.grant(target{corev1.Resource("configmaps"), namespace, ""}, "get", "list", "create", "update")
	r.grant(target{corev1.Resource("events"), namespace, ""}, "create")
	// RBAC cannot narrow create to a name.
	r.grant(target{coordinationv1.Resource("leases"), namespace, ""}, "create")
	r.grant(target{coordinationv1.Resource("leases"), namespace, kube.LeaseName}, "get", "update")
	return r
}

func (r Rights) grant(on target, verbs ...string) {
	r[on] = r[on].Union(sets.New(verbs...))
}

// AddSource adds what a source does to CRDs, and what it reads to find its revision.
func (r Rights) AddSource(src config.Source, reads []source.Read) {
	for _, read := range reads {
		r.grant(target{read.Resource, read.Namespace, read.Name}, read.Verbs...)
	}
	r.grant(target{GroupResource: discoveryv1.Resource("endpointslices")}, "list")
	r.grant(target{GroupResource: corev1.Resource("services")}, "get")
	// Their rules may name a version that a change removes.
	for _, resource := range crdspec.AdmissionResources {
		r.grant(target{GroupResource: resource}, "list")
	}
	if src.Observe {
		return
	}
	r.grant(crds, "create", "patch")
	// Even without migrate, a version that has no objects leaves storedVersions.
	r.grant(crdStatus, "patch")
	if src.Prune {
		r.grant(crds, "delete")
	}
}

// AddCRD adds what a source does to the objects of one of its CRDs.
func (r Rights) AddCRD(src config.Source, name string) error {
	objects := target{GroupResource: crdspec.GroupResource(name)}
	// The name comes from someone else's chart, and becomes a right.
	if !isCustom(objects.GroupResource) {
		return fmt.Errorf("the CRD %q does not name a custom resource, so no right is granted on it; leave it out with exclude", name)
	}
	r.grant(objects, "get", "list", "watch")
	if src.Migrate && !src.Observe {
		r.grant(objects, "patch")
	}
	return nil
}

func isCustom(resource schema.GroupResource) bool {
	builtIn := scheme.Scheme.IsGroupRegistered(resource.Group) || resource.Group == crds.Group || resource.Group == "apiregistration.k8s.io"
	return !builtIn && strings.Contains(resource.Group, ".") &&
		len(validation.IsDNS1123Subdomain(resource.Group)) == 0 && len(validation.IsDNS1035Label(resource.Resource)) == 0
}
