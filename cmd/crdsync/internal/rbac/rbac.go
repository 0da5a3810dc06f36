// Package rbac works out the least rights that a config needs, and writes them as roles.
package rbac

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/kube"
	"github.com/crdsync/crdsync/source"
)

// Rights are the verbs that crdsync needs on each thing.
type Rights struct {
	// namespace is the inventory's.
	namespace string
	verbs     map[target]sets.Set[string]
	// These are the API groups of the sources' CRDs, and of all the cluster's.
	sourceGroups, clusterGroups sets.Set[string]
}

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
func New(namespace string) *Rights {
	r := &Rights{namespace: namespace, verbs: map[target]sets.Set[string]{}, sourceGroups: sets.New[string](), clusterGroups: sets.New[string]()}
	r.grant(crds, "get", "list", "watch")
	r.grant(target{corev1.Resource("configmaps"), namespace, ""}, "get", "list", "create", "update")
	r.grant(target{corev1.Resource("events"), namespace, ""}, "create")
	// RBAC cannot narrow create to a name.
	r.grant(target{coordinationv1.Resource("leases"), namespace, ""}, "create")
	r.grant(target{coordinationv1.Resource("leases"), namespace, kube.LeaseName}, "get", "update")
	return r
}

func (r *Rights) grant(on target, verbs ...string) {
	r.verbs[on] = r.verbs[on].Union(sets.New(verbs...))
}

// AddSource adds what a source does to CRDs, and what it reads to find its revision.
func (r *Rights) AddSource(src config.Source, reads []source.Read) {
	for _, read := range reads {
		r.grant(target{read.Resource, read.Namespace, read.Name}, read.Verbs...)
	}
	r.addChecks()
	if src.Holds() {
		r.grant(target{corev1.Resource("configmaps"), r.namespace, kube.HoldsName}, "watch", "patch")
	}
	if src.Observe {
		return
	}
	r.grant(crds, "create", "patch")
	// Even without migrate, a version that has no objects leaves storedVersions.
	r.grant(crdStatus, "patch")
	if src.BacksUp() {
		r.grant(target{corev1.Resource("secrets"), r.namespace, ""}, "create", "delete")
	}
	if src.Prune {
		r.grant(crds, "delete")
	}
}

// addChecks adds what the checks read besides the objects.
func (r *Rights) addChecks() {
	r.grant(target{GroupResource: discoveryv1.Resource("endpointslices")}, "list")
	r.grant(target{GroupResource: corev1.Resource("services")}, "get")
	// Their rules may name a version that a change removes.
	for _, resource := range crdspec.AdmissionResources {
		r.grant(target{GroupResource: resource}, "list")
	}
}

// AddCertificate adds what it takes to keep admission's certificate in a Secret, and in a ValidatingWebhookConfiguration.
func (r *Rights) AddCertificate(secret types.NamespacedName, configuration string) {
	r.grant(target{corev1.Resource("secrets"), secret.Namespace, secret.Name}, "get", "update")
	r.grant(target{admissionv1.Resource("validatingwebhookconfigurations"), "", configuration}, "get", "list", "watch", "patch")
}

// AddCRD adds what a source does to the objects of one of its CRDs.
func (r *Rights) AddCRD(src config.Source, name string) error {
	objects := target{GroupResource: crdspec.GroupResource(name)}
	// The name comes from someone else's chart, and becomes a right.
	if !isCustom(objects.GroupResource) {
		return fmt.Errorf("the CRD %q does not name a custom resource, so no right is granted on it; leave it out with exclude", name)
	}
	r.grant(objects, "get", "list", "watch")
	r.sourceGroups.Insert(objects.Group)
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

// KeepReads takes away all that neither plan nor audit needs.
func (r *Rights) KeepReads() {
	for on, verbs := range r.verbs {
		if r.verbs[on] = verbs.Intersection(sets.New("get", "list")); r.verbs[on].Len() == 0 || on.GroupResource == coordinationv1.Resource("leases") {
			delete(r.verbs, on)
		}
	}
}

// Manifest returns a ClusterRole, a Role for each namespace that needs one, and
// their bindings to a ServiceAccount, all under one name.
func (r *Rights) Manifest(name string, account types.NamespacedName) ([]byte, error) {
	var manifest bytes.Buffer
	byNamespace := r.rules()
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		kind := "Role"
		if namespace == "" {
			kind = "ClusterRole"
		}
		// A ClusterRole and its binding have the same fields as a Role and its.
		meta := metav1.ObjectMeta{Name: name, Namespace: namespace}
		role := rbacv1.Role{TypeMeta: typeOf(kind), ObjectMeta: meta, Rules: byNamespace[namespace]}
		binding := rbacv1.RoleBinding{
			TypeMeta: typeOf(kind + "Binding"), ObjectMeta: meta,
			RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}},
		}
		for _, object := range []any{role, binding} {
			data, err := yaml.Marshal(object)
			if err != nil {
				return nil, fmt.Errorf("printing the %s: %w", kind, err)
			}
			fmt.Fprintf(&manifest, "---\n%s", data)
		}
	}
	return manifest.Bytes(), nil
}

func typeOf(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
}

// rules returns the rules of each namespace, and under "" those of the cluster.
// Targets share a rule only where that grants nothing more.
func (r *Rights) rules() map[string][]rbacv1.PolicyRule {
	targets := slices.SortedFunc(maps.Keys(r.verbs), func(a, b target) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.name, b.name))
	})
	byNamespace := map[string][]rbacv1.PolicyRule{}
	for _, on := range targets {
		rules, verbs := byNamespace[on.namespace], sets.List(r.verbs[on])
		at := slices.IndexFunc(rules, func(rule rbacv1.PolicyRule) bool {
			alike := rule.APIGroups[0] == on.Group && slices.Equal(rule.Verbs, verbs) && (rule.ResourceNames == nil) == (on.name == "")
			return alike && (on.name == "" || rule.Resources[0] == on.Resource)
		})
		if at < 0 {
			at, rules = len(rules), append(rules, rbacv1.PolicyRule{APIGroups: []string{on.Group}, Verbs: verbs})
		}
		if rule := &rules[at]; on.name == "" {
			rule.Resources = append(rule.Resources, on.Resource)
		} else {
			rule.Resources, rule.ResourceNames = []string{on.Resource}, append(rule.ResourceNames, on.name)
		}
		byNamespace[on.namespace] = rules
	}
	return byNamespace
}
