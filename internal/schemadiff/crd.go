package schemadiff

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
)

// CRDs compares two defaulted revisions of a CRD. Either may be nil.
func CRDs(before, after *crdspec.CRD) []Change {
	switch {
	case before == nil:
		return []Change{{CRD: after.Name, Type: CRDAdded}}
	case after == nil:
		return []Change{{CRD: before.Name, Type: CRDRemoved, Breaking: true}}
	}
	changes := slices.Concat(wholeCRD(before, after), versions(before, after), storage(before, after))
	for i := range changes {
		changes[i].CRD = after.Name
	}
	return changes
}

func wholeCRD(before, after *crdspec.CRD) []Change {
	var changes []Change
	if before.Spec.Scope != after.Spec.Scope {
		changes = append(changes, Change{Type: ScopeChanged, Breaking: true, Detail: fromTo(before.Spec.Scope, after.Spec.Scope)})
	}
	if was, is := before.Spec.Names, after.Spec.Names; !equality.Semantic.DeepEqual(was, is) {
		breaking := was.Kind != is.Kind || was.ListKind != is.ListKind
		changes = append(changes, Change{Type: NamesChanged, Breaking: breaking})
	}
	if was, is := crdspec.HasWebhook(before), crdspec.HasWebhook(after); was != is {
		changes = append(changes, Change{
			Type:     ConversionChanged,
			Breaking: len(before.Spec.Versions) > 1,
			Detail:   fromTo(before.Spec.Conversion.Strategy, after.Spec.Conversion.Strategy),
		})
	}
	return changes
}

func versions(before, after *crdspec.CRD) []Change {
	var changes []Change
	for _, was := range before.Spec.Versions {
		is := crdspec.Version(after, was.Name)
		if is == nil {
			changes = append(changes, Change{Version: was.Name, Type: VersionRemoved, Breaking: true})
			continue
		}
		switch {
		case was.Served && !is.Served:
			changes = append(changes, Change{Version: was.Name, Type: VersionUnserved, Breaking: true})
		case !was.Served && is.Served:
			changes = append(changes, Change{Version: was.Name, Type: VersionServed})
		}
		changes = append(changes, Endpoints(&was, is)...)
		changes = append(changes, Versions(before, was.Name, after, was.Name)...)
	}
	for _, is := range after.Spec.Versions {
		if crdspec.Version(before, is.Name) == nil {
			changes = append(changes, Change{Version: is.Name, Type: VersionAdded})
		}
	}
	return changes
}

// Endpoints compares what two versions offer their clients beside the schema:
// subresources and selectable fields.
func Endpoints(before, after *apiextensionsv1.CustomResourceDefinitionVersion) []Change {
	var none apiextensionsv1.CustomResourceSubresources
	was, is := ptr.Deref(before.Subresources, none), ptr.Deref(after.Subresources, none)
	var changes []Change
	// Either way, clients have to write the status through another endpoint.
	if (was.Status == nil) != (is.Status == nil) {
		changes = append(changes, Change{Version: after.Name, Type: SubresourceChanged, Breaking: true, Detail: "status"})
	}
	if !equality.Semantic.DeepEqual(was.Scale, is.Scale) {
		changes = append(changes, Change{Version: after.Name, Type: SubresourceChanged, Breaking: was.Scale != nil, Detail: "scale"})
	}
	for _, field := range before.SelectableFields {
		if !slices.Contains(after.SelectableFields, field) {
			changes = append(changes, Change{Version: after.Name, Path: strings.TrimPrefix(field.JSONPath, "."), Type: SelectableFieldRemoved, Breaking: true})
		}
	}
	return changes
}

// storage compares the old storage version with the new one, since every write
// is pruned by the latter. A webhook may map the fields in any way, so with one
// there is nothing to compare.
func storage(before, after *crdspec.CRD) []Change {
	was, is := crdspec.Storage(before), crdspec.Storage(after)
	if was == is {
		return nil
	}
	changes := []Change{{Version: is, Type: StorageChanged, Detail: fromTo(was, is)}}
	if crdspec.HasWebhook(after) {
		return changes
	}
	for _, change := range Versions(before, was, after, is) {
		if change.Breaking {
			change.Detail = strings.TrimSuffix(fmt.Sprintf("for objects stored as %s: %s", was, change.Detail), ": ")
			changes = append(changes, change)
		}
	}
	return changes
}

// Versions compares the schema of one version before with that of one after.
func Versions(before *crdspec.CRD, from string, after *crdspec.CRD, to string) []Change {
	w := walker{version: to}
	if before.Spec.PreserveUnknownFields && !after.Spec.PreserveUnknownFields {
		w.add("", UnknownFieldsPruned, true, "spec.preserveUnknownFields is switched off")
	}
	w.compare("", crdspec.Schema(before, from), crdspec.Schema(after, to))
	return w.changes
}

func fromTo[T any](before, after T) string {
	return fmt.Sprintf("%v to %v", before, after)
}

func orNone(text string) string {
	return cmp.Or(text, "none")
}

// A default or an anyOf can be pages long.
const longestValue = 200

func asJSON(value any) string {
	data, _ := json.Marshal(value) // It is a part of a CRD that was decoded from JSON.
	switch {
	case string(data) == "null":
		return orNone("")
	case len(data) > longestValue:
		return strings.ToValidUTF8(string(data[:longestValue]), "") + "…"
	}
	return string(data)
}
