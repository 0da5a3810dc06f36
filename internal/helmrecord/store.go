package helmrecord

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// Driver is the resource in which Helm keeps its records.
type Driver string

// The drivers that keep records in the cluster.
const (
	Secrets    Driver = "secrets"
	ConfigMaps Driver = "configmaps"
)

// Store reads the records in a cluster.
type Store struct {
	metadata metadata.Interface
	objects  dynamic.Interface
}

// NewStore makes no request.
func NewStore(config *rest.Config) (*Store, error) {
	meta, errMeta := metadata.NewForConfig(config)
	objects, errObjects := dynamic.NewForConfig(config)
	return &Store{meta, objects}, cmp.Or(errMeta, errObjects)
}

// Revision is what a record's labels say.
type Revision struct {
	Release types.NamespacedName
	Number  int
	// Status is like deployed or pending-upgrade.
	Status string

	driver Driver
	object string
}

// History returns a release's revisions, newest first.
func (s *Store) History(ctx context.Context, driver Driver, release types.NamespacedName) ([]Revision, error) {
	return s.list(ctx, driver, release.Namespace, labels.Set{"owner": "helm", "name": release.Name})
}

// Deployed returns the revision that each release of the cluster runs. After an error it has those that it could list.
func (s *Store) Deployed(ctx context.Context) ([]Revision, error) {
	selector := labels.Set{"owner": "helm", "status": "deployed"}
	inSecrets, errSecrets := s.list(ctx, Secrets, metav1.NamespaceAll, selector)
	inConfigMaps, errConfigMaps := s.list(ctx, ConfigMaps, metav1.NamespaceAll, selector)
	return slices.CompactFunc(append(inSecrets, inConfigMaps...), func(a, b Revision) bool { return a.Release == b.Release }), cmp.Or(errSecrets, errConfigMaps)
}

func (s *Store) list(ctx context.Context, driver Driver, namespace string, selector labels.Set) (revisions []Revision, err error) {
	list, err := s.metadata.Resource(corev1.SchemeGroupVersion.WithResource(string(driver))).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, fmt.Errorf("listing Helm's records: %w", err)
	}
	for _, item := range list.Items {
		number, _ := strconv.Atoi(item.Labels["version"])
		revisions = append(revisions, Revision{
			Release: types.NamespacedName{Namespace: item.Namespace, Name: item.Labels["name"]}, Number: number, Status: item.Labels["status"], driver: driver, object: item.Name,
		})
	}
	slices.SortFunc(revisions, func(a, b Revision) int {
		return cmp.Or(strings.Compare(a.Release.String(), b.Release.String()), cmp.Compare(b.Number, a.Number))
	})
	return revisions, nil
}

// Open reads a revision's record.
func (s *Store) Open(ctx context.Context, r Revision) (record *Record, err error) {
	object, err := s.objects.Resource(corev1.SchemeGroupVersion.WithResource(string(r.driver))).Namespace(r.Release.Namespace).Get(ctx, r.object, metav1.GetOptions{})
	if err == nil {
		record, err = DecodeObject(object)
	}
	if err != nil {
		return nil, fmt.Errorf("reading revision %d of the Helm release %s: %w", r.Number, r.Release, err)
	}
	return record, nil
}

// DecodeObject reads the record in a Secret or a ConfigMap.
func DecodeObject(object *unstructured.Unstructured) (*Record, error) {
	text, _, _ := unstructured.NestedString(object.Object, "data", "release")
	encoded := io.Reader(strings.NewReader(text))
	if object.GetKind() == "Secret" {
		encoded = base64.NewDecoder(base64.StdEncoding, encoded)
	}
	return Decode(encoded)
}
