package scan

import (
	"context"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/crdsync/crdsync/internal/marks"
)

var helmReleaseName = fieldpath.MakePathOrDie("metadata", "annotations", marks.HelmReleaseName)

// forgetMovedRelease supersedes the entry of an object's Helm release, if that has
// moved on. An upgrade that changes only the apiVersion leaves the entry as it was.
func (s *Scan) forgetMovedRelease(ctx context.Context, object *unstructured.Unstructured, all writes) (release string) {
	for i := range all {
		w := &all[i]
		if w.superseded || w.applies || !slices.Contains(s.withdrawn, w.version) || !w.owns(helmReleaseName) {
			continue
		}
		release = marks.HelmRelease(object)
		if w.superseded = s.change.ReleaseMoved(ctx, release, w.version); w.superseded {
			release = ""
		}
	}
	return release
}

// usage notes the versions and subresources that an object's managers use.
func (s *Scan) usage(all writes) []note {
	var notes []note
	for _, w := range all {
		if slices.Contains(s.removed, w.version) {
			notes = append(notes, note{topic: topic{effect: NamesRemoved}})
		}
		if w.superseded {
			continue
		}
		notes = append(notes, note{topic{Written, w.version}, w.manager, w.time})
		if w.subresource != "" {
			notes = append(notes, note{topic{Written, path.Join(w.version, w.subresource)}, w.manager, w.time})
		}
	}
	return notes
}
