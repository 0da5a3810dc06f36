package cluster

import (
	"context"
	"errors"
	"io"
	"math"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"
)

// The API limits a page by its number of objects, and an object can be a megabyte.
// So each page's size sets the limit of the next, and one that is too large is asked for again.
const (
	firstPageLimit   = 32
	largestPageLimit = 500
	wantedPageBytes  = 1 << 20
	largestPageBytes = 2 * wantedPageBytes
)

var errPageTooLarge = errors.New("the page is too large")

// Listing says how to list the objects of a kind, in all namespaces.
type Listing struct {
	Resource      schema.GroupVersionResource
	MetadataOnly  bool
	LabelSelector string
}

type page struct {
	Metadata metav1.ListMeta  `json:"metadata"`
	Items    []map[string]any `json:"items"`
	bytes    int
	err      error
}

// EachObject streams a list, with the next page fetched while visit works through
// this one. An error from visit ends the list, and is returned.
//
// If etcd drops the state that the list began at, the list goes on from a newer
// one. It still shows every object that exists from its start to its end.
func (c *objectClient) EachObject(ctx context.Context, listing Listing, visit func(*unstructured.Unstructured) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	fetch := func(limit int, token string) <-chan page {
		fetched := make(chan page, 1)
		go func() { fetched <- c.boundedPage(ctx, listing, limit, token) }()
		return fetched
	}
	for next := fetch(firstPageLimit, ""); next != nil; {
		p := <-next
		if p.err != nil {
			return p.err
		}
		if next = nil; p.Metadata.Continue != "" {
			next = fetch(min(max(wantedPageBytes*len(p.Items)/p.bytes, 1), largestPageLimit), p.Metadata.Continue)
		}
		for _, item := range p.Items {
			if err := visit(&unstructured.Unstructured{Object: item}); err != nil {
				return err
			}
		}
	}
	return nil
}

// FirstObject returns the metadata of one object from a consistent list, or nil if there is none.
func (c *objectClient) FirstObject(ctx context.Context, resource schema.GroupVersionResource) (*unstructured.Unstructured, error) {
	for token := ""; ; {
		p := c.boundedPage(ctx, Listing{Resource: resource, MetadataOnly: true}, 1, token)
		if len(p.Items) > 0 {
			return &unstructured.Unstructured{Object: p.Items[0]}, p.err
		}
		if token = p.Metadata.Continue; token == "" || p.err != nil {
			return nil, p.err
		}
	}
}

func (c *objectClient) boundedPage(ctx context.Context, listing Listing, limit int, token string) page {
	for {
		request := c.list(listing, "PartialObjectMetadataList").Param("limit", strconv.Itoa(limit))
		if token != "" {
			request.Param("continue", token)
		}
		mostBytes := int64(largestPageBytes)
		if limit == 1 {
			mostBytes = math.MaxInt64
		}
		p := readPage(ctx, request, mostBytes)
		var status *apierrors.StatusError
		switch {
		case errors.Is(p.err, errPageTooLarge):
			limit = max(limit/8, 1)
		case apierrors.IsResourceExpired(p.err) && errors.As(p.err, &status) && status.ErrStatus.Continue != "" && status.ErrStatus.Continue != token:
			token = status.ErrStatus.Continue
		default:
			return p
		}
	}
}

func (c *objectClient) list(listing Listing, metadataKind string) *rest.Request {
	request := at(c.objects.Get(), listing.Resource, "")
	if listing.LabelSelector != "" {
		request.Param("labelSelector", listing.LabelSelector)
	}
	if listing.MetadataOnly {
		request.SetHeader("Accept", "application/json;as="+metadataKind+";g=meta.k8s.io;v=v1,application/json")
	}
	return request
}

func readPage(ctx context.Context, request *rest.Request, mostBytes int64) (p page) {
	stream, err := request.Stream(ctx)
	if err != nil {
		return page{err: err}
	}
	defer stream.Close()
	body, err := io.ReadAll(io.LimitReader(stream, mostBytes))
	switch {
	case err != nil:
		return page{err: err}
	case int64(len(body)) == mostBytes:
		return page{err: errPageTooLarge}
	}
	p.err = json.Unmarshal(body, &p)
	p.bytes = len(body)
	return p
}
