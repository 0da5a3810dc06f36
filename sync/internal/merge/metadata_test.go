package merge

import (
	"slices"
	"testing"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/test/fixture"
)

func withAnnotation(key, value string) fixture.CRD {
	crd := widget
	if value != "" {
		crd.Annotations = map[string]string{key: value}
	}
	return crd
}

// In these cases helm is an installer, since it also owns the versions. An empty value stands for no annotation.
func TestAnnotations(t *testing.T) {
	const argoOptions = "argocd.argoproj.io/sync-options"
	for name, tc := range map[string]struct {
		key, rendered, live string
		owners              []string
		adopting            bool
		next, applied       string
	}{
		"a rendered value replaces another manager's":        {key: "note", rendered: "new", live: "old", owners: []string{"kubectl"}, next: "new", applied: "new"},
		"another manager's own annotation stays":             {key: "note", live: "old", owners: []string{"kubectl"}, next: "old"},
		"one that is no longer rendered goes":                {key: "note", live: "old", owners: []string{us}},
		"one that is no longer rendered stays if shared":     {key: "note", live: "old", owners: []string{us, "kubectl"}, next: "old"},
		"an installer's goes at adoption":                    {key: "note", live: "old", owners: []string{"helm"}, adopting: true},
		"an installer's stays at any other time":             {key: "note", live: "old", owners: []string{"helm"}, next: "old"},
		"one that an operator shares outlasts adoption":      {key: "note", live: "old", owners: []string{"helm", "operator"}, adopting: true, next: "old"},
		"Helm's release name outlasts adoption":              {key: marks.HelmReleaseName, live: "a", owners: []string{"helm"}, adopting: true, next: "a"},
		"a render does not replace Helm's release name":      {key: marks.HelmReleaseName, rendered: "b", live: "a", owners: []string{"helm"}, next: "a"},
		"a render replaces a release name that it set":       {key: marks.HelmReleaseName, rendered: "b", live: "a", owners: []string{us}, next: "b", applied: "b"},
		"a render cannot name another owner":                 {key: inventory.OwnerAnnotation, rendered: "other_source", next: owner.ID(), applied: owner.ID()},
		"a render cannot lift the delete guard":              {key: marks.AllowDelete, rendered: "true"},
		"a person's exception to the delete guard stays":     {key: marks.AllowDelete, live: "true", owners: []string{"helm"}, adopting: true, next: "true"},
		"a render cannot undo a person's opt-out of pruning": {key: marks.Prune, rendered: "enabled", live: "disabled", owners: []string{"kubectl"}, next: "disabled"},
		"crdsync never removes its own opt-out of pruning":   {key: marks.Prune, live: "disabled", owners: []string{us}, next: "disabled", applied: "disabled"},
		"Helm is told to keep the CRD":                       {key: "helm.sh/resource-policy", next: "keep", applied: "keep"},
		"Flux is told to keep the CRD":                       {key: "kustomize.toolkit.fluxcd.io/prune", next: "disabled", applied: "disabled"},
		"Argo CD is told to keep the CRD, beside its other options": {
			key: argoOptions, live: "Replace=true,Prune=true", owners: []string{"argocd"},
			next: "Replace=true,Prune=false,Delete=false", applied: "Replace=true,Prune=false,Delete=false",
		},
	} {
		t.Run(name, func(t *testing.T) {
			fields := fieldsByManager{"helm": {"spec.versions"}}
			for _, manager := range tc.owners {
				fields[manager] = append(fields[manager], "metadata.annotations."+tc.key)
			}
			w := newWrite(t, withAnnotation(tc.key, tc.rendered), liveCRD(withAnnotation(tc.key, tc.live), fields), tc.adopting)
			if next, sent := w.Next.Annotations[tc.key], applied(w).Annotations[tc.key]; next != tc.next || sent != tc.applied {
				t.Errorf("the CRD gets %q and crdsync applies %q, want %q and %q", next, sent, tc.next, tc.applied)
			}
		})
	}
}

func TestAWishToBeKeptDisablesPruning(t *testing.T) {
	kept := withAnnotation("helm.sh/resource-policy", "keep")
	for name, tc := range map[string]struct {
		rendered           fixture.CRD
		live               *crdspec.CRD
		adopting, disabled bool
	}{
		"the render asks for it":                      {rendered: kept, disabled: true},
		"the adopted CRD asks for it":                 {rendered: widget, live: liveCRD(kept, nil), adopting: true, disabled: true},
		"the adopted CRD does not":                    {rendered: widget, live: liveCRD(widget, nil), adopting: true},
		"crdsync's own marks for Helm are not a wish": {rendered: widget, live: installed(t, widget)},
	} {
		t.Run(name, func(t *testing.T) {
			if got := marks.PruneDisabled(applied(newWrite(t, tc.rendered, tc.live, tc.adopting)).Annotations); got != tc.disabled {
				t.Errorf("got %t, want %t", got, tc.disabled)
			}
		})
	}
}

func TestFingerprintShowsOnlyDrift(t *testing.T) {
	rendered := withAnnotation("note", "a")
	for name, tc := range map[string]struct {
		edit   func(live *crdspec.CRD)
		drifts bool
	}{
		"another manager adds a label": {func(live *crdspec.CRD) {
			live.Labels["team"] = "a"
			live.ManagedFields = append(live.ManagedFields, fieldsByManager{"kubectl": {"metadata.labels.team"}}.entries()...)
		}, false},
		"a label of crdsync's changes":       {func(live *crdspec.CRD) { live.Labels[inventory.SourceLabel] = "other" }, true},
		"an annotation of crdsync's changes": {func(live *crdspec.CRD) { live.Annotations["note"] = "b" }, true},
		"crdsync no longer owns one of them": {func(live *crdspec.CRD) {
			owned := slices.DeleteFunc(fieldsOf(live.ManagedFields)[us], func(path string) bool { return path == "metadata.annotations.note" })
			live.ManagedFields = fieldsByManager{us: owned}.entries()
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			live := installed(t, rendered)
			before := Fingerprint(live)
			tc.edit(live)
			if after := Fingerprint(live); (after != before) != tc.drifts {
				t.Errorf("it went from %s to %s, and drift should be %t", before, after, tc.drifts)
			}
		})
	}
}

func TestOnlyWeSet(t *testing.T) {
	const label, annotation = "metadata.labels.team", "metadata.annotations.team"
	for name, tc := range map[string]struct {
		fields fieldsByManager
		want   bool
	}{
		"crdsync alone set the label":      {fieldsByManager{us: {label}}, true},
		"crdsync alone set the annotation": {fieldsByManager{us: {annotation}}, true},
		"another manager set it too":       {fieldsByManager{us: {label}, "olm": {label}}, false},
		"crdsync never wrote the CRD":      {fieldsByManager{"olm": {label}}, false},
	} {
		if got := OnlyWeSet(liveCRD(widget, tc.fields), "team"); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
