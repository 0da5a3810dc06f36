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

// resolveHelmRelease returns the object's Helm release if that still uses a version that goes.
// If the release's stored manifest has moved on, it marks Helm's entry as superseded instead:
// an upgrade that changes only the apiVersion leaves that entry as it was.
func (s *Scan) resolveHelmRelease(ctx context.Context, object *unstructured.Unstructured, all managedEntries) (release string) {
	for i := range all {
		e := &all[i]
		if e.superseded || e.applies || !slices.Contains(s.withdrawn, e.version) || !e.owns(helmReleaseName) {
			continue
		}
		release = marks.HelmRelease(object)
		if e.superseded = s.change.ReleaseMoved(ctx, release, e.version); e.superseded {
			release = ""
		}
	}
	return release
}

// usage notes the versions and subresources that an object's managers use.
func (s *Scan) usage(all managedEntries) []note {
	var notes []note
	for _, e := range all {
		if slices.Contains(s.removed, e.version) {
			notes = append(notes, note{effect: NamesRemoved})
		}
		if e.superseded {
			continue
		}
		notes = append(notes, note{effect: Written, endpoint: e.version, detail: e.manager, time: e.time})
		if e.subresource != "" {
			notes = append(notes, note{effect: Written, endpoint: path.Join(e.version, e.subresource), detail: e.manager, time: e.time})
		}
	}
	return notes
}
