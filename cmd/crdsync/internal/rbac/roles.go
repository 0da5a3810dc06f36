package rbac

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

// Manifest returns a ClusterRole, a Role for each namespace that needs one, and
// their bindings to a ServiceAccount, all under one name.
func (r Rights) Manifest(name string, account types.NamespacedName) ([]byte, error) {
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
func (r Rights) rules() map[string][]rbacv1.PolicyRule {
	targets := slices.SortedFunc(maps.Keys(r), func(a, b target) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.name, b.name))
	})
	byNamespace := map[string][]rbacv1.PolicyRule{}
	for _, on := range targets {
		rules, verbs := byNamespace[on.namespace], sets.List(r[on])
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
