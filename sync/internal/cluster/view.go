package cluster

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// CRDs is the metadata of every CRD in the cluster, by name.
type CRDs map[string]*Metadata

// View is what every source needs to know of the cluster. With a watch it is
// always current. Without one it is read once and shared.
type View struct {
	client  *Client
	watched func() []*Metadata
	version atomic.Pointer[string]

	mu       sync.Mutex
	listed   CRDs
	listedAt time.Time
}

// NewView returns a View. watched may be nil.
func NewView(client *Client, watched func() []*Metadata) *View {
	return &View{client: client, watched: watched}
}

// ServerVersion returns a version like v1.34.3.
func (v *View) ServerVersion(ctx context.Context) (string, error) {
	if known := v.version.Load(); known != nil && v.watched == nil {
		return *known, nil
	}
	version, err := v.client.ServerVersion(ctx)
	if err != nil {
		return "", fmt.Errorf("reaching the cluster: %w; check the kubeconfig and its context", err)
	}
	v.version.Store(&version)
	return version, nil
}

// CRDs may be a moment old, so no write may rest on them. They are listed again
// if the last list began before a time, such as that of a write which they have to show.
func (v *View) CRDs(ctx context.Context, notBefore time.Time) (CRDs, error) {
	if v.watched != nil {
		return byName(v.watched()), nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if now := time.Now(); v.listed == nil || v.listedAt.Before(notBefore) {
		list, err := v.client.listMetadata(ctx)
		if err != nil {
			return nil, err
		}
		v.listed, v.listedAt = byName(list), now
	}
	return v.listed, nil
}

func byName(list []*Metadata) CRDs {
	crds := make(CRDs, len(list))
	for _, crd := range list {
		crds[crd.Name] = crd
	}
	return crds
}
