package cluster

import (
	"context"
	"fmt"
	"sync"
)

// CRDs is the metadata of every CRD in the cluster, by name.
type CRDs map[string]*Metadata

// View is what every source needs to know of the cluster. With a watch it is
// always current. Without one it is read once, and shared until Invalidate.
type View struct {
	client  *Client
	watched func() []*Metadata

	mu      sync.Mutex
	version string
	listed  CRDs
}

// NewView returns a View. watched may be nil.
func NewView(client *Client, watched func() []*Metadata) *View {
	return &View{client: client, watched: watched}
}

// ServerVersion returns a version like v1.34.3.
func (v *View) ServerVersion(ctx context.Context) (version string, err error) {
	if v.watched == nil {
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.version != "" {
			return v.version, nil
		}
		defer func() { v.version = version }()
	}
	if version, err = v.client.ServerVersion(ctx); err != nil {
		return "", fmt.Errorf("reaching the cluster: %w; check the kubeconfig and its context", err)
	}
	return version, nil
}

// CRDs may be a moment old, so no write may rest on them.
func (v *View) CRDs(ctx context.Context) (CRDs, error) {
	if v.watched != nil {
		return byName(v.watched()), nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.listed == nil {
		list, err := v.client.listMetadata(ctx)
		if err != nil {
			return nil, err
		}
		v.listed = byName(list)
	}
	return v.listed, nil
}

// Invalidate follows a write, so that no source judges by a state that another has changed.
func (v *View) Invalidate() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.listed = nil
}

func byName(list []*Metadata) CRDs {
	crds := make(CRDs, len(list))
	for _, crd := range list {
		crds[crd.Name] = crd
	}
	return crds
}
