package merge

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/test/fixture"
)

func TestAWriteIsNeededOnlyForADifference(t *testing.T) {
	rendered := widget
	rendered.Labels, rendered.Annotations = map[string]string{"team": "a"}, map[string]string{"note": "a"}
	for name, tc := range map[string]struct {
		edit                func(live *crdspec.CRD)
		needed, specChanges bool
	}{
		"the CRD is as crdsync left it":       {func(*crdspec.CRD) {}, false, false},
		"someone added a label":               {func(live *crdspec.CRD) { live.Labels["other"] = "x" }, false, false},
		"the status changed":                  {func(live *crdspec.CRD) { live.Status.StoredVersions = []string{"v0", "v1"} }, false, false},
		"a rendered label has another value":  {func(live *crdspec.CRD) { live.Labels["team"] = "b" }, true, false},
		"a rendered annotation was removed":   {func(live *crdspec.CRD) { delete(live.Annotations, "note") }, true, false},
		"the values match, but are not owned": {func(live *crdspec.CRD) { live.ManagedFields = nil }, true, false},
		"the schema has another field":        {func(live *crdspec.CRD) { live.Spec = decoded(widget.WithFields("colour")).Spec }, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			live := installed(t, rendered)
			tc.edit(live)
			before := live.DeepCopy()
			if w := newWrite(t, rendered, live, false); w.Needed() != tc.needed || w.SpecChanges != tc.specChanges {
				t.Errorf("got needed %t and spec changes %t, want %t and %t", w.Needed(), w.SpecChanges, tc.needed, tc.specChanges)
			}
			if diff := cmp.Diff(before, live); diff != "" {
				t.Errorf("the merge changed the live CRD:\n%s", diff)
			}
		})
	}
}

func TestAnApplyIsBoundToTheCRDThatWasRead(t *testing.T) {
	for name, tc := range map[string]struct {
		live            *crdspec.CRD
		uid             types.UID
		resourceVersion string
	}{
		"an update names the UID and the given resourceVersion": {installed(t, widget), "the-uid", "43"},
		"a create names a resourceVersion that no CRD has":      {nil, "", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			rendered := widget.WithFields("colour")
			w := newWrite(t, rendered, tc.live, false)
			sent := must(crdspec.Decode(must(w.ApplyBody("43"))))
			if !w.Needed() || sent.UID != tc.uid || sent.ResourceVersion != tc.resourceVersion {
				t.Errorf("got needed %t, UID %q and resourceVersion %q", w.Needed(), sent.UID, sent.ResourceVersion)
			}
			if !crdspec.SameSpec(sent, decoded(rendered)) || !owner.Owns(sent) {
				t.Errorf("the apply lacks the rendered spec or the source's marks: %v", sent)
			}
		})
	}
}

