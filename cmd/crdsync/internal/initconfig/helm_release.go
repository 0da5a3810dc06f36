package initconfig

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsync/crdsync/internal/helmrecord"
)

// helmRelease is a record, with its CRDs in place of its manifest and its files.
type helmRelease struct {
	*helmrecord.Record
	// Helm stores no subchart, and so crds lacks the CRDs in a subchart's crds/.
	crds map[string]content
}

// helmReleases leaves out those that Flux installed.
func (s *survey) helmReleases(ctx context.Context) (releases []*helmRelease) {
	deployed, err := s.records.Deployed(ctx)
	if err != nil {
		s.gaps = append(s.gaps, fmt.Sprintf("Helm keeps its releases in Secrets: %v", err))
	}
	for _, revision := range deployed {
		if s.fluxReleases[revision.Release.String()] != "" {
			continue
		}
		record, err := s.records.Open(ctx, revision)
		var crds map[string]helmrecord.CRD
		if err == nil {
			crds, err = record.CRDs()
		}
		if err != nil {
			s.gaps = append(s.gaps, fmt.Sprintf("The Helm release %s: %v", revision.Release, err))
			continue
		}
		release := &helmRelease{Record: record, crds: map[string]content{}}
		for name, crd := range crds {
			release.crds[name] = func() ([]byte, error) { return crd.JSON, nil }
		}
		record.Manifest, record.Chart.Files = "", nil // They are large, and every release is held at once.
		releases = append(releases, release)
	}
	return releases
}

func (s *survey) releasesOfFlux(ctx context.Context) map[string]string {
	releases := map[string]string{}
	// A failure is among the gaps already.
	objects, _ := s.reader.List(ctx, schema.GroupResource{Group: "helm.toolkit.fluxcd.io", Resource: "helmreleases"}, "", "")
	for _, object := range objects {
		if _, remote, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "kubeConfig"); remote {
			continue
		}
		name, _, _ := unstructured.NestedString(object.Object, "spec", "releaseName")
		target, _, _ := unstructured.NestedString(object.Object, "spec", "targetNamespace")
		madeBy := object.GetNamespace() + "/" + object.GetName()
		releases[cmp.Or(target, object.GetNamespace())+"/"+cmp.Or(name, strings.TrimPrefix(target+"-"+object.GetName(), "-"))] = madeBy
		// Flux shortens a long name, and says so here.
		history, _, _ := unstructured.NestedSlice(object.Object, "status", "history")
		for _, item := range history {
			snapshot, _ := item.(map[string]any)
			releases[fmt.Sprint(snapshot["namespace"], "/", snapshot["name"])] = madeBy
		}
	}
	return releases
}
