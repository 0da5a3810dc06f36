// Package source turns a source's locator into a Bundle of CRDs, in two steps:
// Resolve finds the current revision, and Render fetches, verifies and renders it.
//
// No error of this package holds a credential, or the user or query of a URL.
package source

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/source/internal/cache"
	"github.com/crdsync/crdsync/source/internal/local"
	"github.com/crdsync/crdsync/source/internal/render"
)

// ErrNoCRDs matches the error of a revision that yields no CRDs.
var ErrNoCRDs = render.ErrNoCRDs

// ErrHiddenCRDs matches an ErrNoCRDs that is no proof: the chart's CRDs are switched
// off, or a release in a file deploys further releases, which were not followed.
var ErrHiddenCRDs = errors.New("there may be CRDs that were not checked")

// ServeRenderChild does the work of a render's process and exits, if this
// process is one. Call it first in main, and in TestMain.
func ServeRenderChild() { render.ServeChild() }

// Cluster is how a Loader reads Secrets and followed objects. It picks a served
// version of the resource itself.
type Cluster interface {
	Get(ctx context.Context, resource schema.GroupResource, namespace, name string) (*unstructured.Unstructured, error)
	// List looks in every namespace if namespace is empty.
	List(ctx context.Context, resource schema.GroupResource, namespace, selector string) ([]unstructured.Unstructured, error)
}

// Options configure a Loader.
type Options struct {
	// CacheDir may be shared by several loaders and processes. The default is
	// crdsync in the user's cache folder.
	CacheDir string
	// Limits that are zero have their defaults.
	Limits config.Limits
	// Cluster may be nil if no source needs it.
	Cluster Cluster
	// Namespace holds each auth.secret that names none.
	Namespace string
	// ToolVersion identifies the build. Renders by another build are not reused.
	ToolVersion string
}

// Loader resolves and renders sources. It is safe for concurrent use.
type Loader struct {
	opts  Options
	cache *cache.Cache
	// searches has a *search for each follow.path.
	searches sync.Map
	// downloadWait is how long a render keeps its process and its slot while it waits for a server.
	downloadWait time.Duration
}

const cacheSize = 1 << 30

// NewLoader returns a loader. It touches no disk, and needs no closing.
func NewLoader(opts Options) *Loader {
	limits, defaults := &opts.Limits, config.Default().Limits
	limits.Download = cmp.Or(limits.Download, defaults.Download)
	limits.Unpacked = cmp.Or(limits.Unpacked, defaults.Unpacked)
	limits.Files = cmp.Or(limits.Files, defaults.Files)
	opts.Namespace = cmp.Or(opts.Namespace, config.DefaultNamespace)
	if opts.CacheDir == "" {
		userCache, _ := os.UserCacheDir() // If the user has none, the cache goes in the working directory.
		opts.CacheDir = filepath.Join(userCache, "crdsync")
	}
	return &Loader{opts: opts, cache: cache.New(opts.CacheDir, cacheSize), downloadWait: 2 * time.Second}
}

// Bundle is what a revision yields. The CRDs themselves stay on disk; see Loader.Open.
type Bundle struct {
	// Version is the revision's, or else the chart's own, or else empty.
	Version string
	// ChartVersion is the one in Chart.yaml. It is empty if the source is no chart.
	ChartVersion string
	// CRDs are sorted by name.
	CRDs []CRD
	// Duplicates are the CRDs that come with different contents. CRDs has the first.
	Duplicates []Duplicate
	// Skipped counts the objects that are not CRDs.
	Skipped int
	// Static names the CRDs that are in a chart's crds/ folder, and in no template.
	Static []string
}

// CRD describes one rendered CRD.
type CRD struct {
	Name string
	// Digest is that of its JSON, which is the same whatever form it came in.
	Digest string
	// File is where it is in the source.
	File  string
	Names apiextensionsv1.CustomResourceDefinitionNames
	// UnknownFields are the paths of the stray keys that were dropped.
	UnknownFields []string
	// NeighbourWrites is set if the followed release writes the CRD too, and says what stops it.
	NeighbourWrites string
	// CoWriter is set in its place if the source holds that release.
	CoWriter *inventory.CoWriter
	// NotVerified is set if a release in a file asks for a signature that the source has no key for, and says so.
	NotVerified string
}

// Duplicate is a CRD's name, and a file for each of its contents.
type Duplicate struct {
	Name  string
	Files []string
}

// Open returns a CRD's JSON, checked against its digest. If it is missing or
// damaged the error is fs.ErrNotExist, and rendering its revision restores it.
// After any other error the CRD is still in the cache.
func (l *Loader) Open(digest string) ([]byte, error) { return l.cache.Read(digest) }

// Has reports whether a CRD is in the cache, without reading it.
func (l *Loader) Has(digest string) bool { return l.cache.Has(digest) }

// Keep protects CRDs from eviction, in place of the owner's earlier list. It
// writes nothing if the list is the same.
func (l *Loader) Keep(owner string, digests []string) error {
	return l.cache.Explain(l.cache.Keep(owner, digests))
}

// ChartName returns the name in Chart.yaml if path is a chart's folder or
// archive, and else "".
func ChartName(path string) string { return local.ChartName(path) }