// An apply removes only the fields that its manager alone owns.
func TestTakeover(t *testing.T) {
	const shortNames = "spec.names.shortNames"
	named, converted, labelled := widget, widget, widget
	named.ShortNames = []string{"wd"}
	converted.Conversion = atURL("https://chart", nil)
	labelled.Labels = map[string]string{"chart": "widgets", "app.kubernetes.io/managed-by": "Helm"}
	for name, tc := range map[string]struct {
		rendered, live fixture.CRD
		fields, want   fieldsByManager
		adopting       bool
	}{
		"a short name that only crdsync owns goes with the apply": {
			rendered: widget, live: named, fields: fieldsByManager{us: {"spec.group", shortNames}},
		},
		"another manager's short name stays theirs while it is rendered": {
			rendered: named, live: named, fields: fieldsByManager{us: {"spec.group"}, "kubectl": {shortNames}},
		},
		"another manager's short name is taken, and its other fields are left": {
			rendered: widget, live: named, fields: fieldsByManager{us: {"spec.group"}, "kubectl": {shortNames, "metadata.labels.team"}},
			want: fieldsByManager{us: {"spec.group", shortNames}, "kubectl": {"metadata.labels.team"}},
		},
		"a shared short name is taken, and the emptied entry goes": {
			rendered: widget, live: named, fields: fieldsByManager{us: {"spec.group", shortNames}, "kubectl": {shortNames}},
			want: fieldsByManager{us: {"spec.group", shortNames}},
		},
		"a short name that nobody owns is taken": {
			rendered: widget, live: named, want: fieldsByManager{us: {"spec.group", shortNames}},
		},
		"an adopted CRD's installer keeps only the label that it tracks the CRD by": {
			rendered: widget, live: labelled, adopting: true,
			fields: fieldsByManager{
				"helmwave": {"spec.versions", "metadata.labels", "metadata.labels.chart", "metadata.labels.app.kubernetes.io/managed-by"},
				"operator": {"metadata.annotations.seen"},
			},
			want: fieldsByManager{
				us:         {"metadata.labels.chart", "spec.group"},
				"helmwave": {"metadata.labels.app.kubernetes.io/managed-by"},
				"operator": {"metadata.annotations.seen"},
			},
		},
		"an installer keeps its fields unless the CRD is being adopted": {
			rendered: widget, live: labelled, fields: fieldsByManager{"helmwave": {"spec.versions", "metadata.labels.chart"}},
		},
		"nobody is left owning the empty shell of a webhook that goes": {
			rendered: widget, live: converted,
			fields: fieldsByManager{"helm": {"spec.versions", "spec.conversion.webhook", "spec.conversion.webhook.clientConfig", "spec.conversion.webhook.clientConfig.url"}},
			want: fieldsByManager{
				us:     {"spec.conversion.webhook.clientConfig.url", "spec.conversion.webhook.conversionReviewVersions", "spec.group"},
				"helm": {"spec.versions"},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWrite(t, tc.rendered, liveCRD(tc.live, tc.fields), tc.adopting)
			if diff := cmp.Diff(tc.want, fieldsOf(w.Takeover)); diff != "" {
				t.Errorf("managedFields (-want +got):\n%s", diff)
			}
		})
	}
}

func TestADryRunLeadsToTheNextCRD(t *testing.T) {
	named := widget
	named.ShortNames = []string{"wd"}

	t.Run("without a takeover it is the apply", func(t *testing.T) {
		w := newWrite(t, named, installed(t, widget), false)
		patchType, body, err := w.DryRunBody()
		if err != nil || patchType != types.ApplyPatchType || string(body) != string(must(w.ApplyBody("42"))) {
			t.Errorf("got %s %s, %v", patchType, body, err)
		}
	})
	t.Run("before a takeover it replaces the spec, since an apply would keep the short name", func(t *testing.T) {
		w := newWrite(t, widget, liveCRD(named, fieldsByManager{"helm": {"spec.group", "spec.names.shortNames"}}), true)
		patchType, body, err := w.DryRunBody()
		var operations []struct {
			Path  string
			Value json.RawMessage
		}
		if err != nil || patchType != types.JSONPatchType || json.Unmarshal(body, &operations) != nil {
			t.Fatalf("got %s %s, %v", patchType, body, err)
		}
		got := map[string]string{}
		for _, operation := range operations {
			got[operation.Path] = string(operation.Value)
		}
		want := map[string]string{
			"/metadata/resourceVersion": `"42"`,
			"/metadata/labels":          string(must(json.Marshal(applied(w).Labels))),
			"/metadata/annotations":     string(must(json.Marshal(applied(w).Annotations))),
			"/spec":                     string(must(json.Marshal(decoded(widget).Spec))),
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("the patch (-want +got):\n%s", diff)
		}
	})
}

func TestManagedFieldsThatDoNotParseStopTheWrite(t *testing.T) {
	live := installed(t, widget)
	live.ManagedFields = append(live.ManagedFields, metav1.ManagedFieldsEntry{Manager: "broken", FieldsV1: metav1.NewFieldsV1(`{"f:spec":`)})
	if _, err := New(decoded(widget), live, Writer{Owner: owner}); err == nil || !strings.Contains(err.Error(), `"broken"`) {
		t.Errorf("want an error that names the manager, got %v", err)
	}
}
