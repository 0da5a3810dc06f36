package cluster

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/inventory"
)

// Metadata is a CRD without its spec and status.
type Metadata = metav1.PartialObjectMetadata

// listMetadata lists every CRD from the server's cache, which costs it next to
// nothing. The answer may be a moment old, so no write may rest on it.
func (c *crdClient) listMetadata(ctx context.Context) ([]*Metadata, error) {
	list, err := c.crdMetadata.List(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return nil, fmt.Errorf("listing the CRDs: %w", err)
	}
	crds := make([]*Metadata, len(list.Items))
	for i := range list.Items {
		crds[i] = &list.Items[i]
	}
	return crds, nil
}

// Get returns a CRD, or nil if it does not exist.
func (c *crdClient) Get(ctx context.Context, name string) (*crdspec.CRD, error) {
	return absentAsNil(c.crds.Get(ctx, name, metav1.GetOptions{}))
}

// GetMetadata returns a CRD's metadata, or nil if it does not exist.
func (c *crdClient) GetMetadata(ctx context.Context, name string) (*Metadata, error) {
	return absentAsNil(c.crdMetadata.Get(ctx, name, metav1.GetOptions{}))
}

func absentAsNil[T any](found *T, err error) (*T, error) {
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading the CRD: %w", err)
	}
	return found, nil
}

// Apply is a server-side apply that takes the fields that it conflicts on.
func (c *crdClient) Apply(ctx context.Context, name string, body []byte) (*Metadata, error) {
	return c.crdMetadata.Patch(ctx, name, types.ApplyPatchType, body, patchOptions(types.ApplyPatchType))
}

// DryRun has the server validate and admit a patch, and store nothing.
func (c *crdClient) DryRun(ctx context.Context, name string, patchType types.PatchType, body []byte) error {
	options := patchOptions(patchType)
	options.DryRun = []string{metav1.DryRunAll}
	if patchType != types.ApplyPatchType {
		options.FieldValidation = metav1.FieldValidationStrict // As the apply will be.
	}
	_, err := c.crdMetadata.Patch(ctx, name, patchType, body, options)
	return err
}

// DryRunCreate is DryRun for a new CRD. The server would parse an apply as
// YAML, which costs it several times as much as this protobuf.
func (c *crdClient) DryRunCreate(ctx context.Context, crd *crdspec.CRD) error {
	err := c.crdREST.Post().Resource(crdspec.Resource.Resource).
		Param("dryRun", metav1.DryRunAll).Param("fieldManager", inventory.FieldManager).
		SetHeader("Accept", "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json").
		Body(crd).Do(ctx).Error()
	if apierrors.IsAlreadyExists(err) {
		return apierrors.NewConflict(crdspec.Resource.GroupResource(), crd.Name, err)
	}
	return err
}

// MetadataPatch changes parts of an object's metadata. A nil value removes a key.
type MetadataPatch struct {
	Labels        map[string]*string          `json:"labels,omitempty"`
	Annotations   map[string]*string          `json:"annotations,omitempty"`
	ManagedFields []metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
	// ResourceVersion, if set, makes the patch conflict with any other write.
	ResourceVersion string `json:"resourceVersion,omitempty"`
}

func (p MetadataPatch) body() ([]byte, error) {
	return json.Marshal(map[string]MetadataPatch{"metadata": p})
}

// PatchMetadata changes a CRD's metadata.
func (c *crdClient) PatchMetadata(ctx context.Context, name string, patch MetadataPatch) (*Metadata, error) {
	body, err := patch.body()
	if err != nil {
		return nil, err
	}
	return c.crdMetadata.Patch(ctx, name, types.MergePatchType, body, patchOptions(types.MergePatchType))
}

// SetStoredVersions replaces status.storedVersions, if the CRD is still as
// given. The server does not check that the list is true.
func (c *crdClient) SetStoredVersions(ctx context.Context, crd *crdspec.CRD, versions ...string) error {
	body, err := json.Marshal(map[string]any{
		"metadata": MetadataPatch{ResourceVersion: crd.ResourceVersion},
		"status":   map[string][]string{"storedVersions": versions},
	})
	if err != nil {
		return err
	}
	_, err = c.crdMetadata.Patch(ctx, crd.Name, types.MergePatchType, body, patchOptions(types.MergePatchType), "status")
	return err
}

// DryRunSetStoredVersions changes nothing. Its error shows whether crdsync has the right to SetStoredVersions.
func (c *crdClient) DryRunSetStoredVersions(ctx context.Context, name string) error {
	_, err := c.crdMetadata.Patch(ctx, name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
	return err
}

// Delete deletes a CRD, and with it every object of its kind, if it is still as given.
func (c *crdClient) Delete(ctx context.Context, crd *Metadata) error {
	return c.crdMetadata.Delete(ctx, crd.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &crd.UID, ResourceVersion: &crd.ResourceVersion},
	})
}

func patchOptions(patchType types.PatchType) metav1.PatchOptions {
	options := metav1.PatchOptions{FieldManager: inventory.FieldManager}
	if patchType == types.ApplyPatchType {
		options.Force = ptr.To(true)
	}
	return options
}
