package cluster

import (
	"context"
	"io"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	kjson "sigs.k8s.io/json"
)

const longestWatchStart = 15 * time.Second

// Watch is one request for the changes to a kind's objects.
type Watch struct {
	// ResourceVersion is that of the last event, and where a later Watch goes on.
	ResourceVersion string

	stream io.ReadCloser
}

// Watch starts after a resourceVersion or, if that is empty, from now. A list
// that begins after it returns leaves no gap.
func (c *objectClient) Watch(ctx context.Context, listing Listing, resourceVersion string) (*Watch, error) {
	// A server waits for its cache, which never fills behind a dead conversion webhook.
	ctx, cancel := context.WithCancel(ctx)
	defer time.AfterFunc(longestWatchStart, cancel).Stop()
	if resourceVersion == "" {
		// The server's cache answers this, and can serve a watch from its own resourceVersion.
		request := c.list(listing, "PartialObjectMetadataList").Param("resourceVersion", "0").Param("fieldSelector", "metadata.name="+impossibleName)
		p := readPage(ctx, request, math.MaxInt64)
		if p.err != nil {
			return nil, p.err
		}
		resourceVersion = p.Metadata.ResourceVersion
	}
	stream, err := c.list(listing, "PartialObjectMetadata").
		Param("watch", "true").Param("allowWatchBookmarks", "true").Param("resourceVersion", resourceVersion).Stream(ctx)
	return &Watch{ResourceVersion: resourceVersion, stream: stream}, err
}

// Each visits the changes until the stream ends, which is no error. It fails if
// the server says that events are missing.
func (w *Watch) Each(visit func(object *unstructured.Unstructured, deleted bool)) error {
	defer w.stream.Close()
	for decoder := kjson.NewDecoderCaseSensitivePreserveInts(w.stream); ; {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object map[string]any  `json:"object"`
		}
		if decoder.Decode(&event) != nil {
			return nil
		}
		object := &unstructured.Unstructured{Object: event.Object}
		if event.Type == watch.Error {
			return apierrors.FromObject(object)
		}
		if w.ResourceVersion = object.GetResourceVersion(); event.Type != watch.Bookmark {
			visit(object, event.Type == watch.Deleted)
		}
	}
}
