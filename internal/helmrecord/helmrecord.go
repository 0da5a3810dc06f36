// Package helmrecord reads the record in which Helm stores one revision of a release.
// A record also holds the release's values, so no error of this package quotes it.
package helmrecord

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/yamldoc"
)

// A record is at most a megabyte compressed, and real ones unpack to a few.
const largest = 64 << 20

var (
	errNoRecord   = errors.New("it is not a record of Helm 3 or 4, or unpacks to more than 64 MiB")
	errNoManifest = errors.New("its manifest does not parse")
	errTooDense   = fmt.Errorf("a document of its manifest has more than %d values", yamldoc.MaxMarks)
)

// Record is what matters here of a release's revision.
type Record struct {
	types.NamespacedName
	Info struct {
		// LastDeployed is when Helm had rendered the chart, and had yet to look at the cluster.
		LastDeployed time.Time `json:"last_deployed"`
	}
	// Chart lacks its subcharts.
	Chart struct {
		Metadata struct {
			Name, Version string
			Dependencies  []struct{}
		}
		Files  []file
		Values json.RawMessage
	}
	// Config has the values that the user gave.
	Config      json.RawMessage
	Manifest    string
	ApplyMethod string `json:"apply_method"`
}

type file struct {
	Name string
	Data []byte
}

// Decode reads the key "release" of a ConfigMap or, once its own encoding is undone, of a Secret.
func Decode(stored io.Reader) (*Record, error) {
	var record Record
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, stored))
	if err != nil || json.NewDecoder(io.LimitReader(unpacked, largest)).Decode(&record) != nil {
		return nil, errNoRecord
	}
	return &record, nil
}

// AppliesServerSide is false for Helm 3, and for Helm 4 on a release that Helm 3 installed.
func (r *Record) AppliesServerSide() bool {
	return r.ApplyMethod == "ssa"
}

// CRDKind is the word that every CRD of a manifest has.
const CRDKind = "CustomResourceDefinition"

var crdDocument = regexp.MustCompile(`kind"?:\s*["']?` + CRDKind)

// HasCRDs does not see those in the crds/ of a subchart.
func (r *Record) HasCRDs() bool {
	return strings.Contains(r.Manifest, CRDKind) && crdDocument.MatchString(r.Manifest) ||
		slices.ContainsFunc(r.Chart.Files, func(f file) bool { return strings.HasPrefix(f.Name, "crds/") })
}

// CRD is one that a revision shipped.
type CRD struct {
	JSON []byte
	// Templated is false for one in a crds/ folder.
	Templated bool
}

// CRDs returns them by name, without those in the crds/ of a subchart. Helm stores a file of
// crds/ that does not parse along with the rest, so the error is only about the manifest.
func (r *Record) CRDs() (map[string]CRD, error) {
	crds := map[string]CRD{}
	for _, f := range r.Chart.Files {
		if !strings.HasPrefix(f.Name, "crds/") || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(f.Name))) {
			continue
		}
		for object := range objectsWith(CRDKind, f.Data) {
			if object.IsCRD() {
				crds[object.Metadata.Name] = CRD{JSON: object.JSON}
			}
		}
	}
	for object, err := range r.Objects(CRDKind) {
		if err != nil {
			return nil, err
		}
		if object.IsCRD() {
			crds[object.Metadata.Name] = CRD{JSON: object.JSON, Templated: true}
		}
	}
	return crds, nil
}

// Values returns those that the user gave, and the chart's own.
func (r *Record) Values() (given, defaults map[string]any) {
	// Each is missing if it is empty, and otherwise a mapping.
	_, _ = json.Unmarshal(r.Config, &given), json.Unmarshal(r.Chart.Values, &defaults)
	return given, defaults
}

// Object is one object of a manifest.
type Object struct {
	metav1.TypeMeta
	Metadata struct{ Name string }
	JSON     []byte `json:"-"`
}

// IsCRD is false for one of v1beta1, which no server takes.
func (o Object) IsCRD() bool {
	return o.GroupVersionKind() == crdspec.Resource.GroupVersion().WithKind(CRDKind)
}

// Objects yields the objects in those of the manifest's documents that have a word in them. An error ends them.
func (r *Record) Objects(word string) iter.Seq2[Object, error] {
	return objectsWith(word, []byte(r.Manifest))
}

func objectsWith(word string, manifest []byte) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		for part := range yamldoc.Split(manifest) {
			if !bytes.Contains(part.Text, []byte(word)) {
				continue
			}
			if yamldoc.TooDense(part.Text) {
				yield(Object{}, errTooDense)
				return
			}
			// This is Helm's own parser, which lets a repeated key pass.
			data, err := yaml.YAMLToJSON(part.Text)
			if err != nil {
				yield(Object{}, errNoManifest)
				return
			}
			for _, object := range objectsIn(data) {
				if !yield(object, nil) {
					return
				}
			}
		}
	}
}

// objectsIn opens a List.
func objectsIn(data []byte) (objects []Object) {
	var document struct {
		Object
		Items []json.RawMessage
	}
	_ = json.Unmarshal(data, &document) // Helm has made objects of these, and a field of another type is skipped.
	for _, item := range document.Items {
		objects = append(objects, objectsIn(item)...)
	}
	document.JSON = data
	return append(objects, document.Object)
}
