package referrers

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/sync/internal/cluster"
)

type admissionRules struct {
	all       []ruleSet
	unchecked []string
}

// ruleSet is one set of rules of an admission webhook, policy or binding.
type ruleSet struct {
	name string
	// claims are those of the neighbours that deploy the rules.
	claims []marks.Claim
	rules  []admissionv1.NamedRuleWithOperations
	// exact is true if a request through another version does not count.
	exact  bool
	params *admissionv1.ParamKind
}

// admissionObject has the fields that the kinds of admissionregistration.k8s.io match requests by.
type admissionObject struct {
	Webhooks []struct {
		Name        string                                `json:"name"`
		Rules       []admissionv1.NamedRuleWithOperations `json:"rules"`
		MatchPolicy admissionv1.MatchPolicyType           `json:"matchPolicy"`
	} `json:"webhooks"`
	Spec struct {
		MatchConstraints *admissionv1.MatchResources `json:"matchConstraints"`
		MatchResources   *admissionv1.MatchResources `json:"matchResources"`
		ParamKind        *admissionv1.ParamKind      `json:"paramKind"`
	} `json:"spec"`
}

// Admitters returns the admission webhooks and policies that would stop applying, because they name only a version that next does not serve.
// It leaves out those that one of the deployers is about to replace.
func (x *Index) Admitters(ctx context.Context, live, next *crdspec.CRD, version string, deployers []marks.Claim) Found {
	read := x.admissionRules.get(ctx, x.readAdmissionRules)
	found := Found{Unchecked: read.unchecked}
	for _, a := range read.all {
		isReplaced := slices.ContainsFunc(a.claims, func(claim marks.Claim) bool { return slices.Contains(deployers, claim) })
		if a.dependsOn(live, next, version) && !isReplaced && !slices.Contains(found.Names, a.name) {
			found.add(a.name)
		}
	}
	return found
}

func (a ruleSet) dependsOn(live, next *crdspec.CRD, version string) bool {
	if a.params != nil && a.params.APIVersion == next.Spec.Group+"/"+version && a.params.Kind == next.Spec.Names.Kind && crdspec.Serves(live, version) {
		return true
	}
	return a.names(live, version) && a.appliesTo(live) && !a.appliesTo(next)
}

func (a ruleSet) names(crd *crdspec.CRD, version string) bool {
	return slices.ContainsFunc(a.rules, func(rule admissionv1.NamedRuleWithOperations) bool {
		return covers(rule.APIGroups, crd.Spec.Group) && slices.Contains(rule.APIVersions, version) && covers(rule.Resources, crd.Spec.Names.Plural)
	})
}

func (a ruleSet) appliesTo(crd *crdspec.CRD) bool {
	// The server converts a request to any version that the CRD has, served or not.
	return a.names(crd, "*") || slices.ContainsFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return (v.Served || !a.exact) && a.names(crd, v.Name)
	})
}

func covers(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		pattern, _, _ = strings.Cut(pattern, "/")
		return pattern == "*" || pattern == name
	})
}

func (x *Index) readAdmissionRules(ctx context.Context) *admissionRules {
	read := &admissionRules{}
	versions := x.versions(ctx)
	if versions == nil {
		return &admissionRules{unchecked: []string{"admission webhooks and policies"}}
	}
	for _, resource := range crdspec.AdmissionResources {
		if versions[resource] == "" {
			continue
		}
		add := func(object *unstructured.Unstructured) error {
			return read.add(resource.Resource+"/"+object.GetName(), object)
		}
		if x.client.EachObject(ctx, cluster.Listing{Resource: resource.WithVersion(versions[resource])}, add) != nil {
			read.unchecked = append(read.unchecked, resource.Resource)
		}
	}
	return read
}

func (read *admissionRules) add(name string, object *unstructured.Unstructured) error {
	var decoded admissionObject
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &decoded); err != nil {
		return err
	}
	claims := marks.Claims(object)
	for _, webhook := range decoded.Webhooks {
		read.all = append(read.all, ruleSet{name: name, claims: claims, rules: webhook.Rules, exact: webhook.MatchPolicy == admissionv1.Exact})
	}
	for _, match := range []*admissionv1.MatchResources{decoded.Spec.MatchConstraints, decoded.Spec.MatchResources} {
		if match != nil {
			exact := ptr.Deref(match.MatchPolicy, admissionv1.Equivalent) == admissionv1.Exact
			read.all = append(read.all,
				ruleSet{name: name, claims: claims, rules: match.ResourceRules, exact: exact, params: decoded.Spec.ParamKind},
				ruleSet{name: name, claims: claims, rules: match.ExcludeResourceRules, exact: exact})
		}
	}
	return nil
}
