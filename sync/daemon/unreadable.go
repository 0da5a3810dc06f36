package daemon

import (
	"context"
	"fmt"
	"slices"

	"go.uber.org/zap"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/prose"
)

// warnOfUnreadable tells of the API groups whose objects admission may not list, before a change to one of their
// CRDs goes through unchecked. The chart grants only the groups that it has seen. A read that fails waits for the next round.
func (r *registration) warnOfUnreadable(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	d, groups := r.daemon, sets.New[string]()
	question := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: d.namespace}}
	rights, err := r.authorization.SelfSubjectRulesReviews().Create(ctx, question, metav1.CreateOptions{})
	if err != nil {
		return
	}
	cfg, _ := d.config.current()
	for _, crd := range d.crds.list() {
		if resource := crdspec.GroupResource(crd.Name); !cfg.Admission.Excludes(crd.Name) && !mayList(rights.Status.ResourceRules, resource) {
			groups.Insert(resource.Group)
		}
	}
	r.unreadable.Store(&groups)
	if d.term.Load() == nil {
		return
	}
	if news := groups.Difference(r.announced); news.Len() > 0 {
		d.Log.Warn("admission may not list the objects of some API groups", zap.Strings("groups", sets.List(news)))
		d.event(d.namespaceReference(), corev1.EventTypeWarning, "Unreadable", describeUnreadable(news))
	}
	r.announced = groups
}

// unreadableGroups is empty without a registration, and before its first round.
func (r *registration) unreadableGroups() sets.Set[string] {
	if r == nil {
		return nil
	}
	return ptr.Deref(r.unreadable.Load(), nil)
}

func mayList(rules []authorizationv1.ResourceRule, resource schema.GroupResource) bool {
	covers := func(names []string, name string) bool {
		return slices.Contains(names, name) || slices.Contains(names, "*")
	}
	return slices.ContainsFunc(rules, func(rule authorizationv1.ResourceRule) bool {
		return len(rule.ResourceNames) == 0 && covers(rule.Verbs, "list") && covers(rule.APIGroups, resource.Group) && covers(rule.Resources, resource.Resource)
	})
}

func describeUnreadable(groups sets.Set[string]) string {
	return fmt.Sprintf("crdsync may not list the objects of %s, so it cannot check a change to their CRDs. "+
		"Upgrade its chart, which then finds those groups, or add them to the chart's rbac.readOnlyGroups.", prose.List(sets.List(groups), 10))
}
