package rbac

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crdsync/crdsync/config"
)

// none returns rights without those that every daemon has.
func none() *Rights {
	r := New("ops")
	clear(r.verbs)
	return r
}

func TestSettingsDecideTheVerbs(t *testing.T) {
	for name, c := range map[string]struct {
		src                   config.Source
		crds, status, objects string
	}{
		"a plain source only reads objects": {config.Source{}, "create get list patch watch", "patch", "get list watch"},
		"migrate writes objects":            {config.Source{Migrate: true}, "create get list patch watch", "patch", "get list patch watch"},
		"prune deletes CRDs":                {config.Source{Prune: true}, "create delete get list patch watch", "patch", "get list watch"},
		"observe writes nothing":            {config.Source{Observe: true, Migrate: true, Prune: true}, "get list watch", "", "get list watch"},
	} {
		t.Run(name, func(t *testing.T) {
			r := New("ops")
			r.AddSource(c.src, nil)
			if err := r.AddCRD(c.src, "widgets.example.com"); err != nil {
				t.Fatal(err)
			}
			var widgets target
			widgets.Group, widgets.Resource = "example.com", "widgets"
			for on, want := range map[target]string{crds: c.crds, crdStatus: c.status, widgets: c.objects} {
				if got := strings.Join(sets.List(r.verbs[on]), " "); got != want {
					t.Errorf("%s: want %q, got %q", on.Resource, want, got)
				}
			}
		})
	}
}

func TestOnlyACustomResourceBecomesARight(t *testing.T) {
	for crd, granted := range map[string]bool{
		"gateways.gateway.networking.k8s.io":      true,
		"volumesnapshots.snapshot.storage.k8s.io": true,
		"secrets":                    false,
		"secrets.":                   false,
		"deployments.apps":           false,
		"*.example.com":              false,
		"widgets.*.com":              false,
		"widgets/status.example.com": false,
		"clusterrolebindings.rbac.authorization.k8s.io":  false,
		"customresourcedefinitions.apiextensions.k8s.io": false,
		"apiservices.apiregistration.k8s.io":             false,
	} {
		r := none()
		if err := r.AddCRD(config.Source{Migrate: true}, crd); (err == nil) != granted || (len(r.verbs) > 0) != granted {
			t.Errorf("%s: want granted to be %t, got %v and the error %v", crd, granted, r, err)
		}
	}
}

func TestSharedRulesGrantNothingMore(t *testing.T) {
	r := none()
	for _, crd := range []string{"widgets.example.com", "gadgets.example.com", "widgets.example.org", "migrated.example.com"} {
		if err := r.AddCRD(config.Source{Migrate: strings.HasPrefix(crd, "migrated")}, crd); err != nil {
			t.Fatal(err)
		}
	}
	for resource, names := range map[string][]string{"secrets": {"b", "a"}, "configmaps": {"c"}, "events": {""}} {
		for _, name := range names {
			r.grant(target{corev1.Resource(resource), "shop", name}, "get")
		}
	}
	rule := func(group, resources, verbs string, names ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: strings.Fields(resources), Verbs: strings.Fields(verbs), ResourceNames: names}
	}
	want := map[string][]rbacv1.PolicyRule{
		"": {
			rule("example.com", "gadgets widgets", "get list watch"), rule("example.com", "migrated", "get list patch watch"),
			rule("example.org", "widgets", "get list watch"),
		},
		"shop": {rule("", "configmaps", "get", "c"), rule("", "events", "get"), rule("", "secrets", "get", "a", "b")},
	}
	if diff := cmp.Diff(want, r.rules()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
