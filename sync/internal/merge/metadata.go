package merge

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/inventory"
)

const (
	labels      = "labels"
	annotations = "annotations"
)

// appliedMetadata are the labels and annotations that crdsync applies.
type appliedMetadata struct {
	labels, annotations map[string]string
}

func metadataToApply(rendered, live *crdspec.CRD, managers *managers, writer Writer) appliedMetadata {
	fromRender := func(kind string, wanted, present map[string]string) map[string]string {
		applied := map[string]string{}
		for key, value := range wanted {
			_, isPresent := present[key]
			// A render does not replace a key by which Helm, Flux or Argo CD tracks the live CRD.
			if theirs := isPresent && marks.IsOwnership(key) && !managers.onlyWeOwn(metadataPath(kind, key)); !theirs || writer.CoWriter != nil {
				applied[key] = value
			}
		}
		return applied
	}
	m := appliedMetadata{
		labels:      fromRender(labels, rendered.Labels, live.Labels),
		annotations: fromRender(annotations, rendered.Annotations, live.Annotations),
	}
	// A source must not be able to lift a guard.
	delete(m.annotations, marks.AllowDelete)
	delete(m.annotations, marks.AllowChange)

	m.labels[inventory.SourceLabel] = writer.Owner.Source
	m.annotations[inventory.OwnerAnnotation] = writer.Owner.ID()
	if writer.CoWriter != nil {
		m.besideRelease(live, *writer.CoWriter)
	} else {
		maps.Copy(m.annotations, marks.KeepFromNeighbours(live.Annotations, rendered.Annotations))
	}

	// A render cannot undo an opt-out of pruning, and crdsync never removes the one that it set.
	if marks.PruneDisabled(live.Annotations) && !marks.PruneDisabled(m.annotations) {
		delete(m.annotations, marks.Prune)
	}
	if managers.ours.Has(metadataPath(annotations, marks.Prune)) && marks.PruneDisabled(live.Annotations) ||
		marks.AsksToBeKept(rendered) || writer.Adopting && marks.AsksToBeKept(live) {
		m.annotations[marks.Prune] = marks.Disabled
	}
	return m
}

// applyTo changes the labels and annotations of next as the apply will, and
// returns the paths of those that it removes.
func (m appliedMetadata) applyTo(next *crdspec.CRD, managers *managers, adopting bool) *fieldpath.Set {
	dropped := fieldpath.NewSet()
	merge := func(kind string, live, applied map[string]string) map[string]string {
		merged := maps.Clone(applied)
		for key, value := range live {
			if _, replaced := applied[key]; replaced {
				continue
			}
			path := metadataPath(kind, key)
			if managers.onlyWeOwn(path) || adopting && managers.installerOwns(path) && !managers.operatorOwns(path) && !survivesAdoption(key) {
				dropped.Insert(path)
			} else {
				merged[key] = value
			}
		}
		return merged
	}
	next.Labels = merge(labels, next.Labels, m.labels)
	next.Annotations = merge(annotations, next.Annotations, m.annotations)
	return dropped
}

// paths returns those of the applied keys.
func (m appliedMetadata) paths() *fieldpath.Set {
	paths := fieldpath.NewSet()
	for kind, applied := range map[string]map[string]string{labels: m.labels, annotations: m.annotations} {
		for key := range applied {
			paths.Insert(metadataPath(kind, key))
		}
	}
	return paths
}

func survivesAdoption(key string) bool {
	return marks.IsOwnership(key) || key == marks.Prune || key == marks.AllowDelete || key == marks.AllowChange
}

// OnlyWeSet reports whether a label or annotation of a CRD is crdsync's alone.
func OnlyWeSet(crd metav1.Object, key string) bool {
	if !slices.ContainsFunc(crd.GetManagedFields(), isOurs) {
		return false
	}
	m, err := readManagers(crd.GetManagedFields())
	return err == nil && (m.onlyWeOwn(metadataPath(labels, key)) || m.onlyWeOwn(metadataPath(annotations, key)))
}

// Fingerprint digests the labels and annotations that crdsync owns on a CRD.
// Whoever changes or removes one takes it out of that set, so the digest changes
// with drift. It does not change when others add their own. Beside a CoWriter,
// it also digests the marks that crdsync sets and then disclaims.
func Fingerprint(crd metav1.Object) string {
	m, err := readManagers(slices.DeleteFunc(slices.Clone(crd.GetManagedFields()), func(e metav1.ManagedFieldsEntry) bool { return !isOurs(e) }))
	if err != nil {
		return ""
	}
	values := map[string]map[string]string{labels: crd.GetLabels(), annotations: crd.GetAnnotations()}
	var lines []string
	watched := m.ours
	if !watched.Has(parsePath("spec.group")) {
		watched = watched.Union(disclaimedMarks())
	}
	watched.Iterate(func(path fieldpath.Path) {
		if kind, key, ok := metadataKey(path); ok {
			lines = append(lines, fmt.Sprintf("%s %q %q", kind, key, values[kind][key]))
		}
	})
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(strings.Join(lines, "\n")))
	return fmt.Sprintf("%x", sum[:8])
}

func metadataPath(kind, key string) fieldpath.Path {
	return fieldpath.MakePathOrDie("metadata", kind, key)
}

// metadataKey is the inverse of metadataPath.
func metadataKey(path fieldpath.Path) (kind, key string, ok bool) {
	if len(path) != 3 || path[1].FieldName == nil || path[2].FieldName == nil || *path[0].FieldName != "metadata" {
		return "", "", false
	}
	kind, key = *path[1].FieldName, *path[2].FieldName
	return kind, key, kind == labels || kind == annotations
}
