package merge

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhatManagedFieldsTell(t *testing.T) {
	for name, tc := range map[string]struct {
		fields             fieldsByManager
		installers         []string
		rewritten, webhook bool
	}{
		"crdsync is no installer": {fields: fieldsByManager{us: {"spec.group", "spec.versions"}}},
		"an installer goes by any name, and owns the group or the names": {
			fields:     fieldsByManager{us: {"spec.versions"}, "terraform": {"spec.group"}, "helmwave": {"spec.names.kind"}},
			installers: []string{"helmwave", "terraform"},
		},
		"a manager named helm that owns only a label is none": {fields: fieldsByManager{us: {"spec.versions"}, "helm": {"metadata.labels.a"}}},
		"an operator that sets a webhook is none": {
			fields: fieldsByManager{us: {"spec.versions"}, "operator": {"spec.conversion.webhook.conversionReviewVersions"}}, webhook: true,
		},
		"a strategy alone is no webhook": {fields: fieldsByManager{us: {"spec.versions", "spec.conversion.strategy"}}},
		"another manager replaced the versions": {
			fields: fieldsByManager{us: {"spec.group"}, "kubectl-edit": {"spec.versions"}}, installers: []string{"kubectl-edit"}, rewritten: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			crd := liveCRD(widget, tc.fields)
			if got := Installers(crd); !slices.Equal(got, tc.installers) {
				t.Errorf("got the installers %v, want %v", got, tc.installers)
			}
			if VersionsRewritten(crd) != tc.rewritten || HasWebhook(crd) != tc.webhook {
				t.Errorf("got rewritten %t and webhook %t, want %t and %t", VersionsRewritten(crd), HasWebhook(crd), tc.rewritten, tc.webhook)
			}
		})
	}
}

func TestLastWriter(t *testing.T) {
	wrote := func(manager, subresource string, second int64) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Manager: manager, Subresource: subresource, Time: &metav1.Time{Time: time.Unix(second, 0)}}
	}
	for name, tc := range map[string]struct {
		entries []metav1.ManagedFieldsEntry
		want    string
	}{
		"the latest write counts, in any order": {[]metav1.ManagedFieldsEntry{wrote("a", "", 1), wrote("b", "", 3), wrote("c", "", 2)}, "b"},
		"a write of the status does not":        {[]metav1.ManagedFieldsEntry{wrote("a", "", 1), wrote("kube-apiserver", "status", 2)}, "a"},
		"crdsync's own write does not":          {[]metav1.ManagedFieldsEntry{wrote(us, "", 1)}, ""},
	} {
		if got := LastWriter(&metav1.ObjectMeta{ManagedFields: tc.entries}); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
