// Package merge works out what to write so that a live CRD becomes the rendered
// one, while what belongs to others stays. It makes no request.
package merge

import (
	"encoding/json"
	"maps"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/inventory"
)

// An apply with a resourceVersion creates a missing object, and conflicts with an object
// that has another resourceVersion. No CRD ever has this one, so such an apply can only create.
const absentResourceVersion = "1"

// Write is the change from a live CRD to a rendered one.
type Write struct {
	// Live is nil if the CRD is new.
	Live *crdspec.CRD
	// Next is the CRD as the cluster will hold it.
	Next *crdspec.CRD
	// SpecChanges is false if at most labels and annotations change.
	SpecChanges bool
	// Takeover, if set, has to replace the CRD's managedFields first. An apply
	// removes only what its manager alone owns.
	Takeover []metav1.ManagedFieldsEntry

	metadata   appliedMetadata
	conversion map[string]any
	// misowned is true if crdsync does not yet own every label and annotation that it applies
	// or, beside a CoWriter, if it owns anything but its own marks.
	misowned bool
}

// Writer is the source that writes a CRD.
type Writer struct {
	Owner inventory.Owner
	// Adopting says that no crdsync source has managed the CRD so far.
	Adopting bool
	// CoWriter is set if a held release writes the CRD too. Disclaim then has to follow the apply.
	CoWriter *inventory.CoWriter
}

// New merges a decoded, rendered CRD with the live one.
func New(rendered, live *crdspec.CRD, writer Writer) (*Write, error) {
	// An installer that goes on writing keeps what it has.
	adopting := writer.Adopting && writer.CoWriter == nil
	base := live
	if live == nil {
		base = &crdspec.CRD{}
	}
	managers, err := readManagers(base.ManagedFields)
	if err != nil {
		return nil, err
	}
	next := &crdspec.CRD{ObjectMeta: *base.ObjectMeta.DeepCopy(), Spec: rendered.Spec, Status: base.Status}
	next.Name = rendered.Name
	w := &Write{Live: live, Next: next}
	if next.Spec.Conversion, w.conversion, err = mergeConversion(rendered, base, managers); err != nil {
		return nil, err
	}
	w.metadata = metadataToApply(rendered, base, managers, writer)
	if writer.CoWriter != nil && crdspec.HasWebhook(next) {
		w.metadata.annotations[marks.Conversion] = string(apiextensionsv1.WebhookConverter)
	}
	dropped := w.metadata.applyTo(next, managers, adopting)
	w.SpecChanges = live == nil || !crdspec.SameSpec(live, next)
	if live == nil {
		return w, nil
	}
	if owned := w.metadata.paths(); writer.CoWriter != nil {
		w.misowned = !managers.ours.Equals(ownMarks(owned))
	} else {
		w.misowned = !owned.Difference(managers.ours).Empty()
	}
	w.Takeover, err = managers.takeOver(removedSpecFields(live, next).Union(dropped), adopting)
	return w, err
}

// Needed reports whether there is anything to write.
func (w *Write) Needed() bool {
	return w.SpecChanges || w.misowned ||
		!maps.Equal(w.Live.Labels, w.Next.Labels) || !maps.Equal(w.Live.Annotations, w.Next.Annotations)
}

// ApplyBody returns the server-side apply, bound to the live CRD's UID and to a
// resourceVersion.
func (w *Write) ApplyBody(resourceVersion string) ([]byte, error) {
	type spec struct {
		apiextensionsv1.CustomResourceDefinitionSpec
		Conversion map[string]any `json:"conversion,omitempty"`
	}
	type metadata struct {
		Name            string            `json:"name"`
		UID             types.UID         `json:"uid,omitempty"`
		ResourceVersion string            `json:"resourceVersion"`
		Labels          map[string]string `json:"labels"`
		Annotations     map[string]string `json:"annotations"`
	}
	if w.Live == nil {
		resourceVersion = absentResourceVersion
	}
	return json.Marshal(struct {
		metav1.TypeMeta
		Metadata metadata `json:"metadata"`
		Spec     spec     `json:"spec"`
	}{
		TypeMeta: metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		Metadata: metadata{w.Next.Name, w.Next.UID, resourceVersion, w.metadata.labels, w.metadata.annotations},
		Spec:     spec{w.Next.Spec, w.conversion},
	})
}

// DryRunBody returns a single patch that leads to Next. That is the apply
// itself, unless the apply depends on a takeover that has not happened yet.
func (w *Write) DryRunBody() (types.PatchType, []byte, error) {
	if w.Takeover == nil {
		body, err := w.ApplyBody(w.Next.ResourceVersion)
		return types.ApplyPatchType, body, err
	}
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	body, err := json.Marshal([]operation{
		{"replace", "/metadata/resourceVersion", w.Next.ResourceVersion},
		{"add", "/metadata/labels", w.Next.Labels},
		{"add", "/metadata/annotations", w.Next.Annotations},
		{"replace", "/spec", w.Next.Spec},
	})
	return types.JSONPatchType, body, err
}

// removedSpecFields returns the fields of the live spec that the next one lacks.
func removedSpecFields(live, next *crdspec.CRD) *fieldpath.Set {
	// The list of versions is one atomic field, which every apply replaces whole.
	was, is := live.Spec, next.Spec
	was.Versions, is.Versions = nil, nil
	before, after := flatten(&was), flatten(&is)
	removed := fieldpath.NewSet()
	for path := range before {
		if _, stays := after[path]; !stays {
			removed.Insert(parsePath("spec." + path))
		}
	}
	return removed
}

// flatFields are the values in an API struct, by paths like webhook.clientConfig.url.
// They are the units that field managers own.
type flatFields map[string]any

// flatten takes a struct of strings, numbers and lists of them, which always converts.
func flatten[T apiextensionsv1.CustomResourceConversion | apiextensionsv1.CustomResourceDefinitionSpec](value *T) flatFields {
	flat := flatFields{}
	if value != nil {
		nested, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(value)
		flat.add("", nested)
	}
	return flat
}

func (l flatFields) add(parent string, nested map[string]any) {
	for key, value := range nested {
		if child, ok := value.(map[string]any); ok {
			l.add(crdspec.FieldPath(parent, key), child)
		} else if value != nil {
			l[crdspec.FieldPath(parent, key)] = value
		}
	}
}

func (l flatFields) nest() map[string]any {
	nested := map[string]any{}
	for path, value := range l {
		_ = unstructured.SetNestedField(nested, value, strings.Split(path, ".")...) // No path of a struct leads through another's value.
	}
	return nested
}

func parsePath(path string) fieldpath.Path {
	var parsed fieldpath.Path
	for name := range strings.SplitSeq(path, ".") {
		parsed = append(parsed, fieldpath.FieldNameElement(name))
	}
	return parsed
}
