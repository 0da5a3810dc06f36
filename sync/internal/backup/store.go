package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/inventory"
)

// Store keeps the backups in one namespace. To make and to expire them, it needs no right to read a Secret.
type Store struct {
	core      corev1client.CoreV1Interface
	metadata  metadata.Interface
	namespace string
	// ledgerMu spares this process's own writers their conflicts.
	ledgerMu sync.Mutex
}

// NewStore returns the Store for a namespace. It makes no request.
func NewStore(config *rest.Config, namespace string) (*Store, error) {
	protobuf := rest.CopyConfig(config)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	core, errCore := corev1client.NewForConfig(protobuf)
	meta, errMeta := metadata.NewForConfig(config)
	if err := cmp.Or(errCore, errMeta); err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	return &Store{core: core, metadata: meta, namespace: namespace}, nil
}

// save enters a snapshot in the ledger first, so that no Secret is ever left that nothing would delete.
func (s *Store) save(ctx context.Context, occasion Occasion, entry ledgerEntry, head header, data parts) error {
	entries, err := s.enter(ctx, entry)
	if err != nil {
		return err
	}
	for i := range data {
		described, err := json.Marshal(head)
		if err != nil {
			return err
		}
		secret := newSecret(metav1.ObjectMeta{
			Name:        secretName(head.Snapshot, head.Part),
			Labels:      map[string]string{sourceLabel: occasion.Source, idLabel: occasion.ID()},
			Annotations: map[string]string{formatAnnotation: format, headerAnnotation: string(described)},
		}, data[i])
		if err := s.create(ctx, secret); err != nil {
			return err
		}
		data[i], head.Part = nil, head.Part+1
	}
	// What stays is deleted when it expires.
	_ = s.remove(ctx, supersededBy(entry, entries))
	return nil
}

func newSecret(meta metav1.ObjectMeta, data []byte) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: meta, Type: secretType, Immutable: new(true), Data: map[string][]byte{dataKey: data}}
}

// create asks for the metadata alone in return, since the server would send the whole part back.
func (s *Store) create(ctx context.Context, secret *corev1.Secret, dryRun ...string) error {
	return s.core.RESTClient().Post().Namespace(s.namespace).Resource("secrets").
		VersionedParams(&metav1.CreateOptions{FieldManager: inventory.FieldManager, DryRun: dryRun}, metav1.ParameterCodec).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json").
		Body(secret).Do(ctx).Error()
}

// dryRun returns the error that a save would meet. A missing namespace is none, since the inventory comes first and brings it.
func (s *Store) dryRun(ctx context.Context) error {
	_, _, err := s.readLedger(ctx)
	if err == nil {
		meta := metav1.ObjectMeta{GenerateName: namePrefix, Labels: map[string]string{sourceLabel: "dry-run"}}
		err = s.create(ctx, newSecret(meta, nil), metav1.DryRunAll)
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
