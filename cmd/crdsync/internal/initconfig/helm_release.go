package initconfig

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
)

// A Secret holds 1 MiB, and manifests compress about twentyfold.
const maxRelease config.Size = 64 << 20

// storedRelease is what matters here of the JSON that Helm 3 and 4 keep in a Secret.
type storedRelease struct {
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
}

// helmRelease is a release that was installed with Helm itself.
type helmRelease struct {
	name, namespace, chart, version string
	values                          map[string]any
	// crds holds the JSON of each. Helm stores no subchart, and so none of the CRDs in its crds/.
	crds         map[string][]byte
	hasSubcharts bool
}

// helmReleases leaves out those that Flux installed.
func (s *survey) helmReleases(ctx context.Context) (releases []helmRelease) {
	secrets, err := s.reader.List(ctx, schema.GroupResource{Resource: "secrets"}, "", "owner=helm,status=deployed")
	if err != nil {
		s.gaps = append(s.gaps, fmt.Sprintf("Helm keeps its releases in Secrets: %v", err))
	}
	for _, secret := range secrets {
		stored, err := decodeRelease(secret)
		if err != nil {
			s.gaps = append(s.gaps, fmt.Sprintf("the Secret %s/%s %v", secret.GetNamespace(), secret.GetName(), err))
		} else if s.fluxReleases[stored.Namespace+"/"+stored.Name] == "" {
			chart := stored.Chart.Metadata
			releases = append(releases, helmRelease{stored.Name, stored.Namespace, chart.Name, chart.Version, stored.Config, stored.crds(), len(chart.Dependencies) > 0})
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
		helmRelease := object.GetNamespace() + "/" + object.GetName()
		releases[cmp.Or(target, object.GetNamespace())+"/"+cmp.Or(name, strings.TrimPrefix(target+"-"+object.GetName(), "-"))] = helmRelease
		// Flux shortens a long name, and says so here.
		history, _, _ := unstructured.NestedSlice(object.Object, "status", "history")
		for _, item := range history {
			snapshot, _ := item.(map[string]any)
			releases[fmt.Sprint(snapshot["namespace"], "/", snapshot["name"])] = helmRelease
		}
	}
	return releases
}

// decodeRelease never passes on a decoder's error, which could quote a value.
func decodeRelease(secret unstructured.Unstructured) (*storedRelease, error) {
	encoded, _, _ := unstructured.NestedString(secret.Object, "data", "release")
	// The API encodes what Helm has encoded already.
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded))))
	var release storedRelease
	if err != nil || json.NewDecoder(io.LimitReader(unzipped, int64(maxRelease))).Decode(&release) != nil {
		return nil, fmt.Errorf("is not a Helm release of at most %s", maxRelease)
	}
	return &release, nil
}

func (r *storedRelease) crds() map[string][]byte {
	manifests := [][]byte{[]byte(r.Manifest)}
	for _, file := range r.Chart.Files {
		if strings.HasPrefix(file.Name, "crds/") {
			manifests = append(manifests, file.Data)
		}
	}
	crds := map[string][]byte{}
	for _, manifest := range manifests {
		for documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(manifest))); ; {
			document, err := documents.Read()
			if err != nil {
				break
			}
			if name, data, err := asCRD(document); err == nil {
				crds[name] = data
			}
		}
	}
	return crds
}

var errOtherKind = errors.New("not a CRD")

func asCRD(document []byte) (name string, data []byte, err error) {
	const kind = "CustomResourceDefinition"
	if !bytes.Contains(document, []byte(kind)) {
		return "", nil, errOtherKind
	}
	var object struct {
		Kind     string
		Metadata struct{ Name string }
	}
	if data, err = yaml.YAMLToJSON(document); err != nil || json.Unmarshal(data, &object) != nil || object.Kind != kind {
		return "", nil, errOtherKind
	}
	return object.Metadata.Name, data, nil
}

func (s *survey) entryOf(release helmRelease) *entry {
	claim := marks.Claim{Kind: marks.ByHelmRelease, Name: release.namespace + "/" + release.name}
	e := &entry{
		about: claim.String(), installer: installer{tool: "helm", claims: []marks.Claim{claim}},
		namespace: release.namespace, name: release.name, source: s.cfg.NewSource(), crds: slices.Sorted(maps.Keys(release.crds)),
	}
	e.source.Name, e.source.ReleaseName, e.source.ReleaseNamespace = release.name, release.name, release.namespace
	e.source.Helm = &config.Helm{Chart: release.chart, Version: release.version}
	return e
}

// sameCRD ignores a conversion webhook's certificate, which a chart may make anew each time.
func sameCRD(a, b []byte) bool {
	var decoded [2]*crdspec.CRD
	for i, data := range [][]byte{a, b} {
		crd, err := crdspec.Decode(data)
		if err != nil {
			return false
		}
		if decoded[i] = crd; crdspec.HasWebhook(crd) && crd.Spec.Conversion.Webhook != nil && crd.Spec.Conversion.Webhook.ClientConfig != nil {
			crd.Spec.Conversion.Webhook.ClientConfig.CABundle = nil
		}
	}
	return crdspec.SameSpec(decoded[0], decoded[1])
}
