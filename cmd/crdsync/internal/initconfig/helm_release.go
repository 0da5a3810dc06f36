package initconfig

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/yamldoc"
)

// A Secret holds 1 MiB, and manifests compress about twentyfold.
const maxRelease config.Size = 64 << 20

// helmRelease is what matters here of the JSON that Helm 3 and 4 keep in a Secret.
type helmRelease struct {
	Name, Namespace, Manifest string
	Config                    map[string]any
	Chart                     struct {
		Metadata struct {
			Name, Version string
			Dependencies  []struct{}
		}
		Files []struct {
			Name string
			Data []byte
		}
	}
	// Helm stores no subchart, and so crds lacks the CRDs in a subchart's crds/.
	crds map[string]content
}

// helmReleases leaves out those that Flux installed.
func (s *survey) helmReleases(ctx context.Context) (releases []*helmRelease) {
	secrets, err := s.reader.List(ctx, schema.GroupResource{Resource: "secrets"}, "", "owner=helm,status=deployed")
	if err != nil {
		s.gaps = append(s.gaps, fmt.Sprintf("Helm keeps its releases in Secrets: %v", err))
	}
	for _, secret := range secrets {
		stored, err := decodeRelease(secret)
		if err != nil {
			s.gaps = append(s.gaps, fmt.Sprintf("the Secret %s/%s %v", secret.GetNamespace(), secret.GetName(), err))
		} else if s.fluxReleases[stored.Namespace+"/"+stored.Name] == "" {
			releases = append(releases, stored)
		}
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

// decodeRelease never passes on a decoder's error, which could quote a value.
func decodeRelease(secret unstructured.Unstructured) (*helmRelease, error) {
	encoded, _, _ := unstructured.NestedString(secret.Object, "data", "release")
	// The API encodes what Helm has encoded already.
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded))))
	release := helmRelease{crds: map[string]content{}}
	if err != nil || json.NewDecoder(io.LimitReader(unzipped, int64(maxRelease))).Decode(&release) != nil {
		return nil, fmt.Errorf("is not a Helm release of at most %s", maxRelease)
	}
	release.addCRDs([]byte(release.Manifest))
	for _, file := range release.Chart.Files {
		if strings.HasPrefix(file.Name, "crds/") {
			release.addCRDs(file.Data)
		}
	}
	release.Manifest, release.Chart.Files = "", nil // They are large, and every release is held at once.
	return &release, nil
}

func (r *helmRelease) addCRDs(manifest []byte) {
	const kind = "CustomResourceDefinition"
	for document := range yamldoc.Split(manifest) {
		if !bytes.Contains(document.Text, []byte(kind)) {
			continue
		}
		var object struct {
			Kind     string
			Metadata struct{ Name string }
		}
		if data, err := yaml.YAMLToJSON(document.Text); err == nil && json.Unmarshal(data, &object) == nil && object.Kind == kind {
			r.crds[object.Metadata.Name] = func() ([]byte, error) { return data, nil }
		}
	}
}
